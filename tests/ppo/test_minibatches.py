"""Shuffling, and working on a batch in slices."""

import jax
import numpy as np
import pytest
from probes import KEY
from scipy import stats

from jaxrl.envs.placement import Placement
from jaxrl.ppo.shuffle import minibatch_indices
from jaxrl.ppo.slices import map_slices, map_successors, vmap_in_groups


def epochs(count, steps, clones, minibatch_size):
    """`[count, minibatches, size]`."""

    def epoch(key):
        return minibatch_indices(key, steps, clones, minibatch_size, Placement())

    return np.asarray(jax.jit(jax.vmap(epoch))(jax.random.split(KEY, count)))


@pytest.mark.parametrize(
    ("steps", "clones", "size"), [(1, 1, 1), (1, 8, 2), (64, 32, 256), (13, 10, 24), (101, 3, 50)]
)
def test_an_epoch_uses_each_sample_once_but_for_a_remainder_that_changes(steps, clones, size):
    drawn = epochs(40, steps, clones, size)
    assert drawn.shape == (40, steps * clones // size, size)
    assert all(len(np.unique(epoch)) == epoch.size for epoch in drawn)
    assert np.unique(drawn).tolist() == list(range(steps * clones))


@pytest.mark.parametrize(("steps", "clones", "size"), [(64, 4, 32), (125, 3, 25)])
def test_minibatches_mix_as_well_as_those_of_a_true_shuffle(steps, clones, size):
    count, minibatches = 2000, steps * clones // size
    place = np.argsort(epochs(count, steps, clones, size).reshape(count, -1)) // size
    visits = (place[..., None] == np.arange(minibatches)).sum(0)
    assert stats.chisquare(visits, axis=1).pvalue.min() > 1e-6
    for distance in (1, 2, 3, clones, 2 * clones, 8 * clones, steps * clones // 2):
        together = np.mean(place[:, distance:] == place[:, :-distance])
        assert together * minibatches == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("size", [1, 4, 5, 12, 20])
def test_mapping_in_slices_gives_every_row_in_order(size):
    batch = {"x": np.arange(24.0).reshape(12, 2), "y": np.arange(12.0)}
    result = jax.jit(lambda batch: map_slices(lambda b: b["x"] * b["y"][:, None], batch, size))
    np.testing.assert_array_equal(result(batch), batch["x"] * batch["y"][:, None])


@pytest.mark.parametrize("size", [1, 2, 6])
def test_mapping_in_groups_gives_every_row_in_order(size):
    rows = {"x": np.arange(12.0).reshape(6, 2), "empty": np.zeros((6, 0))}
    shift = vmap_in_groups(lambda by, row: jax.tree.map(lambda x: x + by, row), [None, 0], size)
    result = shift(10, rows)
    np.testing.assert_array_equal(result["x"], rows["x"] + 10)
    assert result["empty"].shape == (6, 0)


@pytest.mark.parametrize("restarts", [0, 0.1, 1])
def test_only_successors_that_are_not_the_next_input_are_worked_out(restarts):
    random = np.random.default_rng(0)
    inputs = {"x": random.integers(9, size=(20, 5, 3)), "y": random.integers(9, size=(20, 5))}
    successors = {name: np.roll(each, -1, 0) for name, each in inputs.items()}
    new = random.random((20, 5)) < restarts
    new[0, 0] = restarts > 0
    successors["x"][:10, :, 1] += new[:10]
    successors["y"][10:] += new[10:]

    def function(rows):
        return rows["x"].sum(-1) + 100 * rows["y"]

    marked = function(inputs) + 1000
    result = map_successors(function, inputs, successors, marked, 4)
    np.testing.assert_array_equal(result, function(successors) + 1000 * ~new)
