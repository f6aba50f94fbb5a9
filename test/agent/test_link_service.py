from contextlib import closing

from agent.test_agents import Swarm
from edge_perception.mapping.link_quality import cells
from support.swarm import HOME


def test_readings_reach_the_station_belong_to_their_mission_and_survive_a_restart(spotter):
    def readings(member):
        return member.link_quality.links.map.readings

    with closing(Swarm(spotter)) as swarm:
        station, drone, end = swarm.station, swarm.drone, swarm.loop.time() + 2
        assert swarm.until(lambda: swarm.loop.time() > end and drone.own_search.position)
        swarm.has_pose = False  # which ends the reading
        assert swarm.until(lambda: station.link_quality.latencies)
        assert drone.own_search.position is None
        [(cell, [reading, *_])] = readings(station).items()
        assert (cell, reading.round_trip_ms > 0) == (cells.cell_at(HOME, 20), True)
        first = station.map.synchronizer.store.mission
        station.map.synchronizer.start_mission("second")
        assert readings(station) == {}
        station.map.synchronizer.resume_mission(first)
    with closing(Swarm(spotter)) as restarted:
        assert readings(restarted.station)[cell][0][1:] == reading[1:]
