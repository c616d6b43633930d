"""Co-simulation FMUs of FMI 2 and 3, such as Simulink exports."""

import importlib.util

from jaxrl.config.errors import JaxrlError

if not importlib.util.find_spec("fmpy"):
    raise JaxrlError("env.id=fmu needs FMPy: pip install fmpy")
