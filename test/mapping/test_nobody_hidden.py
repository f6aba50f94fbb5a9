"""Seeded trials of the rule that no merge, dismissal, limit, restart or damage hides a person."""

import math
import random
from typing import NamedTuple

import pymap3d
import pytest

from edge_perception.mapping.fusion import fuse_candidates, in_order_found
from edge_perception.mapping.mission_log import MissionLog, read_log
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from support.swarm import GPS, HOME, agrees, by_gps, show, sighting, unplaced, without_clock

GATE_M = 2.45 * math.hypot(GPS, GPS) + 2  # with the slack of a link
LIMIT = 30


class Seen(NamedTuple):
    east: float
    north: float
    score: float


def is_near(target, seen):
    east, north, _ = pymap3d.geodetic2enu(target.latitude, target.longitude, 0, *HOME, 0)
    return math.hypot(east - seen.east, north - seen.north) <= GATE_M


def restart_from_damaged_log(swarm, name, folder, rng):
    member, now = swarm.members[name], swarm.clocks[name]()
    member.recorder.write(now, is_last=True)
    (log := MissionLog(folder, member.store)).save(now, wait=True)
    lines = log.path.read_bytes().split(b"\n")
    n = rng.randrange(len(lines))
    lines[n] = lines[n][: rng.randint(0, len(lines[n]))] + rng.choice([b"", b"\0" * 9, b"\xff"])
    log.path.write_bytes(b"\n".join(lines))
    swarm.start(name, store := read_log(log.path, now, lambda _: None))
    shift = swarm.clocks[name]() - now  # a restarted member has another clock
    store.records = {key: (record, at + shift) for key, (record, at) in store.records.items()}


@pytest.mark.parametrize("seed", range(12))
def test_everyone_who_was_seen_is_up_for_review_at_their_place(seed, tmp_path):
    """People have scores from 0.8. The operator dismisses weak targets, often beside a person."""
    rng, people, without_position = random.Random(seed), [], 0
    swarm = SimulatedSwarm(["a", "b", "c", "station"], seed, 0.2, 0.1, 0.2, max_records=LIMIT)
    for step in range(30):
        drone, east, north = rng.choice("abc"), rng.uniform(0, 40), rng.uniform(0, 20)
        event = rng.choice(
            ["person", "box", "box", "flood", "dismiss", "split", "restart", "other"]
        )
        seconds = rng.choice([0.15, 0.4, 2])
        if event == "person":
            people.append(person := Seen(east, north, rng.randint(80, 99) / 100))
            show(swarm, drone, seconds, by_gps(step, east, person.score, north))
        elif event == "box":
            show(swarm, drone, seconds, by_gps(step, east, rng.uniform(0.2, 0.35), north))
        elif event == "flood":
            show(
                swarm, drone, 0.3, *(by_gps(99 + n, 99 * step, 0.25, 99 + 30 * n) for n in range(9))
            )
        elif event == "dismiss":
            for target in (t for t in swarm.members["station"].candidates() if t.score < 0.5):
                if rng.random() < 0.3:
                    swarm.members["station"].decide(target, "dismissed")
        elif event == "split":
            swarm.split(*rng.choice([(), ([drone], set(swarm.members) - {drone})]))
        elif event == "restart":
            restart_from_damaged_log(
                swarm, rng.choice([drone, "station"]), tmp_path / f"{step}", rng
            )
        elif rng.random() < 0.5:
            show(swarm, drone, seconds, unplaced(step, 0.9))
            without_position += 1
        elif "spare" not in swarm.members and step > 5:
            swarm.start("spare", MissionStore(Mission("0007-00000001")))
        swarm.run(rng.choice([0.5, 3]))
    swarm.split()
    swarm.run(10)
    for member in swarm.members.values():
        waiting = [target for target in member.candidates() if target.status == "found"]
        assert sum(not target.has_position for target in waiting) == without_position
        for person in people:
            assert any(t.score >= person.score and is_near(t, person) for t in waiting), person


@pytest.mark.parametrize("seed", range(6))
def test_fusing_step_by_step_gives_what_fusing_afresh_does(seed):
    """In a crowd of walkers, standers and glimpses, with decisions that may be undone."""
    rng, swarm = random.Random(seed), SimulatedSwarm("abc", seed, loss=0.2, delay_s=0.2)
    for step in range(40):
        began, error = swarm.world.now, rng.choice([0.4, GPS, 6])
        paths = [
            (9 * step + n, rng.uniform(0, 30), rng.uniform(0, 9), rng.choice([0, 3]), rng.random())
            for n in range(rng.randrange(4))
        ]
        swarm.cameras[rng.choice("abc")] = lambda now, t=began, e=error, paths=paths: [
            sighting(track, east + speed * (now - t), north, e, score=score)
            for track, east, north, speed, score in paths
        ]
        swarm.run(rng.choice([0.2, 0.6]))
        member = swarm.members[rng.choice("abc")]
        assert in_order_found(member.map.all()) == fuse_candidates(member.store)
        if member.store.records and rng.random() < 0.2:
            decision = rng.choice(["confirmed", "dismissed", "unsure"])
            member.decide(rng.choice(member.candidates()), decision)
        elif (decided := [t for t in member.candidates() if t.decision]) and rng.random() < 0.1:
            member.map.undo_decision(rng.choice(decided).id, 0)
    swarm.cameras.clear()
    for _ in range(3):  # members write a little more when they have fused
        swarm.run(4)
        settled = agrees(swarm)
    assert settled
    assert without_clock(in_order_found(member.map.all())) == without_clock(
        fuse_candidates(member.store)
    )
