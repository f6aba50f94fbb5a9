"""The release's own map code, as members of a simulated swarm of today's."""

import importlib
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mesh import protocol
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from release.pins import unpack_release
from support.swarm import by_gps, picture, show, unplaced

LIVE, SPARES = Mission("0003-00000001", "ridge"), Mission("0007-00000001", "last month")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = unpack_release(tmp_path_factory.mktemp("release"))
    names = "swarm.exchange", "swarm.atlas", "swarm.fusion", "swarm.ground", "wire.mesh"
    with mock.patch.dict(sys.modules), mock.patch.object(sys, "path", [str(folder), *sys.path]):
        for name in [name for name in sys.modules if name.startswith("edge_perception")]:
            del sys.modules[name]
        modules = {n.split(".")[1]: importlib.import_module(f"edge_perception.{n}") for n in names}
    return SimpleNamespace(**modules)


class Released:
    """A released member. What it can't read raises, and so fails the test."""

    def __init__(self, old, swarm, name, mission=None, drone=True):
        world, self._old, self.sees = swarm.world, old, []
        member, atlas = (
            world.random.getrandbits(63),
            old.atlas.Atlas(old.atlas.Mission(*mission or ())),
        )

        def announce(message, loss):
            swarm.broadcast(name, member, protocol.decode(old.mesh.encode(message)), loss)

        self.exchange = old.exchange.Exchange(member, name, atlas, world.clock, announce, 0.6)
        self.exchange.status = old.mesh.Status("", drone=drone)
        swarm.members[name] = self
        world.every(0.25, self.exchange.tick)
        world.every(0.1, lambda: self.exchange.finder.see(self._spots(), world.now))

    def _spots(self):
        return [self._old.ground.Spot(*sighting[:7]) for sighting in self.sees]

    def on_message(self, member, message):
        if read := self._old.mesh.decode(protocol.encode(message)):
            self.exchange.hear(member, read)

    @property
    def store(self):
        return self.exchange.atlas

    def targets(self):
        return self._old.fusion.fused(self.store)


@pytest.fixture
def swarm():
    swarm = SimulatedSwarm([], loss=0.1)
    for name in ("a", "station"):
        swarm.start(name, MissionStore(LIVE))
    swarm.run(15)
    return swarm


def missions(swarm):
    swarm.run(4)
    return {name: member.store.mission.name for name, member in swarm.members.items()}


def test_targets_and_decisions_go_both_ways(old, swarm):
    veteran, station = Released(old, swarm, "veteran"), swarm.members["station"]
    swarm.run(2)
    veteran.sees = [by_gps(1, 0, 0.8)]
    swarm.members["a"].recorder.add_thumbnail(2, picture(0.9))
    show(swarm, "a", 2, by_gps(1, 2, 0.7), by_gps(2, 50, 0.9), unplaced(3, 0.1))
    veteran.sees = []
    swarm.run(3)
    shared, own, _ = sorted(station.candidates(), key=lambda target: -target.looks)
    assert {t.id: t.thumbnail for t in veteran.targets()} == {shared.id: b"", own.id: picture(0.9)}
    veteran.exchange.mark(shared.records[0].key, "dismissed")
    station.decide(own, "confirmed")
    swarm.run(3)
    for targets in (veteran.targets(), swarm.map_of("a")):
        assert {t.id: t.status for t in targets} == {shared.id: "dismissed", own.id: "confirmed"}
    swarm.run(30)
    show(swarm, "a", 2, by_gps(4, 4, 0.8))
    assert [t.near_dismissed for t in swarm.map_of("station") if t.status == "found"] == [shared.id]


def test_a_released_member_follows_unsure_and_undo_and_ignores_notes(old, swarm):
    veteran, station = Released(old, swarm, "veteran"), swarm.members["station"]
    show(swarm, "a", 2, by_gps(1, 0, 0.7))
    [target] = station.candidates()

    def status():
        swarm.run(3)
        return [each.status for each in veteran.targets()]

    station.decide(target, "dismissed")
    station.map.set_note(target, "a rock?", 0)
    unsure = station.decide(target, "unsure")
    assert status() == ["found"]
    station.map.undo(unsure, 0)
    assert status() == ["dismissed"]


def test_glimpses_reach_a_released_station_once_they_add_up(old, swarm):
    base = Released(old, swarm, "base", drone=False)
    for count in (0, 1):
        show(swarm, "a", 0.4, by_gps(count, 0, 0.8))
        swarm.run(15)
        swarm.map_of("a")
        swarm.run(3)
        assert len(base.targets()) == count


def test_a_released_station_gets_all_of_a_long_run(old):
    swarm = SimulatedSwarm("a")
    for row in range(21):
        show(swarm, "a", 0.8, *(by_gps(100 * row + n, 30 * n, 0.5, 30 * row) for n in range(100)))
        swarm.run(10)
    base = Released(old, swarm, "base", drone=False)
    swarm.run(5)
    assert (base.store.size, base.store.refused) == (2100, 0)


def test_new_missions_go_both_ways(old, swarm):
    Released(old, swarm, "veteran")
    operator = Released(old, swarm, "operator", drone=False)
    swarm.run(2)
    operator.exchange.start_mission("theirs")
    assert set(missions(swarm).values()) == {"theirs"}
    swarm.members["station"].start_mission("ours")
    assert set(missions(swarm).values()) == {"ours"}


def test_a_released_spare_changes_nothing_here_and_its_finds_still_arrive(old, swarm):
    veteran, station = Released(old, swarm, "veteran"), swarm.members["station"]
    swarm.run(2)
    Released(old, swarm, "spare", SPARES)
    assert missions(swarm)["station"] == missions(swarm)["a"] == "ridge"
    assert sorted(station.stranded_peers()) == ["spare", "veteran"]
    veteran.sees = [by_gps(1, 0, 0.8)]
    swarm.run(3)
    assert [target.seen_by for target in swarm.map_of("station")] == [("veteran",)]
    station.start_mission("together")
    assert set(missions(swarm).values()) == {"together"}


def test_a_spare_of_today_joins_a_released_swarm_without_changing_its_mission(old):
    swarm = SimulatedSwarm([])
    swarm.start("spare", MissionStore(SPARES))
    swarm.run(30)
    Released(old, swarm, "veteran", LIVE)
    assert set(missions(swarm).values()) == {"ridge"}
