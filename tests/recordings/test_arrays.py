"""Demonstrations from plain arrays, `.npz` files and folders."""

import io
import zipfile

import jax
import numpy as np
import pytest
from gymnax.environments import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings.fixtures import HYBRID, box, demo, load, record, sensor

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.spaces import MultiDiscrete
from jaxrl.envs.types import Action
from jaxrl.recordings.npz import encode_npz
from jaxrl.recordings.types import Recording

SEEN = {"grid": box(2, 2, 1, dtype=bool), "x": box(1), "action_mask": box(5, dtype=bool)}
ARRAYS = {
    "observation/grid": np.arange(12.0).reshape(3, 2, 2, 1) % 2,
    "observation/x": np.array([0.25, 0.5, 0.75]),
    "action/force": np.array([[0, 10], [5, 5], [2.5, 7.5]]),
    "action/gear": np.array([[0, 1], [2, 0], [1, 1]]),
}


def npz(changes=None, save=np.savez):
    file = io.BytesIO()
    save(file, **{k: x for k, x in (ARRAYS | (changes or {})).items() if x is not None})
    return file.getvalue()


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.5, 1.0, 3.0]))
def test_from_env_undoes_to_env(seed, scale):
    bounded = spaces.Box(np.array([-3, 0.0]), np.array([5, 0.1]), (2,))
    open_ended = [spaces.Box(*each, ()) for each in [(2, np.inf), (-np.inf, 2), (-np.inf, np.inf)]]
    spec = ActionSpec(
        spaces.Tuple([spaces.Discrete(4), bounded, MultiDiscrete([2, 3]), *open_ended])
    )
    random = np.random.default_rng(seed)
    action = Action(random.uniform(-scale, scale, (7, 5)), random.integers(0, [4, 2, 3], (7, 3)))
    back = spec.from_env(jax.device_get(spec.to_env(action, scale)), scale)
    np.testing.assert_allclose(back.continuous, action.continuous, atol=1e-5)
    np.testing.assert_array_equal(back.discrete, action.discrete)


def test_arrays_lists_and_files_give_the_same_compact_steps(saved):
    grid, x, force, gear = ARRAYS.values()
    recording = Recording({"x": x.tolist(), "grid": grid}, {"gear": gear, "force": force})
    files = npz({"rewards": np.array([{}])}), npz(save=np.savez_compressed), encode_npz(recording)
    for source in (recording, *(saved(each, f"{n}.NPZ") for n, each in enumerate(files))):
        observation, action, start = load(source, SEEN, scale=2.0)
        np.testing.assert_array_equal(observation["grid"], grid == 1, strict=True)
        np.testing.assert_array_equal(observation["x"], np.float32(x[:, None]), strict=True)
        np.testing.assert_array_equal(
            observation["action_mask"], np.ones((3, 5), bool), strict=True
        )
        assert action.continuous.tolist() == [[-2, 2], [0, 0], [-1, 1]]
        np.testing.assert_array_equal(action.discrete, np.int32(gear), strict=True)
        assert start.tolist() == [True, False, False]


REFUSALS = {
    r"they are: .*observation/x \[2\].*should be: .*observation/x \[1\]": {
        "observation/x": np.ones((3, 2))
    },
    "do not fit": {"observation/grid": None},
    "last observation": {"observation/x": np.ones(4)},
    "at least one": {name: x[:0] for name, x in ARRAYS.items()},
    "holds nan at step 1": {"observation/x": [0, np.nan, 0]},
    "holds 1e.99 at step 0": {"observation/x": [1e99, 0, 0]},
    "holds inf at step 0": {"action/force": np.full((3, 2), np.inf)},
    "holds 0.5 at step 0, but here it is of type bool": {
        "observation/grid": np.full((3, 2, 2, 1), 0.5)
    },
    "is 11, outside the bounds 0 to 10": {"action/force": np.full((3, 2), 11)},
    "step 1 is 2, where the choices .* 0 to 1": {"action/gear": [[0, 0], [0, 2], [0, 0]]},
    "is 0.5, where the choices": {"action/gear": np.full((3, 2), 0.5)},
    "true means allowed": {"observation/action_mask": np.zeros((3, 5))},
    "true or false": {"episode_start": [0, 1, 2]},
    "array of numbers": {"observation/x": ["a", "b", "c"]},
    "Python objects": {"observation/x": np.array([{}, {}, {}])},
    "should be named.*'actions'": {"action/force": None, "action/gear": None, "actions": [0]},
    "should be named.*'episode_starts'": {"episode_starts": [1, 0, 1]},
    "format 2.*Upgrade": {"jaxrl_recording": 2},
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_bad_arrays_are_refused_with_the_cause(saved, cause):
    with pytest.raises(JaxrlError, match=rf"(?s)bad\.npz.*{cause}"):
        load(saved(npz(REFUSALS[cause]), "bad.npz"), SEEN)


def test_bytes_are_not_taken_for_an_image_from_0_to_1():
    with pytest.raises(JaxrlError, match="run from 0 to 1"):
        load(Recording(np.full((1, 2, 2, 3), 200, np.uint8), [0]), box(2, 2, 3), spaces.Discrete(2))


def test_a_vast_array_is_refused_before_it_is_read(saved, monkeypatch):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("observation.npy", "w") as entry:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(entry, header)
    with pytest.raises(JaxrlError, match="size that it claims"):
        load(saved(file.getvalue(), "vast.npz"), SEEN)
    monkeypatch.setattr("jaxrl.recordings.types.MAX_BYTES", 100)
    with pytest.raises(JaxrlError, match="the limit is"):
        load(saved(npz(), "vast.npz"), SEEN)


@settings(max_examples=300)
@given(
    st.booleans(), st.integers(0, 1200), st.integers(0, 3) | st.just(9999), st.binary(max_size=3)
)
def test_a_damaged_copy_is_refused_or_unchanged(saved, packed, place, removed, added):
    content = npz(save=np.savez_compressed if packed else np.savez)
    damaged = content[:place] + added + content[place + removed :]
    try:
        loaded = load(saved(damaged, "damaged.npz"), SEEN)
    except JaxrlError as error:
        assert len(str(error)) < 2000
    else:
        jax.tree.map(np.testing.assert_array_equal, loaded, load(saved(content, "ok.npz"), SEEN))


def test_a_folder_joins_both_kinds_in_the_order_of_their_names(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(JaxrlError, match=r"holds no \.demo or \.npz"):
        load("~", box(1))
    action = {"force": np.zeros((2, 2)), "gear": np.zeros((2, 2))}
    (tmp_path / "b.npz").write_bytes(encode_npz(Recording(np.array([3, 4]), action)))
    (tmp_path / "a.DEMO").write_bytes(demo([record([sensor([t])]) for t in (1, 2, 9)]))
    for other in ("a.DEMO.meta", "._a.demo", "notes.txt"):
        (tmp_path / other).write_text("not a recording")
    loaded = load("~", box(1), HYBRID)
    assert loaded.observation[:, 0].tolist() == [1, 2, 3, 4]
    assert loaded.episode_start.tolist() == [True, False, True, False]
    for source, cause in [("~/c.demo", "no such"), ("", "no such"), ("~/notes.txt", "ends in")]:
        with pytest.raises(JaxrlError, match=cause):
            load(source, box(1))
