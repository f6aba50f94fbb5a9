"""Damaged packets and messages are dropped, and never end a member."""

from contextlib import closing

from msgspec.structs import replace

from agent.test_agents import Swarm
from edge_perception.mesh import keys, protocol
from edge_perception.mesh.authentication import HANDSHAKE
from edge_perception.mesh.fragments import LinkSample, Reassembler, split_into_fragments
from edge_perception.mesh.keys import SIGNATURE_BYTES, Fleet, Identity
from edge_perception.mesh.protocol import BadMessageError
from edge_perception.tools.missions.scenario import rectangle
from release.pins import recorded
from support.fuzzing import mutated_bytes, mutated_payload, only_raises, rounds
from support.radio import Radio
from support.searches import MODEL


def test_packets_and_signed_handshakes(tmp_path):
    radio, files = Radio(tmp_path), Fleet.create(tmp_path / "fleet").add("abc")
    a, b, hostile = map(radio.start, files)
    radio.run(3)
    b.say(bytes(3000))
    packets, sign = radio.packets.copy(), Identity.read(files[2]).sign
    sent = [
        m.data for m in map(Reassembler().add, packets) if m and m.sender == hostile.transport.id
    ]
    handshake = [data for data in sent if data.startswith(HANDSHAKE)][-1][1 + SIGNATURE_BYTES :]
    radio.stop(hostile)
    for number, rng in rounds(500):
        body = mutated_payload(handshake, rng)
        signed = HANDSHAKE + sign(keys.HANDSHAKE + body) + body
        with only_raises((), number):
            a.on_packet(mutated_bytes(rng.choice(packets), rng))
            for data in filter(None, (signed, mutated_bytes(rng.choice(sent), rng))):
                for packet in split_into_fragments(
                    hostile.transport.id, rng.getrandbits(32), data, 0
                ):
                    a.on_packet(packet)
            radio.run(0.01)
    b.say(b"still here", to=a)
    radio.run(0.1)
    assert a.pictures == [bytes(3000), b"still here"]


def record_traffic(swarm):
    """Returns messages by their kind: the release's, and those of a search by today's members."""
    sent = {
        name: [case["head"].encode() + b"\n" + bytes.fromhex(case["payload"])]
        for name, case in recorded("messages").items()
    }

    def encode(message, _):
        sent.setdefault(type(message), []).append(data := protocol.encode(message))
        return data

    def has_searched():
        look = {"stamps_s": (swarm.loop.time(),), "regions": (0, 0, 320, 240)}
        swarm.drone.on_looks(replace(MODEL, width=320, height=240, **look))
        return sent.keys() >= {
            protocol.CoverageBlocks,
            protocol.SearchAreaUpdate,
            protocol.MapUpdate,
        }

    for member in (swarm.drone, swarm.station):
        member.transport.filter.encode = encode
    swarm.station.search.search.give_area(rectangle(100, 100))
    assert swarm.until(has_searched)
    return [messages.copy() for messages in sent.values()]


def test_messages_that_reach_a_drone_and_a_station(spotter):
    with closing(Swarm(spotter)) as swarm:
        traffic, members = record_traffic(swarm), (swarm.drone, swarm.station)
        mission = swarm.station.map.synchronizer.store.mission
        for number, rng in rounds(1500):
            head, _, payload = rng.choice(rng.choice(traffic)).partition(b"\n")
            if payload and rng.random() < 0.6:
                payload = mutated_payload(payload, rng)
            else:
                head = mutated_payload(head, rng)
            for receiver, sender in (members, members[::-1]):
                with only_raises(BadMessageError, number):
                    message = protocol.decode(head + b"\n" + payload)
                    if hasattr(message, "mission"):  # another mission's would just be ignored
                        message = replace(message, mission=mission.id)
                    if message:
                        receiver.on_message(sender.transport.id, message, LinkSample())
            if number % 300 == 299:  # what was accepted mustn't break the timers either
                with only_raises((), number):
                    end = swarm.loop.time() + 0.3
                    swarm.until(lambda end=end: swarm.loop.time() > end)
                    swarm.drone.health(), swarm.station.health()
        assert swarm.until(lambda: swarm.station.map.targets)
