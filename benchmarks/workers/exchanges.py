"""What one update exchanges and multiplies on each device, read from the compiled program."""

import collections
import math
import re
from collections.abc import Iterator
from typing import Any

import jax

import jaxrl
from jaxrl.training.program import Program

_INSTRUCTION = re.compile(r"\s+(?:ROOT )?(%[\w.-]+) = (.*?) ([a-z][\w-]*)\((.*)")
_COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-")


def read(settings: list[str], devices: int) -> dict[str, Any]:
    """Each of the simulated `devices` gets the clones and the minibatch that `settings` give."""
    jax.config.update("jax_num_cpu_devices", devices)
    one = jaxrl.load_config(*settings)
    config = jaxrl.load_config(
        *settings,
        f"env.num_envs={devices * one.env.num_envs}",
        f"ppo.minibatch_size={devices * one.ppo.minibatch_size}",
    )
    program = Program(jaxrl.make_ppo(None, config), jax.devices("cpu"))
    if program.agent.placement.shards != devices:
        raise SystemExit(f"{' '.join(settings)} is too small to share among {devices} cores.")
    program.compile()
    return count_work(program._block.as_text())


def count_work(hlo: str) -> dict[str, Any]:
    """The collectives by kind and size, and the floating-point operations of all products."""
    bodies = dict(re.findall(r"^(?:ENTRY )?(%[\w.-]+) [^\n]*\{\n(.*?)^\}", hlo, re.M | re.S))
    collectives: collections.Counter[tuple[str, int]] = collections.Counter()
    operations, shapes = 0, {}
    for name, shape, kind, rest, times in _walk(bodies, re.findall(r"^ENTRY (\S+)", hlo, re.M)[0]):
        shapes[name] = shape
        if kind.startswith(_COLLECTIVES):
            collectives[kind, _count_bytes(shape)] += times
        elif kind == "dot":
            left = _sizes(shapes[re.findall(r"%[\w.-]+", rest)[0]])
            summed = _numbers(re.findall(r"lhs_contracting_dims=\{(.*?)\}", rest)[0])
            operations += times * 2 * math.prod([*_sizes(shape), *(left[i] for i in summed)])
    listed = [{"kind": k, "bytes": b, "count": n} for (k, b), n in sorted(collectives.items())]
    return {"collectives": listed, "operations": operations}


def _walk(bodies: dict[str, str], start: str, times: int = 1) -> Iterator[tuple]:
    """Every instruction, with how often it runs. A loop of unknown length, as over the updates of
    a block, counts once."""
    for name, shape, kind, rest in _INSTRUCTION.findall(bodies[start]):
        yield name, shape, kind, rest, times
        trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
        for called in bodies.keys() & re.findall(r"%[\w.-]+", rest):
            yield from _walk(bodies, called, times * (int(trips[1]) if trips else 1))


def _count_bytes(shape: str) -> int:
    arrays = re.findall(r"[a-z]+(\d*)\[(.*?)\]", shape)
    return sum(int(bits or 8) // 8 * math.prod(_numbers(sizes)) for bits, sizes in arrays)


def _sizes(shape: str) -> list[int]:
    return _numbers(re.findall(r"\[(.*?)\]", shape)[0])


def _numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(",") if each]
