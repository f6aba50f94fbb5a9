import json
import random
import zlib

import pytest

from edge_perception.mapping.store import EVIDENCE, Delta
from edge_perception.mesh.protocol import BadMessageError, EvidenceUpdate, MapUpdate, MemberStatus
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from support.swarm import agrees, east_of, show, sighting

JPEG = b"\xff\xd8 a thumbnail"


def between(start, end, *sightings):
    return lambda now: [
        item(now) if callable(item) else item for item in sightings if start <= now < end
    ]


def test_one_person_seen_twice_is_one_target_and_stays_when_nobody_looks():
    swarm = SimulatedSwarm("abc")
    swarm.members["a"].recorder.add_thumbnail(7, JPEG)
    swarm.cameras = {
        "a": between(0, 3, sighting(7, 0, error=2)),
        "b": between(1, 4, sighting(1, 3, error=2)),
    }
    swarm.run(2.9)
    [target] = swarm.map_of("c")
    assert target.in_view(swarm.clocks["c"]())
    swarm.run(60)
    [later] = swarm.map_of("c")
    assert (later.id, later.seen_by, len(later.aliases)) == (target.id, ("a", "b"), 1)
    assert (later.thumbnail, later.live) == (JPEG, False)
    assert swarm.clocks["c"]() - later.seen_at == pytest.approx(59, abs=0.3)


def test_two_people_side_by_side_stay_two_however_poor_the_gps():
    swarm = SimulatedSwarm("abc")
    for name, bias in zip("abc", (0, 2, -3), strict=True):
        swarm.cameras[name] = between(
            0, 4, sighting(1, bias, error=3), sighting(2, bias + 0.6, error=3)
        )
    for _ in range(2):
        swarm.run(3.5)
        assert [target.seen_by for target in swarm.map_of("a")] == [("a", "b", "c")] * 2


def test_a_walker_leaves_no_trail_across_broken_tracks_and_views():
    swarm = SimulatedSwarm("ab", loss=0.2)

    def walker(now):
        return sighting(int(now / 3), 1.4 * now)

    swarm.cameras["a"] = lambda now: [walker(now)] if now < 12 and now % 3 < 2 else []
    swarm.cameras["b"] = between(9, 20, walker)
    swarm.run(25)
    [target] = swarm.map_of("a")
    assert east_of(target) == pytest.approx(28, abs=0.5)


def test_someone_who_walks_past_is_not_merged_with_a_casualty():
    swarm = SimulatedSwarm("ab")
    swarm.cameras = {
        "a": between(0, 2, sighting(1, 10)),
        "b": between(3, 15, lambda now: sighting(1, 1.4 * now)),
    }
    swarm.run(4)
    for _ in range(26):
        swarm.run(0.5)
        assert len(swarm.map_of("b")) == 2


def test_the_date_line_is_no_border():
    swarm = SimulatedSwarm("ab")
    for name, east in (("a", -0.3), ("b", 0.3)):
        swarm.cameras[name] = between(0, 2, sighting(1, east, home=(-16.8, 180)))
    swarm.run(4)
    assert len(swarm.map_of("a")) == 1


def test_what_was_found_apart_merges_through_a_relay_after_those_drones_are_gone():
    swarm = SimulatedSwarm("abxy")
    swarm.split("ax", "by")
    swarm.cameras = {name: between(0, 9, sighting(1, 0)) for name in "ab"}
    swarm.run(3)
    ids = {swarm.map_of(name)[0].id for name in "xy"}
    del swarm.members["a"], swarm.members["b"]
    swarm.cut = {("x", "y"), ("y", "x")}
    swarm.start("relay")
    swarm.run(3)
    [target] = swarm.map_of("x")
    assert {target.id, *target.aliases} == ids
    assert agrees(swarm)


def test_the_latest_decision_and_the_latest_mission_win():
    swarm = SimulatedSwarm("abo")
    swarm.cameras["a"] = between(0, 99, sighting(1, 0))
    swarm.run(2)
    operator = swarm.members["o"]
    for status in ("dismissed", "confirmed"):
        operator.decide(*operator.candidates(), status)
        swarm.run(1)
        assert [target.status for target in swarm.map_of("b")] == [status]
    [old] = swarm.map_of("b")
    swarm.split("b", "ao")
    operator.start_mission("north ridge")
    swarm.run(3)
    swarm.split()
    swarm.run(2)
    [new] = swarm.map_of("b")
    assert (swarm.members["b"].store.mission.name, new.status) == ("north ridge", "found")
    assert new.id != old.id


@pytest.mark.parametrize("seed", range(8))
def test_whatever_happens_to_messages_and_members_all_end_with_one_map(seed):
    rng = random.Random(seed)
    swarm = SimulatedSwarm("abc", seed, loss=0.3, repeats=0.2, delay_s=0.3)
    for _ in range(8):
        now, names = swarm.world.now, list(swarm.members)
        name, east, speed = rng.choice(names), rng.uniform(0, 12), rng.choice([0, 1])
        walker = lambda t, e=east - speed * now, s=speed: sighting(round(e), e + s * t)  # noqa: E731
        swarm.cameras[name] = between(now, now + 3, walker, sighting(99, east + 2))
        swarm.members[name].recorder.add_thumbnail(99, JPEG + bytes([seed]))
        swarm.run(2)
        rng.shuffle(names)
        event = rng.choice(["split", "heal", "restart", "wipe", "join", "decide"])
        if event in ("split", "heal"):
            swarm.split(*([names[:1], names[1:]] if event == "split" else []))
        elif event == "decide":
            for target in swarm.members[name].candidates()[:1]:
                swarm.members[name].decide(target, rng.choice(["confirmed", "dismissed"]))
        else:
            kept = swarm.members[name].store if event == "restart" else None
            swarm.start(f"late{now}" if event == "join" else name, kept)
    swarm.split()
    swarm.run(25)
    assert swarm.map_of("a")
    assert agrees(swarm)


def test_a_peers_decision_with_an_unknown_status_is_refused():
    store = SimulatedSwarm("a").members["a"].store
    with pytest.raises(BadMessageError):
        store.merge(Delta(1, "b", 0, 1, [[0, 1, 1, 1, [1, 1], "unconfirmed"]]), 0)
    assert store.merge(Delta(1, "b", 0, 1, [[0, 1, 1, 1, [1, 1], "confirmed"]]), 0)


@pytest.mark.parametrize("seed", range(3))
def test_malformed_updates_are_refused_and_leave_the_map_intact(seed):
    rng, swarm = random.Random(seed), SimulatedSwarm("ab")
    swarm.members["a"].recorder.add_thumbnail(1, JPEG)
    show(swarm, "a", 2, sighting(1, 0))
    show(swarm, "a", 0.2, sighting(2, 50))
    swarm.run(1)
    a, b = swarm.members.values()
    a.decide(a.candidates()[0], "confirmed")
    a.map.add_opinion((a.member, 1), 0.5, 0)
    deltas = [next(a.store.deltas(stream, 0, 0, 9)) for stream in a.store.streams]
    good = [(delta.stream, row) for delta in deltas for row in json.loads(json.dumps(delta.rows))]
    refused = 0
    odd = [None, -1, 1.5, "x", [], [1], [[1, "2"]], {"a": 1}, 1 << 70, [1 << 40, 0], True, 0]
    for origin in range(1, 200):
        stream, row = rng.choice(good)
        kind, row = EvidenceUpdate if stream & EVIDENCE else MapUpdate, list(row)
        row[rng.randrange(len(row))] = rng.choice(odd)
        payload = zlib.compress(json.dumps([[row], None]).encode())
        try:
            b.on_message(origin, kind(b.store.mission.id, origin, "odd", 0, 99, 0, payload))
        except BadMessageError:
            refused += 1
    assert refused > 120
    assert any("a" in target.seen_by for target in swarm.map_of("b"))
    with pytest.raises(BadMessageError, match="is not a mission's id"):
        b.on_message(5, MemberStatus("../../etc/passwd"))


def test_a_drone_that_skips_redundant_messages_still_gets_the_whole_map():
    swarm = SimulatedSwarm("abc", loss=0.2)
    drone, skipped = swarm.members["c"], []
    handle, drone.wants_boxes = drone.on_message, lambda: False

    def on_message(member, message):
        skipped.append(drone.is_redundant(member, message))
        if not skipped[-1]:
            handle(member, message)

    drone.on_message = on_message
    for name, east in (("a", 0), ("b", 100)):
        swarm.cameras[name] = between(0, 20, lambda now, east=east: sighting(1, east + now))
    swarm.run(19)
    assert [target.in_view(swarm.clocks["c"]()) for target in swarm.map_of("c")] == [True, True]
    swarm.run(5)
    assert agrees(swarm)
    assert 0.25 < sum(skipped) / len(skipped) < 0.6
