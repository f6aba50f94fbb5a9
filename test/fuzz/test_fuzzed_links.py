"""Damaged link readings, from a peer or a file, are dropped, and what is kept can be shown."""

import time

import msgspec

from edge_perception.console.descriptions import describe_link, describe_rising
from edge_perception.errors import UserError
from edge_perception.mapping.link_quality.link_map import LinkMap
from edge_perception.mapping.link_quality.storage import encode_links, read_links
from edge_perception.mesh.protocol import BadMessageError, LinkReadings, StationBeacon
from search.test_link_quality import Flight
from support.fuzzing import mutated_bytes, mutated_text, only_raises, rounds


def show(links, now):
    places = links.trends.places(now)
    cells = [describe_link(each) for each in links.poor.items()]
    assert all(abs(latitude) <= 90 for cell in cells for latitude, _ in cell["corners"])
    return msgspec.json.encode([cells, describe_rising(places), [each.name for each in places]])


def test_link_messages():
    flight, sent = Flight(), []
    flight.start(3).on_message = lambda member, message, _: sent.append(message)
    flight.cross_shadow()
    payloads = [message.payload for message in sent if isinstance(message, LinkReadings)]
    for number, rng in rounds(500):
        beacon = StationBeacon("one", rng.choice([0, number, 2**63 - 1]))
        with only_raises(BadMessageError, number):
            flight.drone.on_message(rng.randrange(100), beacon)
            damaged = LinkReadings("one", mutated_bytes(rng.choice(payloads), rng))
            flight.drone.on_message(9, damaged)
        with only_raises((), number):  # it passes on nothing that the station would refuse
            flight.fly(0.5)
    assert b"corners" in show(flight.station.map, flight.world.now)


def test_link_files(tmp_path):
    (flight := Flight()).cross_shadow()
    readings = [each for known in flight.station.map.readings.values() for each in known]
    data, path = encode_links(readings, time.time() - 100), tmp_path / "links.jsonl"
    for number, rng in rounds(200):
        path.write_bytes(mutated_text(data, rng))
        flight.station.map = links = LinkMap()
        with only_raises(UserError, number):
            read_links(path, links, flight.world.now, lambda _: None)
            show(links, flight.world.now)
            flight.fly(30 if number % 10 == 0 else 0)
