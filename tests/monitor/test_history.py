"""From `metrics.jsonl` to bounded curves."""

import io
import itertools
import math
import os
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl.reporting.monitor import band, history, tail
from jaxrl.reporting.monitor.envelope import BUCKETS, MAX_POINTS, Envelope
from jaxrl.reporting.monitor.history import History


def returns(refreshed):
    [member] = refreshed["members"]
    return member["curves"]["episode/return"]["y"]


def heights(described):
    return {name: curve["y"] for name, curve in described["curves"].items()}


@pytest.fixture
def bytes_read(monkeypatch):
    """The size of each read of the files that the monitor follows."""
    sizes = []

    class Counted(io.FileIO):
        def read(self, size=-1):
            content = super().read(size)
            sizes.append(len(content))
            return content

    def follow(path):
        class Watched(type(Path())):
            def open(self, *_, **__):
                return Counted(self)

        return History(Watched(path))

    return follow, sizes


@given(st.integers(1, 5000), st.integers(0, 2**32))
def test_envelope_is_the_extremes_of_equal_stretches_however_the_points_arrive(count, seed):
    rng = random.Random(seed)
    points = [(rng.gauss(0, 1), step) for step in range(count)]
    envelope = Envelope()
    for start, end in itertools.pairwise([0, *sorted(rng.choices(range(count), k=9)), count]):
        envelope.extend(points[start:end])

    width = next(2**power for power in itertools.count() if 2**power * BUCKETS >= count)
    stretches = [points[start : start + width] for start in range(0, count, width)]
    expected = {points[0], points[-1], *map(min, stretches), *map(max, stretches)}
    curve = envelope.curve()
    assert set(zip(curve["y"], curve["x"], strict=True)) == expected
    assert curve["x"] == sorted(set(curve["x"]))
    assert len(curve["x"]) <= MAX_POINTS


@pytest.mark.parametrize("buckets", [BUCKETS, history.GROUP_BUCKETS])
def test_lone_spikes_survive_among_a_million_points(buckets):
    envelope, spikes = Envelope(), {123_457: 9.0, 123_458: -9.0, 876_543: 5.0}
    for start in range(0, 10**6, 10**4):
        envelope.extend([(spikes.get(step, 0.0), step) for step in range(start, start + 10**4)])
    curve = envelope.curve(buckets)
    assert len(curve["x"]) <= 2 * buckets + 2
    assert {x: y for x, y in zip(curve["x"], curve["y"], strict=True) if y} == spikes
    assert (curve["x"][0], curve["x"][-1]) == (0, 10**6 - 1)


@pytest.mark.parametrize("records", [10, 20_000])
def test_a_refresh_reads_the_new_lines_and_the_one_before(make_run, bytes_read, records):
    follow, sizes = bytes_read
    run = make_run().log(range(records))
    followed = follow(run.metrics)
    followed.refresh()
    assert sum(sizes) == run.metrics.stat().st_size
    for added in (3, 0):
        sizes.clear()
        run.log(range(records, records + added))
        assert returns(followed.refresh())[-1] == records + 2
        assert sum(sizes) == sum(map(len, run.metrics.read_bytes().splitlines(True)[-added - 1 :]))


def test_a_long_history_arrives_in_bounded_pieces(make_run, bytes_read, monkeypatch):
    monkeypatch.setattr(tail, "MAX_READ_BYTES", 1000)
    follow, sizes = bytes_read
    run = make_run().log(range(100))
    run.write(b"x" * 2500 + b"\n")  # longer than a piece
    run.log(range(100, 200))
    followed, shares = follow(run.metrics), [0]
    while shares[-1] < 1:
        refreshed = followed.refresh()
        assert refreshed["share_read"] > shares[-1]
        shares.append(refreshed["share_read"])
    assert max(sizes) == 1000
    assert returns(refreshed) == list(range(200))


def test_a_torn_line_waits_for_its_end(make_run):
    run = make_run().log([1])
    followed = History(run.metrics)
    for byte in b'{"step": 2, "episode/return": 25}':
        run.write(bytes([byte]))
        assert returns(followed.refresh()) == [1]
    run.write(b"\n")
    assert returns(followed.refresh()) == [1, 25]


@pytest.mark.parametrize("regrown", [0, 2, 3, 8], ids=["cut", "shorter", "same size", "longer"])
def test_a_resume_replaces_what_came_after_its_checkpoint(make_run, regrown):
    run = make_run().log([1, 2])
    at_checkpoint = run.metrics.stat().st_size
    run.log([3, 4, 5], **{"episode/return": 7, "lesson/levels": 1})
    followed = History(run.metrics)
    assert returns(followed.refresh()) == [1, 2, 7, 7, 7]
    os.truncate(run.metrics, at_checkpoint)
    run.log(range(3, 3 + regrown), **{"episode/return": 9, "lesson/levels": 0})
    refreshed = followed.refresh()
    assert returns(refreshed) == [1, 2] + [9] * regrown
    assert refreshed["members"][0]["lesson_changes"] == []


def test_what_is_no_record_or_no_finite_number_is_left_out(make_run):
    run = make_run().log([1])
    run.write(b'\n[1]\n\xff\x00\n{"episode/return": 3}\n{"step": "4"}\n' + b"[" * 5000 + b"\n")
    for value in (math.nan, -math.inf, "5", None, True, [6], 10**400):
        run.log([2], **{"episode/return": value})
    run.log([3], member=[0]).log([4], member=-1).log([8])
    assert returns(History(run.metrics).refresh()) == [1, 8]


def test_each_member_has_its_own_curves_and_lesson_changes(make_run):
    run = make_run()
    followed = History(run.metrics)
    for step, lessons in enumerate([(0, 0), (1, 0), (1, 0), (2, 1)]):
        for member, lesson in enumerate(lessons):
            run.log([step], member=member, **{"lesson/levels": lesson, "loss/value": member})
        members = followed.refresh()["members"]
    changes = [[(c["step"], c["lesson"]) for c in member["lesson_changes"]] for member in members]
    assert changes == [[(1, 1), (3, 2)], [(3, 1)]]
    assert [member["curves"]["loss/value"]["y"] for member in members] == [[0] * 4, [1] * 4]


def test_members_names_and_lesson_changes_are_bounded(make_run):
    run = make_run()
    for step in range(200):
        run.log([step], **{"lesson/a": step, f"loss/{step}": 1, f"other/{step}": 1})
    for member in range(1, 50):
        run.log([0], member=member)
    members = History(run.metrics).refresh()["members"]
    assert len(members) == history.MAX_MEMBERS
    assert len(members[0]["lesson_changes"]) == history.MAX_LESSON_CHANGES
    latest = members[0]["latest"]
    assert sum(name.startswith(("loss", "lesson")) for name in latest) == history.MAX_OPEN_NAMES
    assert (latest["step"], latest["time"]) == (199, 19.9)


def test_each_group_of_each_member_has_its_returns_and_the_chosen_one_all_else(make_run):
    run = make_run(groups=["return", "levels"])  # which also end names of the whole run
    run.log_groups([5], "episode/return", "episode/q0", "loss/value", **{"lesson/levels": 1})
    run.log([5], member=1, **{"episode/length": 9})
    run.log([5], member=1, **{"episode/return/levels": 7, "loss/value/levels": 8})
    first, second = History(run.metrics, run.groups).refresh("levels")["members"]
    assert heights(first) == {
        "episode/return": [5],
        "episode/average_return": [5],
        "loss/value": [1],
    }
    assert len(first["lesson_changes"]) == 1
    assert [heights(group) for group in first["groups"]] == [
        {"episode/return": [0], "episode/q0": [0]},
        {"episode/return": [1], "episode/q0": [1]},
    ]
    assert [heights(group) for group in second["groups"]] == [{}, {"episode/return": [7]}]
    assert heights(second)["loss/value"] == [8]
    assert "episode/length" not in heights(second)


def test_the_first_group_that_learns_stands_in_for_one_that_the_run_lacks(make_run):
    run = make_run(groups=["frozen", "learner"]).log([1], **{"loss/policy/learner": 2})
    followed = History(run.metrics, run.groups)
    chosen = [followed.refresh(name)["members"][0]["group"] for name in (None, "other", "frozen")]
    assert chosen == ["learner", "learner", "frozen"]


def test_groups_and_their_points_are_bounded(make_run):
    run = make_run(groups=[f"robot_{n}" for n in range(history.MAX_GROUPS + 2)])
    run.log_groups(range(300), "episode/return", "loss/policy")
    [member] = History(run.metrics, run.groups).refresh()["members"]
    assert [group["name"] for group in member["groups"]] == run.groups[: history.MAX_GROUPS]
    assert member["curves"].keys() == {"episode/return", "episode/average_return", "loss/policy"}
    points = [len(heights(group)["episode/return"]) for group in member["groups"]]
    assert max(points) <= 2 * history.GROUP_BUCKETS + 2


def test_the_band_counts_every_sound_member_and_stays_bounded(make_run, monkeypatch):
    monkeypatch.setattr(band, "MAX_POINTS", 4)
    run = make_run()
    followed = History(run.metrics)
    for step in range(11):
        run.write(b'{"step": %d, "member": 0, "diverged": 1, "sweep/actor.lr": 2}\n' % step)
        for member in range(1, 13):
            run.log([step], member=member, **{"episode/average_return": step + member**2})
        refreshed = followed.refresh()
    drawn, first = refreshed["band"], refreshed["members"][0]
    middle = sum(member**2 for member in range(4, 10)) / 6
    assert drawn["x"] == [0, 4, 8, 10]
    assert drawn["y"] == pytest.approx([step + middle for step in drawn["x"]])
    assert drawn["low"][-1] < drawn["y"][-1] < drawn["high"][-1]
    assert (refreshed["population"], drawn["members"]) == (13, 12)
    assert (first["diverged"], first["settings"]) == (True, {"actor.lr": 2})
