"""The map keeps evidence: what adds up, what moves a target, and what a decision covers."""

import pytest

from edge_perception.errors import UserError
from edge_perception.mapping import grouping
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from support.swarm import agrees, by_gps, east_of, picture, show, sighting, unplaced


@pytest.fixture
def swarm():
    return SimulatedSwarm(["a", "b", "station"])


def review(swarm):
    swarm.run(2)
    return swarm.members["station"].candidates()


def decide(swarm, status):
    [target] = review(swarm)
    swarm.members["station"].decide(target, status)
    return target


@pytest.mark.parametrize(("east", "score", "wait_s"), [(8, 0.98, 40), (0, 0.98, 0), (1, 0.3, 40)])
def test_evidence_after_a_dismissal_comes_back_for_review(swarm, east, score, wait_s):
    show(swarm, "a", 1, by_gps(1, 0, 0.3))
    box = decide(swarm, "dismissed")
    swarm.run(wait_s)
    show(swarm, "a", 5, by_gps(2, east, score))
    person, dismissed = review(swarm)
    assert (person.status, person.score, person.near_dismissed) == ("found", score, box.id)
    assert (dismissed.id, dismissed.status, dismissed.score) == (box.id, "dismissed", 0.3)
    assert agrees(swarm)


def test_a_dismissal_misses_what_arrived_after_the_operator_looked(swarm):
    swarm.split("b", ["a", "station"])
    show(swarm, "b", 2, by_gps(1, 3, 0.35))
    show(swarm, "a", 2, by_gps(1, 0, 0.3))
    [shown] = review(swarm)
    swarm.split()
    assert [target.looks for target in review(swarm)] == [2]
    swarm.members["station"].decide(shown, "dismissed")
    assert [(t.status, t.seen_by) for t in review(swarm)] == [
        ("found", ("b",)),
        ("dismissed", ("a",)),
    ]


def test_a_dismissed_track_stays_dismissed_until_it_is_clearly_stronger(swarm):
    swarm.cameras["a"] = lambda _: [by_gps(1, 0, 0.3)]
    box = decide(swarm, "dismissed")
    swarm.cameras["a"] = lambda _: [by_gps(1, 0, 0.4)]
    assert [target.status for target in review(swarm)] == ["dismissed"]
    swarm.cameras["a"] = lambda _: [by_gps(1, 0, 0.9)]
    assert [(t.status, t.near_dismissed) for t in review(swarm)] == [("found", box.id)]


@pytest.mark.parametrize("status", ["confirmed", "found"])
@pytest.mark.parametrize(("step_m", "wait_s"), [(9, 30), (9, 3), (1.5, 3)])
def test_weak_evidence_never_moves_strong_evidence(swarm, status, step_m, wait_s):
    show(swarm, "a", 3, by_gps(1, 0, 0.97))
    person = decide(swarm, status)
    for step in (1, 2, 3):
        swarm.run(wait_s)
        show(swarm, "a", 1, by_gps(1, step_m * step, 0.3))
    best = review(swarm)[0]
    assert (best.id, best.status, east_of(best)) == (person.id, status, pytest.approx(0, abs=0.02))


def test_people_in_a_row_dont_merge_from_one_to_the_next(swarm):
    for n in range(4):
        show(swarm, "ab"[n % 2], 2, by_gps(n, 9 * n, 0.9))
        swarm.run(31)
    circles = sorted((round(east_of(t)), round(t.uncertainty_m)) for t in review(swarm))
    assert circles == [(9, 9), (27, 9)]


def test_a_walker_who_sets_out_beside_a_casualty_doesnt_carry_them_away(swarm):
    show(swarm, "a", 2, by_gps(1, 0, 0.9))
    swarm.cameras["b"] = lambda now: [by_gps(1, 1.5 * now, 0.95)] if now < 30 else []
    swarm.run(30)
    assert sorted(round(east_of(target)) for target in review(swarm)) == [0, 45]


@pytest.mark.parametrize(("drones", "wait_s", "off_m"), [("a", 1, 0.5), ("a", 15, 3), ("ab", 9, 3)])
def test_glimpses_add_up_across_passes_and_drones(swarm, drones, wait_s, off_m):
    ranks = []
    for n in range(8):
        show(swarm, drones[n % len(drones)], 0.4, by_gps(n, off_m * (n % 3 - 1), 0.6))
        [candidate] = review(swarm)
        assert candidate.brief == (n == 0)
        assert len(swarm.map_of("station")) == (n > 0)
        ranks.append(candidate.rank)
        swarm.run(wait_s)
    assert ranks == sorted(ranks)
    assert ranks[0] < 0.6 < ranks[-1]


def test_one_frame_is_enough_for_review_and_a_confirmation_puts_it_on_the_map(swarm):
    swarm.members["a"].recorder.add_sightings([by_gps(1, 0, 0.9)], swarm.clocks["a"]())
    assert decide(swarm, "confirmed").brief
    swarm.run(1)
    assert len(swarm.map_of("b")) == 1


def test_many_looks_at_a_rock_rank_below_one_at_a_person(swarm):
    for n in range(10):
        show(swarm, "ab"[n % 2], 3, by_gps(n, 0, 0.3))
        swarm.run(11)
    show(swarm, "a", 0.8, by_gps(20, 50, 0.9), by_gps(21, 100, 0.3))
    assert [(t.score, t.looks) for t in review(swarm)] == [(0.9, 1), (0.3, 10), (0.3, 1)]


def test_someone_without_a_position_is_a_candidate_until_they_get_one(swarm):
    swarm.members["a"].recorder.add_thumbnail(7, picture(0.8))
    swarm.cameras["a"] = lambda _: [unplaced(7), unplaced(8, 0.5)]
    first, second = review(swarm)
    assert (first.has_position, first.seen_by, first.pictures) == (False, ("a",), (picture(0.8),))
    assert swarm.map_of("station") == []
    swarm.cameras["a"] = lambda _: [sighting(7, 5)]
    assert [(t.id, t.has_position) for t in review(swarm)] == [(first.id, True), (second.id, False)]
    assert swarm.clocks["station"]() - review(swarm)[1].seen_at == pytest.approx(2, abs=0.3)


def test_the_best_pictures_wait_for_the_link_and_come_through_a_relay(swarm):
    swarm.split("a", ["b", "station"])
    for score in (0.4, 0.45, 0.9):
        swarm.members["a"].recorder.add_thumbnail(1, picture(score))
        show(swarm, "a", 1, by_gps(1, 0, score))
    swarm.run(100)
    swarm.split("a", ["station"])
    swarm.run(10)
    assert [target.pictures for target in review(swarm)] == [(picture(0.9), picture(0.4))]


def fill(swarm, name, count, score=0.3, north=0):
    boxes = [by_gps(n, 30 * (n % 50), score, north + 30 * (n // 50)) for n in range(count)]
    for start in range(0, count, 100):
        show(swarm, name, 0.8, *boxes[start : start + 100])
        swarm.run(10)


def test_a_long_run_drops_nobody_and_a_newcomer_gets_it_all():
    swarm = SimulatedSwarm("a")
    fill(swarm, "a", 2100)
    show(swarm, "a", 2, by_gps(9999, -100, 0.98))
    swarm.start("station")
    swarm.run(4)
    candidates = review(swarm)
    assert (len(candidates), candidates[0].score) == (2101, 0.98)
    streams = swarm.members["station"].store.streams.values()
    assert max(len(stream.rows) for stream in streams) <= 2000  # all that a released member takes


def test_on_a_full_map_the_weakest_make_room_and_no_decision_is_refused():
    swarm = SimulatedSwarm(["a", "station"], max_records=100)
    station = swarm.members["station"]
    show(swarm, "a", 1, by_gps(1, -100, 0.1))
    confirmed = decide(swarm, "confirmed")
    fill(swarm, "a", 50, 0.2)
    fill(swarm, "a", 100, 0.9, north=1000)
    show(swarm, "a", 1, by_gps(2, -200, 0.15))
    scores = [target.score for target in review(swarm)]
    assert (scores[0], scores[-1], 0.2 in scores) == (confirmed.score, 0.15, False)
    assert station.count_made_room() >= 152 - len(scores)
    for target in station.candidates():
        station.decide(target, "confirmed")
    fill(swarm, "a", 100, 0.95, north=2000)
    assert sum(target.status == "confirmed" for target in review(swarm)) == len(scores)


def test_a_decision_from_each_of_600_commands_reaches_a_newcomer():
    swarm = SimulatedSwarm("a")
    fill(swarm, "a", 600)
    store = swarm.members["a"].store
    for target in swarm.members["a"].candidates():
        swarm.start("a", store).decide(target, "dismissed")
    swarm.start("a", store)
    swarm.start("station")
    assert [target.status for target in review(swarm)] == ["dismissed"] * 600


def test_the_work_for_a_new_person_doesnt_grow_with_the_map(monkeypatch):
    swarm, pairs = SimulatedSwarm(["a", "station"]), []
    fill(swarm, "a", 600)
    before = {target.id: target for target in review(swarm)}
    monkeypatch.setattr(grouping, "may_join", lambda *pair: pairs.append(pair))
    show(swarm, "a", 1, by_gps(9999, 15, 0.98), unplaced(5))
    renewed = [target for target in review(swarm) if target is not before.get(target.id)]
    assert (len(renewed), len(pairs)) == (2, 2)


def test_a_target_is_found_by_any_of_its_ids(swarm):
    for name in "ab":
        show(swarm, name, 1, by_gps(1, 0, 0.9))
    [target], station = review(swarm), swarm.members["station"]
    assert station.find(f" {target.aliases[0].upper()}") == target
    for unknown in ("x", "-", "00000000-1", "-²"):
        with pytest.raises(UserError, match="has no target"):
            station.find(unknown)
