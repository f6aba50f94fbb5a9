"""Unsure, notes, undo and a mission's name: shared, stored, and never hiding anyone."""

import math
import time

import pytest

from edge_perception.errors import UserError
from edge_perception.mapping.entries import OperatorDecision
from edge_perception.mapping.fusion import fuse_candidates
from edge_perception.mapping.mission_log import MissionLog, read_log, read_name
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from support.swarm import agrees, by_gps, show, without_clock


@pytest.fixture
def swarm():
    swarm = SimulatedSwarm(["a", "station", "station2"], loss=0.1)
    show(swarm, "a", 1, by_gps(1, 0, 0.4))
    return swarm


def seen_by(swarm, name="a"):
    swarm.run(3)
    return swarm.members[name].candidates()


def act(swarm, name, action, *arguments, **options):
    [target, *_] = seen_by(swarm, name)
    change = getattr(swarm.members[name].map, action)
    return change(target, *arguments, swarm.clocks[name](), **options)


def undo(swarm, name, key):
    swarm.run(3)
    swarm.members[name].map.undo(key, swarm.clocks[name]())


def last_for_released_members(swarm):
    rows = (
        row for stream in swarm.members["a"].store.streams.values() for row in stream.rows.values()
    )
    decisions = (entry for entry, _ in rows if isinstance(entry, OperatorDecision))
    return max(decisions, key=lambda decision: decision.updated).status


def test_unsure_and_a_note_say_who_and_when_and_keep_the_released_status(swarm, tmp_path):
    began = int(time.time())
    act(swarm, "station", "decide", "unsure", by="Åsa")
    act(swarm, "station2", "set_note", " red\njacket? ")
    [target] = seen_by(swarm)
    assert (target.status, target.review, target.note) == ("found", "unsure", "red jacket?")
    assert (target.decision.by, target.notes[0].by) == ("Åsa", "station2")
    assert began <= target.decision.time <= time.time() + 1
    assert last_for_released_members(swarm) == "found"
    assert agrees(swarm)
    (log := MissionLog(tmp_path, swarm.members["a"].store)).save(0, wait=True)
    stored = fuse_candidates(read_log(log.path, 0, pytest.fail))
    assert without_clock(stored) == without_clock([target])


def test_undo_takes_back_one_operators_decision_and_leaves_the_others(swarm):
    unsure = act(swarm, "station", "decide", "unsure")
    confirmed = act(swarm, "station2", "decide", "confirmed")
    dismissed = act(swarm, "station", "decide", "dismissed")
    for key, review in (confirmed, "dismissed"), (dismissed, "unsure"), (unsure, "candidate"):
        undo(swarm, "station2", key)
        [target] = seen_by(swarm)
        assert (target.review, last_for_released_members(swarm)) == (review, target.status)
        assert agrees(swarm)
    with pytest.raises(UserError, match="undone already"):
        undo(swarm, "station", unsure)
    with pytest.raises(UserError, match="no such decision"):
        undo(swarm, "station", target.records[0].key)


def test_undoing_a_confirmation_doesnt_put_later_evidence_under_an_old_dismissal(swarm):
    act(swarm, "station", "decide", "dismissed")
    act(swarm, "station", "decide", "found")
    reopened = seen_by(swarm)[0].decision.key
    swarm.run(30)
    show(swarm, "a", 2, by_gps(2, 3, 0.98))
    confirmed = act(swarm, "station", "decide", "confirmed")
    assert seen_by(swarm)[0].looks == 2
    for key in (reopened, confirmed):
        undo(swarm, "station", key)
    assert [(t.review, t.score) for t in seen_by(swarm)] == [
        ("candidate", 0.98),
        ("dismissed", 0.4),
    ]
    assert last_for_released_members(swarm) == "found"


def test_a_note_is_replaced_removed_and_undone_and_one_too_long_is_refused(swarm):
    act(swarm, "station", "set_note", "a dog")
    removal = act(swarm, "station2", "set_note", "")
    assert seen_by(swarm)[0].notes == ()
    undo(swarm, "station", removal)
    assert seen_by(swarm)[0].note == "a dog"
    with pytest.raises(UserError, match="may have 300 characters"):
        act(swarm, "station", "set_note", "x" * 301)


def test_an_unsure_glimpse_is_on_the_map_and_a_full_map_keeps_what_has_a_note():
    swarm = SimulatedSwarm(["a", "station"], max_records=10)
    show(swarm, "a", 0.1, by_gps(1, 0, 0.1))
    act(swarm, "station", "set_note", "look here")
    swarm.run(3)
    show(swarm, "a", 1, *(by_gps(9 + n, 99 + 30 * n, 0.9) for n in range(30)))
    weakest = seen_by(swarm, "station")[-1]
    assert weakest.note == "look here"
    swarm.members["station"].decide(weakest, "unsure")
    assert (weakest.is_mapped, seen_by(swarm)[-1].is_mapped) == (False, True)


def test_a_new_name_reaches_everyone_and_the_log(swarm, tmp_path):
    swarm.members["station"].start_mission("zulu ridge")
    swarm.run(3)
    (log := MissionLog(tmp_path, swarm.members["a"].store)).save(0, wait=True)
    swarm.members["station2"].map.rename_mission("alpha", 0)
    swarm.start("late")
    swarm.run(4)
    assert {member.store.mission.name for member in swarm.members.values()} == {"alpha"}
    log.save(9, wait=True)
    assert read_name(log.path) == read_log(log.path, 0, pytest.fail).mission.name == "alpha"


def test_a_private_mission_neither_leads_nor_follows(swarm):
    swarm.start("replay", MissionStore(Mission("0009-00000009"))).missions.is_private = True
    show(swarm, "replay", 200, by_gps(1, 500, 0.9))
    assert [target.score for target in seen_by(swarm, "station")] == [0.4]
    swarm.members["station"].start_mission("next")
    assert [target.score for target in seen_by(swarm, "replay")] == [0.9]


def test_the_elevation_is_the_one_at_the_targets_position(swarm):
    assert math.isnan(seen_by(swarm)[0].elevation)
    start = swarm.world.now
    climber = lambda s: by_gps(2, s, 0.9)._replace(elevation=-20 + s)  # noqa: E731
    swarm.cameras["a"] = lambda now: [climber(min(now - start, 4))]
    swarm.run(5)
    assert seen_by(swarm, "station")[0].elevation == pytest.approx(-16, abs=1)
    assert agrees(swarm)
