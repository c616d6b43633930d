"""Features combine, as far as tracing shows. `python -m benchmarks.pairs` runs every pair."""

import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from probes import KEY

import jaxrl
from benchmarks.pairs.compiled import write_demonstrations
from benchmarks.pairs.covering import all_pairs, cover
from benchmarks.pairs.features import (
    DEMOS,
    DEVICES_IN_A_PROCESS,
    LEVELS,
    PLAIN,
    REFUSALS,
    allows,
    name_row,
    settings_of,
)
from jaxrl.ppo.evolution import inherit_in_simulator
from jaxrl.training.hosted.program import HostedProgram
from jaxrl.training.program import Program

# Two levels of each feature that changes the traced program.
FEW = {
    "observation": ["vector", "parts"],
    "action": ["discrete", "hybrid"],
    "memory": ["none", "lstm"],
    "agents": ["one", "shared"],
    "critic": ["own", "centralised"],
    "guest": ["none", "slower"],
    "self_play": ["off", "on"],
    "signal": ["none", "gail"],
    "cloning": ["off", "file"],
    "curriculum": ["off", "on"],
    "population": ["one", "pbt"],
    "devices": ["one", "shards"],
    "precision": ["float32", "bfloat16"],
    "simulator": ["none", "overlap"],
}
# A metric that only this feature reports.
NAMED = {
    "signal": "reward/gail",
    "cloning": "loss/cloning",
    "curriculum": "lesson/prize",
    "self_play": "self_play/elo",
}
REFUSED = [
    (dict(zip(each.levels, levels, strict=True)), each.reason)
    for each in REFUSALS
    for levels in itertools.product(*each.levels.values())
]


def configure(row, folder, *more):
    row = PLAIN | row
    write_demonstrations(folder / DEMOS, row["observation"], row["action"])
    return jaxrl.load_config(*settings_of(row, folder), *more)


def types_in(tree):
    return jax.tree.map(lambda x: (x.shape, x.dtype), tree)


@pytest.mark.parametrize("levels", [FEW, LEVELS], ids=["few", "all"])
def test_the_rows_hold_every_pair_that_is_not_refused(levels):
    rows = cover(levels, allows)
    assert all(map(allows, rows))
    for pair in all_pairs(levels):
        assert any(pair.items() <= row.items() for row in rows) == allows(pair)


@pytest.mark.parametrize("row", cover(FEW, allows), ids=name_row)
def test_a_block_traces_and_returns_the_state_that_it_took(row, tmp_path, monkeypatch):
    results = []

    def lower(traced):
        results.append(traced.out_info)
        return SimpleNamespace(compile=lambda: SimpleNamespace(memory_analysis=lambda: None))

    with jaxrl.connect(configure(row, tmp_path)) as (env, config):
        kind = Program if row["simulator"] == "none" else HostedProgram
        devices = jax.devices("cpu")[: DEVICES_IN_A_PROCESS[row["devices"]]]
        program = kind(jaxrl.make_ppo(env, config), devices)
        monkeypatch.setattr(jax.stages.Traced, "lower", lower)
        program.compile()
    started, (stepped, metrics) = results
    assert types_in(stepped) == types_in(started)
    assert (len(program.devices) > 1) == (row["devices"] == "shards")
    names = {name.removesuffix("/player") for name in metrics.names}
    for feature, name in NAMED.items():
        assert (name in names) == (row[feature] != PLAIN[feature])


@pytest.mark.parametrize(("levels", "reason"), REFUSED, ids=[name_row(row) for row, _ in REFUSED])
def test_what_makes_no_sense_is_refused_before_compiling(levels, reason, tmp_path, monkeypatch):
    monkeypatch.setattr(Program, "compile", lambda _: pytest.fail("It went on to compile."))
    cluster = "cluster={coordinator: '127.0.0.1:7700', processes: 2, process: 0}"
    with pytest.raises(jaxrl.JaxrlError, match=reason):
        jaxrl.fit(configure(levels, tmp_path, *[cluster] * ("machines" in levels.values())))


def test_a_copy_in_a_simulator_keeps_its_episodes_and_cuts_off_its_parents(tmp_path):
    row = {"agents": "shared", "guest": "slower", "simulator": "strict"}
    with jaxrl.connect(configure(row, tmp_path)) as (env, config):
        shapes = jax.eval_shape(jaxrl.make_ppo(env, config).init, KEY)
    # Every number is its member's, and no episode has ended.
    state = jax.tree.map(
        lambda x: np.stack([np.full(x.shape, n * (x.dtype != bool), x.dtype) for n in (1, 2)]),
        shapes,
    )
    state = state._replace(learner=state.learner._replace(updates=np.int32([3, 3])))
    play = jax.jit(inherit_in_simulator)(state, np.int32([0, 0])).play
    assert (play.tally.total[1] == 2).all() and (play.seats.tally.total[1] == 2).all()
    (buffer,) = play.seats.buffers.values()
    assert (buffer.rewards["extrinsic"] == 1).all()
    expected = np.zeros(buffer.truncated.shape, bool)
    expected[1, :, 0, -1] = True  # the copy's, at the last step of the half that is filled
    np.testing.assert_array_equal(buffer.truncated, expected)
