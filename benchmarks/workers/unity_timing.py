"""A run on Unity, with the time for which each exchange keeps the player waiting."""

import statistics
import time
from typing import Any
from unittest import mock

import jax

import jaxrl
from jaxrl.simulators.unity.link import Link


def train(settings: list[str]) -> dict[str, Any]:
    records: list[tuple[float, dict[str, float]]] = []
    compilations: list[float] = []
    called: list[float] = []
    answered: list[float] = []
    hold = Link._hold

    def timed(link: Link, request: bytes, context: Any) -> bytes:
        called.append(time.perf_counter())
        answer = hold(link, request, context)
        answered.append(time.perf_counter())
        return answer

    def note(event: str, duration_secs: float, **kwargs: Any) -> None:
        if event.endswith("backend_compile_duration"):
            compilations.append(time.perf_counter())

    jax.monitoring.register_event_duration_secs_listener(note)
    with mock.patch.object(Link, "_hold", timed):
        config = jaxrl.load_config(*settings)
        summary = jaxrl.fit(
            config, [lambda each: records.append((time.perf_counter(), each))]
        ).summary
    (start, first), (end, last) = records[0], records[-1]
    waits = [b - a for a, b in zip(called, answered, strict=False) if start < a and b < end]
    return {
        "median_ms": 1e3 * statistics.median(waits),
        "mean_ms": 1e3 * statistics.mean(waits),
        "exchanges_per_1000": 1e3 * len(waits) / (last["step"] - first["step"]),
        "deciding": last["simulator/deciding"],
        "steps_per_second": summary["steps_per_second"],
        "compilations": len(compilations),
        "compilations_later": sum(start < moment < end for moment in compilations),
    }
