"""The link map, with a drone that flies east from its station at 8 m/s."""

import time

import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.mapping.link_quality import cells, link_map
from edge_perception.mapping.link_quality.link_map import LinkMap, Reading
from edge_perception.mapping.link_quality.mission_links import TICK_S, MissionLinks
from edge_perception.mapping.link_quality.storage import encode_links, read_links
from edge_perception.mapping.link_quality.trends import LatencyTrends
from edge_perception.mapping.plane import Plane
from edge_perception.mesh import protocol
from edge_perception.tools.simulation.world import World
from support.swarm import HOME

PLANE = Plane(HOME)


def cell(east, height=25):
    return cells.cell_at(PLANE.to_degrees(east, 0), height)


class Flight:
    def __init__(self):
        self.world, self.members, self.sizes = World(0), {}, []
        self.east, self.speed, self.height, self.has_pose = 0.0, 8, 25, True
        self.is_blocked, self.peers, self.peers_heard_at = False, 1, []
        self.drone, self.station = self.start(1), self.start(2)
        self.world.every(TICK_S, self._tick_drone)
        self.world.every(TICK_S, self._tick_stations)

    def start(self, member, mission="one"):
        def broadcast(message, loss):
            self.sizes.append(len(data := protocol.encode(message)))
            for other, links in self.members.items():
                if other != member and not self.is_blocked:
                    links.on_message(member, protocol.decode(data), 0.02)

        self.members[member] = MissionLinks(mission, self.world.clock, broadcast, member)
        return self.members[member]

    def fly(self, seconds, is_blocked=False):
        self.is_blocked = is_blocked
        self.world.run(seconds)

    def cross_shadow(self):
        """It lies from 160 to 400 m further on."""
        self.fly(20), self.fly(30, is_blocked=True), self.fly(30)

    def _tick_drone(self):
        self.east += self.speed * TICK_S
        self.drone.tick_drone(
            (PLANE.to_degrees(self.east, 0), self.height) if self.has_pose else None
        )

    def _tick_stations(self):
        if not self.is_blocked:
            self.peers_heard_at = [self.world.now] * self.peers
        for links in self.members.values():
            if links is not self.drone:
                links.tick_station(self.peers_heard_at)


@pytest.fixture
def flight():
    return Flight()


def test_a_shadow_reaches_the_station_and_a_later_one_in_single_packets(flight):
    flight.cross_shadow()
    poor = flight.station.map.poor
    assert all(poor[cell(east)].is_shadow for east in range(200, 361, 20))
    assert poor.keys() <= {cell(east) for east in range(160, 401, 5)}
    late, stranger = flight.start(3), flight.start(4, "two")
    flight.fly(60)
    assert (late.map.poor.keys(), stranger.map.readings) == (poor.keys(), {})
    flight.fly(600)
    assert 900 < max(flight.sizes) <= 950


def test_a_fast_drone_maps_a_shadow_in_one_pass(flight):
    flight.speed = 25
    flight.cross_shadow()
    assert all(flight.station.map.poor[cell(east)].is_shadow for east in range(560, 1200, 20))


@pytest.mark.parametrize("then", ["stays off", "restarts", "wakes from sleep"])
def test_a_station_that_is_off_casts_no_shadow(flight, then):
    flight.fly(20)
    station = flight.members.pop(2)
    flight.fly(60)
    if then == "restarts":
        flight.start(3)
    elif then == "wakes from sleep":
        flight.members[2] = station
    flight.fly(30)
    assert (cell(40) in flight.drone.map.readings, flight.drone.map.poor) == (True, {})


def test_a_station_that_loses_all_of_three_drones_at_once_blames_its_own_radio(flight):
    flight.peers = 3
    flight.cross_shadow()
    assert (cell(480) in flight.station.map.readings, flight.station.map.poor) == (True, {})


def test_a_second_station_stands_in_for_the_first(flight):
    flight.start(3)
    flight.fly(20)
    del flight.members[2]
    flight.fly(60)
    assert flight.drone.map.poor == {}
    flight.cross_shadow()
    assert flight.members[3].map.poor[cell(640 + 280)].is_shadow


@pytest.mark.parametrize("state", [{"has_pose": False}, {"height": 1}, {"height": float("nan")}])
def test_nothing_is_recorded_without_a_position_or_on_the_ground(flight, state):
    vars(flight).update(state)
    flight.cross_shadow()
    assert flight.drone.map.readings == {}


def test_a_shadow_ends_at_its_height_with_a_later_pass_or_after_an_hour(flight):
    flight.cross_shadow()
    flight.speed, flight.east, flight.height = 0, 280, 60
    flight.fly(400)
    assert cell(280, 60) in flight.station.map.readings.keys() - flight.station.map.poor.keys()
    assert cell(280) in flight.station.map.poor
    flight.height = 25  # the station has been moved meanwhile
    flight.fly(20)
    assert cell(280) not in flight.station.map.poor
    assert cell(220) in flight.station.map.poor_at(3600)
    assert flight.station.map.poor_at(3700) == {}


def test_a_full_map_forgets_the_oldest_cell(monkeypatch):
    monkeypatch.setattr(link_map, "MAX_CELLS", 3)
    links = LinkMap()
    for n in range(50):
        links.add(Reading(n, cell(50 * (n // 10)), n, 0, 10, 0))
    assert [*links.readings] == [*links.poor] == [cell(100), cell(150), cell(200)]
    assert [each.id for each in links.readings[cell(200)]] == [49, 48, 47, 46]


@pytest.mark.parametrize("place", [HOME, (-33.9, 179.99999), (0, -180), (88.9, 3)])
def test_a_cell_holds_its_place_and_has_sides_of_40_m(place):
    key = cells.cell_at(place, 500)
    assert cells.is_valid(key)
    low, high = cells.corners_of_cell(key)
    assert low[0] <= place[0] <= high[0]
    assert low[1] <= place[1] <= high[1]
    assert Plane(low).to_metres(*high) == pytest.approx((40, 40), abs=0.5)


@pytest.mark.parametrize(
    ("round_trip_ms", "rises"),
    [
        (lambda s: 20 + 3 * max(0, s - 510), True),
        (lambda s: 20 + s / 3, True),
        (lambda s: 400, False),
        (lambda s: 20 if s < 550 else 400, False),  # one step
        (lambda s: 2 + s / 30, False),  # too little to matter
        (lambda s: 20 + s / 3 if s < 580 else 20, False),  # it has recovered
        (lambda s: 900 if s == 600 else 20, False),
    ],
)
def test_latency_that_keeps_rising(round_trip_ms, rises):
    trends, noise = LatencyTrends(), np.random.default_rng(0)
    for s in range(0, 601, 10):
        trends.add(cells.block_of(cell(0)), s, round(round_trip_ms(s) * noise.uniform(0.9, 1.1)))
    [place] = trends.places(610)
    assert (place.rose_from_ms is not None) == rises
    assert tuple(map(float, place.name.split(","))) == pytest.approx(HOME, abs=0.0015)
    assert trends.places(730) == []


def test_stored_readings_keep_their_age_and_outlive_damage(tmp_path):
    def read(unix_offset, damage=b""):
        readings = [Reading(100, cell(0), 1, 0, 10, 0), Reading(110, cell(50), 2, 9, 10, 30)]
        (path := tmp_path / "links").write_bytes(encode_links(readings, unix_offset) + damage)
        read_links(path, links := LinkMap(), 0, warnings.append)
        return links

    warnings = []
    links = read(time.time() - 700, b"[1,2\n[1,-5,0,0,1,0]\n")
    assert links.poor_at(0)[cell(0)] == pytest.approx((0, -600), abs=10)
    assert (len(links.readings), "skipped 2 damaged lines" in warnings[0]) == (2, True)
    after_clock_reset = read(time.time() + 86400)
    assert (len(after_clock_reset.poor), after_clock_reset.poor_at(0)) == (1, {})
    with pytest.raises(UserError, match="has version 2"):
        read(0, b'{"format":"edge_perception links","version":2}')


def test_a_file_of_version_1_opens(tmp_path):
    text = '{"format":"edge_perception links","version":1}\n[1700000000,6293874102339,7,1,10,35]\n'
    (path := tmp_path / "links").write_text(text)
    read_links(path, links := LinkMap(), 0, pytest.fail)
    [(key, reception)] = links.poor.items()
    assert reception.heard_share == 0.1
    assert cells.middle_of(cells.corners_of_cell(key)) == pytest.approx((44.95, -110.64), abs=3e-4)
