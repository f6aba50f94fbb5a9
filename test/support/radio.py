"""Real transports on a simulated clock, with a radio in memory that records every packet."""

import os
from types import SimpleNamespace
from unittest import mock

from edge_perception.mesh.key_files import write_fields
from edge_perception.mesh.keys import Fleet, Identity
from edge_perception.mesh.protocol import Hello, Thumbnail
from edge_perception.mesh.transport import MeshTransport
from edge_perception.tools.simulation.world import World


def unencrypted_fleet(folder):
    """A fleet with keys of version 1."""
    write_fields(folder / "fleet.key", "fleet", secret=os.urandom(32))
    return Fleet(folder)


class Radio:
    """Carries packets to the members in range, and loses a share of them."""

    def __init__(self, folder, loss=0.0, seed=0):
        self.world, self.folder, self.loss = World(seed), folder, loss
        self.members, self.packets = [], []
        self.run = self.world.run

    def start(self, key_file, place=0):
        self.members.append(member := RadioMember(self, key_file, place))
        return member

    def stop(self, member):
        self.members.remove(member)

    def transmit(self, sender, recipient, packet):
        self.packets.append(packet)
        for member in self.members:
            is_for_it = recipient in (0, member.transport.id)
            if (
                is_for_it
                and member.place == sender.place
                and self.world.random.random() >= self.loss
            ):
                self.world.after(0.002, lambda member=member: member.on_packet(packet))


class RadioMember:
    """One run of a member. Those with the same `place` are in range of each other."""

    domain_id = 0

    def __init__(self, radio, key_file, place):
        self._radio, self.place, self.received = radio, place, []
        identity, world = key_file and Identity.read(key_file), radio.world
        name = identity.name if identity else "keyless"
        loop = SimpleNamespace(
            time=world.clock,
            call_at=lambda due, *call: self._call(due - world.now, *call),
            call_soon=lambda *call: self._call(world.random.random(), *call),
            call_soon_threadsafe=lambda *call: self._call(0, *call),
        )
        with mock.patch.dict(os.environ, XDG_DATA_HOME=str(radio.folder / f"disk of {name}")):
            self.transport = MeshTransport(
                Hello(name, False), identity, loop, self._open, self._take
            )

    def say(self, picture, to=None):
        self.transport.send(to.transport.id if to else 0, Thumbnail("", 0, 0, picture), 0)

    @property
    def pictures(self):
        return [message.payload for message in self.received if isinstance(message, Thumbnail)]

    @property
    def dropped(self):
        return self.transport.filter.dropped

    def send(self, member, packet):
        self._radio.transmit(self, member, packet)
        return True

    def connect(self, member):
        pass

    disconnect = connect

    def _call(self, delay, function, *arguments):
        self._radio.world.after(delay, lambda: self in self._radio.members and function(*arguments))

    def _open(self, member, on_packet):
        self.on_packet = on_packet
        return self

    def _take(self, member, message, link_sample):
        self.received.append(message)
