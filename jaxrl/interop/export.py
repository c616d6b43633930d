"""Writing a policy's actors as ONNX files."""

import copy
import importlib.util
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.config.errors import JaxrlError, suggest
from jaxrl.envs.arrays import choose
from jaxrl.envs.types import Tree
from jaxrl.interop.contracts import CONTRACTS
from jaxrl.ppo.evaluate import play_step, start_final_lesson
from jaxrl.reporting.group_files import choose_groups, name_files
from jaxrl.training.policy import Policy
from jaxrl.training.run_folder import RunFolder, write_whole

# The check plays this many episodes side by side, for this many steps.
_CLONES, _STEPS = 16, 16
# A model starts with its IR version, in two bytes, and then its producer's name.
_OUR_MARK = b"\x12\x05jaxrl"


class Exported(NamedTuple):
    """A file that was written."""

    path: Path
    group: str
    error: float  # the largest difference from the JAX policy that the check saw
    tensors: list[str]  # a line about each input and output


def export(
    policy: Policy, path: str | os.PathLike[str], target: str = "onnx", group: str | None = None
) -> list[Exported]:
    """Write the actor for `onnx`, `unity` or `matlab`, once onnxruntime agrees with it.

    `path` is a file or a folder. With several groups and no `group`, each gets a
    file with its name at the end. Nothing is written unless all pass.
    """
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise JaxrlError("Exporting needs ONNX and its runtime: pip install onnx onnxruntime")
    from jaxrl.interop.model import Actor, build_model, check_model

    if (target := target.lower()) not in CONTRACTS:
        raise JaxrlError(f"There is no target {target}. {suggest(target, CONTRACTS)}")
    paths = _choose_paths(policy, Path(os.path.expanduser(path)), target, group)
    steps, finished = (_invent if policy.agent.clones.source else _play)(policy), []
    for name, file in paths.items():
        learner = copy.copy(policy.agent.learners[name])
        learner.networks = learner.networks.in_float32()
        actor = Actor(
            learner, policy.agent.state_of(policy.state, name), CONTRACTS[target](learner)
        )
        observations = [_seen_by(policy.agent, name, step) for step in steps]
        model = build_model(actor, observations[0])
        error = check_model(model, actor, observations)
        tensors = _describe(model.graph, actor.contract.notes())
        finished.append((Exported(file, name, error, tensors), model))
    for exported, model in finished:
        exported.path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(exported.path, model.SerializeToString())
    return [exported for exported, _ in finished]


def export_policy(
    policy: Policy, folder: RunFolder, output: Path | None, target: str, group: str | None
) -> list[str]:
    """The `export` command. Returns the lines to print."""
    lines = []
    for each in export(policy, output or folder.path, target, group):
        whose = f" for {each.group}" if policy.agent.groups else ""
        lines += [f"Wrote {each.path}{whose}.", *each.tensors]
        lines += [f"Under onnxruntime, its largest difference from the policy is {each.error:.1g}."]
    return lines


def _choose_paths(policy: Policy, path: Path, target: str, group: str | None) -> dict[str, Path]:
    actors = policy.agent.learners
    if not (names := [name for name in choose_groups(policy.agent, group) if name in actors]):
        raise JaxrlError(
            f"{group or 'Every group'} follows a script, so it has no actor to export."
        )
    if is_folder := path.is_dir() or not (path.suffix or path.exists()):
        path /= "policy.onnx" if target == "onnx" else f"policy_{target}.onnx"
    is_alone = len(actors if is_folder else names) == 1
    paths = {names[0]: path} if is_alone else name_files(path, names)
    for file in filter(Path.exists, paths.values()):
        if not _is_ours(file):
            raise JaxrlError(
                f"{file} exists and was not exported by jaxrl. Remove it, or choose another name."
            )
    return paths


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2 + len(_OUR_MARK))
    return not start or start[2:] == _OUR_MARK


def _play(policy: Policy) -> list[Tree]:
    """The observations `[N, ...]` at each step, as the policy plays."""

    @jax.jit
    def play(state: Tree) -> Tree:
        def step(clones: Tree, key: jax.Array) -> Tree:
            after, _ = play_step(policy.agent, state, key, clones, sample=True)
            # A clone is of no use once its episode ends, so it tries that step again.
            return choose(after.episode_start, clones, after), clones.observation

        keys = jax.random.split(jax.random.key(0), _CLONES + _STEPS)
        return jax.lax.scan(step, start_final_lesson(policy.agent, keys[_STEPS:]), keys[:_STEPS])[1]

    leaves, structure = jax.tree.flatten(jax.device_get(play(policy.state)))
    return [jax.tree.unflatten(structure, step) for step in zip(*leaves, strict=True)]


def _invent(policy: Policy) -> list[Tree]:
    """Random observations in place of play, so that exporting needs no simulator."""
    clones: Any = policy.agent.clones
    rng, compact = np.random.default_rng(0), jax.jit(jax.vmap(clones.compact))
    return [compact(clones.invent(rng, _CLONES)) for _ in range(_STEPS)]


def _seen_by(agent: Any, group: str, observation: Tree) -> Tree:
    """The observations of a group's first agent."""
    if not agent.groups:
        return observation
    cast, member = agent.clones.cast, agent.groups[group].agents[0]
    kind = cast.kind_of[member]
    return jax.tree.map(
        lambda x: x[:, cast.kinds[kind].agents.index(member)], observation.own[kind]
    )


def _describe(graph: Any, notes: dict[str, str]) -> list[str]:
    width = max(len(tensor.name) for tensor in (*graph.input, *graph.output))
    lines = []
    for direction, tensors in (("in", graph.input), ("out", graph.output)):
        for tensor in tensors:
            sizes = (size.dim_param or size.dim_value for size in tensor.type.tensor_type.shape.dim)
            shape, note = f"[{', '.join(map(str, sizes))}]", notes.get(tensor.name, "")
            lines.append(f"  {direction:3} {tensor.name:{width}} {shape:19} {note}".rstrip())
    return lines
