"""Only an operator changes the mission."""

import pytest

from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from support.swarm import agrees, east_of, show, sighting

LIVE, SPARES = Mission("0003-00000001", "ridge"), Mission("0007-00000001", "last month")


def missions(swarm):
    swarm.run(4)
    return {member.store.mission for member in swarm.members.values()}


def flying(*names, mission=LIVE):
    swarm = SimulatedSwarm([], loss=0.2)
    for name in names:
        swarm.start(name, MissionStore(mission))
    show(swarm, "a", 5, sighting(1, 0))
    return swarm


@pytest.mark.parametrize("live", [LIVE, Mission()])
@pytest.mark.parametrize("names", ["ab", ["a", "station"]])
def test_spare_drones_join_the_live_mission(live, names):
    swarm = flying(*names, mission=live)
    for spare in ("spare1", "spare2"):
        swarm.start(spare, MissionStore(SPARES))
    assert missions(swarm) == {live}
    assert (len(swarm.map_of("spare1")), agrees(swarm)) == (1, True)


def test_a_spare_that_is_switched_on_first_joins_too_and_brings_only_todays_finds():
    old = flying("a", mission=SPARES).members["a"].store
    swarm = SimulatedSwarm([])
    swarm.start("spare", old)
    show(swarm, "spare", 2, sighting(1, 50))
    swarm.run(600)
    swarm.start("a", MissionStore(LIVE))
    swarm.run(20)
    swarm.start("station", MissionStore(LIVE))
    assert missions(swarm) == {LIVE}
    assert [round(east_of(target)) for target in swarm.map_of("station")] == [50]


def test_an_operator_goes_back_and_all_that_was_found_is_there_again():
    swarm = flying("a", "b", "station")
    [found], station = swarm.map_of("b"), swarm.members["station"]
    station.decide(found, "confirmed")
    swarm.run(2)
    station.start_mission("by mistake")
    [mistake] = missions(swarm)
    assert (mistake.number, swarm.map_of("a")) == (4, [])
    swarm.start("operator")
    assert missions(swarm) == {mistake}
    swarm.members["operator"].resume_mission(LIVE)
    assert missions(swarm) == {LIVE}
    show(swarm, "a", 2, sighting(2, 50))
    swarm.run(3)
    assert [target.status for target in swarm.map_of("operator")] == ["confirmed", "found"]
    swarm.start("late", MissionStore(mistake))
    assert missions(swarm) == {LIVE}
    swarm.members["late"].start_mission("")
    assert [mission.number for mission in missions(swarm)] == [5]


def test_a_drone_that_missed_the_order_brings_along_what_it_found_since():
    swarm = flying("a", "b", "station")
    swarm.split("ab", ["station"])
    swarm.run(2)
    swarm.members["station"].start_mission("valley")
    show(swarm, "a", 2, sighting(2, 50))
    swarm.run(60)
    swarm.split()
    assert [mission.name for mission in missions(swarm)] == ["valley"]
    assert [round(east_of(target)) for target in swarm.map_of("station")] == [50]


def test_of_orders_given_apart_the_later_wins():
    swarm = flying("a", "b")
    swarm.split("a", "b")
    for name in "aaab":
        swarm.members[name].start_mission(name)
        swarm.run(10)
    swarm.split()
    assert [mission.name for mission in missions(swarm)] == ["b"]
