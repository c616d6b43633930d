"""What every test shares. It is set in the environment, which workers and subprocesses inherit."""

import atexit
import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("runs.command")

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# Most tests compile for far longer than they run, and this plain machine code is made six times
# sooner. `XLA_FLAGS= pytest` runs them all as users' programs are compiled.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0"
    " --xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=1",
)
# Lowering would otherwise write a traceback beside each operation.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _cache = os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="jaxrl-tests-")
    # Only a cache with a size limit is locked, so that no worker reads a half-written entry.
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(2**32)
    atexit.register(shutil.rmtree, _cache, ignore_errors=True)

# Tracing makes millions of objects that live on, and each collection would visit them again.
gc.set_threshold(100_000, 20, 20)

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
