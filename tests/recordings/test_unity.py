"""Unity's `.demo` files, as our own writer makes them."""

import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from gymnax.environments import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings.fixtures import (
    HYBRID,
    box,
    demo,
    load,
    png,
    record,
    sensor,
    whole,
    wholes,
)

from jaxrl.config.errors import JaxrlError
from jaxrl.envs.actions import ActionSpec
from jaxrl.envs.spaces import MultiDiscrete

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 5, 6), np.uint8)
IMAGES = [png(PIXELS[..., :3]), png(PIXELS[..., 3:])]
ONE_BRANCH = wholes(3, [9])


def still(*sensors):
    """A file in which the sensors show the same twice, which makes one step."""
    return demo([record(sensors)] * 2)


@pytest.mark.parametrize(
    ("actions", "done", "seen", "answers", "starts"),
    [
        pytest.param([0, 1, 2, 0, 4, 5], 2, [0, 1, 3, 4], [1, 2, 4, 5], [0, 3], id="one late"),
        pytest.param([0, 1, 1, 0, 4, 5], 2, [0, 3, 4], [1, 4, 5], [0, 3], id="last one stale"),
        pytest.param([7, 1, 2, 0, 4, 5], 9, range(5), [1, 2, 0, 4, 5], [0], id="begun midway"),
        pytest.param([0, 1, 0, 4], 0, [1, 2], [0, 4], [1], id="begun at an end"),
        pytest.param([0, 2, 3, 4, None], 2, range(4), [0, 2, 3, 4], [0, 2], id="already paired"),
    ],
)
def test_each_observation_gets_the_action_that_answered_it(
    saved, actions, done, seen, answers, starts
):
    records = [
        record([sensor([time])], [] if action is None else [action], time == done, old=True)
        for time, action in enumerate(actions)
    ]
    loaded = load(saved(demo(records, ONE_BRANCH)), box(1), spaces.Discrete(9))
    times = loaded.observation[:, 0]
    assert times.tolist() == list(seen)
    assert loaded.action.discrete[:, 0].tolist() == answers
    assert times[loaded.episode_start].tolist() == starts


def test_continuous_actions_span_our_bounds_in_new_and_old_fields(saved):
    new = demo([record([sensor([0])], (-1, 0.5, 2, 1))] * 2)
    action = load(saved(new), box(1), scale=3.0).action
    command = ActionSpec(HYBRID).to_env(action, 3.0)
    assert command["force"].tolist() == [[0, 7.5]] and command["gear"].tolist() == [[2, 1]]

    old = demo([record([sensor([0])], (4, -0.25), old=True)] * 2, wholes(3, [2]) + whole(6, 1))
    assert load(saved(old), box(1), box(2), 2.0).action.continuous.tolist() == [[2, -0.5]]


def test_a_mask_is_inverted_stays_with_its_observation_and_allows_what_was_done(saved):
    masks = [(1, 0, 0, 0, 1), (), (0, 1, 1, 0, 0), (1, 1, 0, 1, 0)]
    path = saved(demo([record([sensor([0])], (0, 0, 1, 0), forbidden=each) for each in masks]))
    loaded = load(path, {"x": box(1), "action_mask": box(5, dtype=bool)})
    assert loaded.observation["action_mask"].dtype == bool
    assert loaded.observation["action_mask"].tolist() == [[0, 1, 1, 1, 0], [1] * 5, [1, 1, 0, 1, 1]]

    named = {"a": box(3, dtype=bool), "b": box(2, dtype=bool)}
    chosen = spaces.Dict({"a": spaces.Discrete(3), "b": MultiDiscrete([2]), "c": box(2)})
    mask = load(path, {"x": box(1), "action_mask": named}, chosen).observation["action_mask"]
    assert mask["a"][0].tolist() == [0, 1, 1] and mask["b"][0].tolist() == [1, 0]


GREYS = np.stack([PIXELS[..., :3].mean(-1), PIXELS[..., 3:].mean(-1)], -1)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (sensor(shape=(6, 4, 5), images=IMAGES), PIXELS),
        (sensor(shape=(4, 5, 4), images=IMAGES), PIXELS[..., :4]),
        (sensor(shape=(1, 4, 5), images=IMAGES[:1]), GREYS[..., :1]),
        (sensor(shape=(2, 4, 5), images=IMAGES, mapping=[0, 0, 0, 1, 1, 1]), GREYS),
        (
            sensor(shape=(2, 4, 5), images=IMAGES, mapping=[1, -1, -1, 0, -1, -1]),
            PIXELS[..., 3::-3],
        ),
        (sensor(PIXELS / 255), PIXELS),
        (sensor(PIXELS / 255, properties=[2, 2, 1]), PIXELS),
        (sensor(np.moveaxis(PIXELS, 2, 0) / 255, properties=[1, 2, 2]), PIXELS),
        (sensor(None, "", (3, 3, 3), [png(PIXELS[:3, :3, :3])], (), [1, 2, 2]), PIXELS[:3, :3, :3]),
    ],
    ids=range(9),
)
def test_images_come_out_channels_last_in_our_range(saved, message, expected):
    path = saved(still(message))
    np.testing.assert_allclose(
        load(path, box(*expected.shape)).observation[0], expected / 255, 1e-6
    )
    as_bytes = load(path, box(*expected.shape, high=255, dtype=np.uint8)).observation[0]
    assert as_bytes.dtype == np.uint8
    np.testing.assert_array_equal(as_bytes, np.round(expected))


def test_a_binary_grid_takes_black_and_white_only(saved):
    grid, cells = box(4, 5, 3, dtype=bool), PIXELS[..., :3] > 127
    path = saved(still(sensor(shape=(3, 4, 5), images=[png(255 * cells)])))
    np.testing.assert_array_equal(load(path, grid).observation[0], cells, strict=True)
    with pytest.raises(JaxrlError, match="of type bool"):
        load(saved(still(sensor(shape=(3, 4, 5), images=IMAGES[:1]))), grid)


def test_sensors_match_by_name_shape_or_order_and_vectors_join(saved):
    path = saved(still(sensor([1, 2], "Right"), sensor([3, 4], "Left"), sensor([5]), sensor([])))

    def seen(space):
        observation = load(path, space).observation
        parts = observation.values() if isinstance(observation, dict) else observation
        return [part.ravel().tolist() for part in parts]

    assert seen({"left": box(2), "right": box(2), "z": box()}) == [[3, 4], [1, 2], [5]]
    assert seen((box(2), box(2), box(1))) == [[1, 2], [3, 4], [5]]
    assert seen({"rays": box(4), "speed": box(1)}) == [[1, 2, 3, 4], [5]]
    assert seen(box(5)) == [[1, 2, 3, 4, 5]]
    for space in ({"a": box(2), "b": box(2), "c": box(1)}, box(6), {"left": box(2)}, box(1, 5, 1)):
        with pytest.raises(JaxrlError, match=r"recorded:  Right \[2\], Left \[2\].*\n  here: "):
            load(path, space)


def huge_png(side):
    """A header that promises a vast image."""
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return IMAGES[0][:12] + header + struct.pack(">I", zlib.crc32(header)) + IMAGES[0][33:]


STEP = record([sensor([0])])
REFUSALS = {
    "cut short at its header": b"",
    "cut short at step 3 of 3": demo([STEP] * 3)[:-25],
    "cannot hold 2,000,000,000 steps": demo([STEP], count=2 * 10**9),
    "counts no steps": demo([]),
    "version 0 or 1": demo([STEP] * 2, version=2),
    "no .demo file": b"version https://git-lfs.github.com/spec/v1\n" * 9,
    "no observation with the action": demo([STEP]),
    r"recorded:  0 continuous, and discrete branches \[9\]": demo(
        [record([sensor([0])], [1], old=True)] * 2, ONE_BRANCH
    ),
    "step 2 of 2. There are 2 sensors instead of 1": demo([STEP, record([sensor([0])] * 2)]),
    "Cards is a variable-length.*padded": still(sensor([[0]], "Cards", properties=[4, 1])),
    "Aim is a goal observation.*Default": still(sensor([0], "Aim") + whole(7, 1)),
    "changes its shape": demo([STEP, record([sensor([0, 0])])]),
    "2 values, but the shape": still(sensor([0, 0], shape=[1])),
    "3 mask entries instead of 5": demo([record([sensor([0])], forbidden=[0] * 3)] * 2),
    "from 0 to 2": demo([record([sensor([0])], (0, 0, 3, 0))] * 2),
    "holds nan": still(sensor([np.nan])),
    "no finite number": demo([record([sensor([0])], (np.inf, 0, 0, 0))] * 2),
    "needs 2 PNG images": still(sensor(shape=(6, 4, 5), images=IMAGES[:1])),
    "damaged PNG": still(sensor(shape=(3, 4, 5), images=[IMAGES[0][:60]])),
    "its mapping lacks": still(sensor(shape=(3, 4, 5), images=IMAGES[:1], mapping=[0, 1, 7])),
    "is 60000 high": still(sensor(shape=(3, 4, 5), images=[huge_png(60_000)])),
    "at most 16,777,216 values": still(sensor(shape=(3, 60_000, 60_000), images=IMAGES)),
    "limit is 4 GiB": demo(
        [record([sensor(shape=(3, 2000, 2000), images=[huge_png(2000)])])] * 400
    ),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(saved, cause):
    with pytest.raises(JaxrlError, match=rf"(?s)ours\.demo.*{cause}"):
        load(saved(REFUSALS[cause]), box(1))


RICH_SPACE = {"eye": box(4, 5, 2), "speed": box(2), "action_mask": box(5, dtype=bool)}
RICH_SENSORS = [
    sensor(name="eye", shape=(2, 4, 5), images=IMAGES, mapping=[0, 0, 0, 1, 1, 1]),
    sensor([1, 2], "speed", properties=[1]),
]
RICH = demo([record(RICH_SENSORS, (0.5, t, 1, 0), t == 1, (1, 0, 0, 0, 1)) for t in range(4)])
PLACES = st.integers(0, len(RICH) - 1) | st.integers(0, 90)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(PLACES, st.integers(0, 4), st.binary(max_size=4)), min_size=1, max_size=3)
)
def test_a_damaged_copy_is_refused_or_gives_sound_steps(saved, edits):
    content = RICH
    for place, removed, added in edits:
        content = content[:place] + added + content[place + removed :]
    try:
        loaded = load(saved(content), RICH_SPACE)
    except JaxrlError as error:
        assert len(str(error)) < 2000
    else:
        assert loaded.observation["eye"].shape == (len(loaded.episode_start), 4, 5, 2)
        assert np.isfinite(loaded.observation["speed"]).all()
        assert (np.abs(loaded.action.continuous) <= 1).all()
        assert ((loaded.action.discrete >= 0) & (loaded.action.discrete < [3, 2])).all()


@settings(max_examples=100)
@given(st.integers(0, len(RICH) - 11))  # the last ten bytes repeat the header
def test_a_copy_that_is_cut_anywhere_says_so(saved, length):
    with pytest.raises(JaxrlError, match="cut short"):
        load(saved(RICH[:length]), RICH_SPACE)


def test_memory_stays_in_proportion_to_the_file(saved):
    path = saved(demo([record([sensor(np.ones(64))])] * 5000))
    tracemalloc.start()
    loaded = load(path, box(64))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert loaded.observation.shape == (4999, 64)
    assert peak < 4 * path.stat().st_size
