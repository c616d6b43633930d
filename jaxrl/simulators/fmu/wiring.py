"""The settings, checked against a model's description and joined to its variables."""

import math
from typing import Any, NamedTuple

from jaxrl.config.errors import JaxrlError
from jaxrl.config.fmu import FmuConfig, PortsConfig
from jaxrl.config.parameters import Parameter
from jaxrl.simulators.base import ALONE
from jaxrl.simulators.fmu.actions import Actions, check_range
from jaxrl.simulators.fmu.signals import OBSERVED, PRESET, RESULT, Catalogue, Signal

# The share of a step that is put down to rounding.
_ROUNDING = 1e-6


class Clock(NamedTuple):
    start: float
    sample_time: float
    warm_up_steps: int
    max_steps: int
    steps_to_stop: float  # until the model's own stop time, warming up included


class AgentWiring(NamedTuple):
    observation: list[Signal]
    actions: Actions
    reward: Signal
    done: list[Signal]  # any of which ends its episode


class Wiring(NamedTuple):
    agents: dict[str, AgentWiring]
    params: dict[str, list[Signal]]
    clock: Clock


def wire(config: FmuConfig, params: dict[str, Parameter], model: Any) -> Wiring:
    catalogue = Catalogue(model)
    if config.agents and config.action:
        raise JaxrlError("With env.fmu.agents, each action goes under its own agent.")
    agents = {name: _wire_agent(config, name, catalogue) for name in config.agents or [ALONE]}
    presets = {name: _wire_parameter(name, each, catalogue) for name, each in params.items()}
    _check_set_once(
        {f"{_key(name)}.action": agent.actions.signals for name, agent in agents.items()}
        | {f"env.params.{name}": signals for name, signals in presets.items()}
    )
    return Wiring(agents, presets, _make_clock(config, model))


def _key(agent: str) -> str:
    return "env.fmu" if agent == ALONE else f"env.fmu.agents.{agent}"


def _wire_agent(config: FmuConfig, name: str, catalogue: Catalogue) -> AgentWiring:
    sections: dict[str, PortsConfig] = {_key(name): config.agents.get(name, config)}
    sections[_key(ALONE)] = config

    def given(port: str) -> list[tuple[Any, str]]:
        """The agent's own and then the common setting, each with its key."""
        found = [(getattr(ports, port), f"{key}.{port}") for key, ports in sections.items()]
        if not (found := [each for each in found if each[0]]) and port != "done":
            raise JaxrlError(f"{_key(name)}.{port} is required: name the FMU's variables for it.")
        return found

    def find_one(variable: str, key: str) -> Signal:
        first, *more = catalogue.find(variable, key, RESULT)
        if more:
            raise JaxrlError(f"{key} needs one number, such as {first.name}, but has several.")
        return first

    (seen, seen_key), (inputs, action_key) = given("observation")[0], given("action")[0]
    return AgentWiring(
        [signal for each in seen for signal in catalogue.find(each, seen_key, OBSERVED)],
        Actions(inputs, catalogue, action_key),
        find_one(*given("reward")[0]),
        [find_one(*each) for each in given("done")],
    )


def _wire_parameter(name: str, parameter: Parameter, catalogue: Catalogue) -> list[Signal]:
    key = f"env.params.{name}"
    signals = catalogue.find(name, key, PRESET)
    ends = [end for each in parameter.stages for pair in each.value.intervals for end in pair]
    for signal in signals:
        check_range(signal, min(ends), max(ends), key)
    return signals


def _check_set_once(setters: dict[str, list[Signal]]) -> None:
    keys: dict[tuple[str, int, int], str] = {}
    for key, signals in setters.items():
        for signal in signals:
            if signal.address in keys:
                raise JaxrlError(
                    f"{signal.name} is set twice: by {keys[signal.address]} and {key}."
                )
            keys[signal.address] = key


def _make_clock(config: FmuConfig, model: Any) -> Clock:
    def stated(name: str) -> float:
        return float(getattr(model.defaultExperiment, name, None) or 0)

    fixed_step = float(model.coSimulation.fixedInternalStepSize or 0)
    if not (fixed_step or model.coSimulation.canHandleVariableCommunicationStepSize):
        fixed_step = stated("stepSize")
    if not (sample_time := config.sample_time or fixed_step or stated("stepSize")):
        raise JaxrlError("Set env.fmu.sample_time, the model's seconds between two decisions.")
    multiple = sample_time / fixed_step if fixed_step else 1
    if not math.isclose(multiple, round(multiple), rel_tol=1e-9):
        raise JaxrlError(
            f"env.fmu.sample_time ({sample_time:g}) should be a multiple of the model's fixed "
            f"step ({fixed_step:.12g}), such as {math.ceil(multiple) * fixed_step:.12g}."
        )
    steps_to_stop = (stated("stopTime") - stated("startTime")) / sample_time
    playable = steps_to_stop + _ROUNDING - config.warm_up_steps
    if not (config.max_steps or 1 <= playable < math.inf):
        raise JaxrlError("Set env.fmu.max_steps, the most decisions in an episode.")
    max_steps = config.max_steps or math.floor(playable)
    stop = steps_to_stop if steps_to_stop > 0 else math.inf
    return Clock(stated("startTime"), sample_time, config.warm_up_steps, max_steps, stop)
