"""Sends and receives a member's messages, over any link that carries packets."""

import itertools
import secrets
from asyncio import AbstractEventLoop
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

from edge_perception.errors import joined
from edge_perception.mesh.authentication import EVERYONE, Authenticator, MessageAuthenticator
from edge_perception.mesh.distributions import harmful_mix
from edge_perception.mesh.encryption import MessageCipher
from edge_perception.mesh.fragments import (
    FRAGMENT_BYTES,
    LinkSample,
    ReassembledMessage,
    Reassembler,
    split_into_fragments,
)
from edge_perception.mesh.keys import UNENCRYPTED, Identity, Revocations, revocations_file
from edge_perception.mesh.members import MemberTable
from edge_perception.mesh.message_filter import IsRedundant, MessageFilter
from edge_perception.mesh.protocol import BadMessageError, Hello, Message
from edge_perception.system.event_loop import every
from edge_perception.system.health import Health

_SERVER_HELLO_PERIOD_S, _HELLO_PERIOD_S = 0.5, 1.0
_HANDSHAKE_LOSS = 0.2  # that a handshake of several fragments survives
_MAX_BACKLOG = 256  # messages that wait for the event loop


class PacketLink(Protocol):
    """Carries packets between members, with no guarantee of delivery."""

    domain_id: int
    receive_pause_s: float  # for how long it may let packets collect, to save CPU

    def connect(self, member: int) -> None:
        """Prepares for sending to one member. Does nothing if that has been done."""

    def disconnect(self, member: int) -> None: ...

    def send(self, member: int, packet: bytes) -> bool:
        """Sends to one member, or to EVERYONE. Returns False if it isn't connected."""

    def close(self) -> None: ...


# Takes this member's id, and the function that the link calls with each packet, on any one thread.
OpenLink = Callable[[int, Callable[[bytes], None]], PacketLink]


class MeshTransport:
    """Announces a member, fragments what it sends, and reassembles and filters what it receives.

    `on_message` is called on the event loop, with the sender's id. Not thread-safe.
    """

    def __init__(
        self,
        hello: Hello,
        identity: Identity | None,
        loop: AbstractEventLoop,
        open_link: OpenLink,
        on_message: Callable[[int, Message, LinkSample], None],
    ) -> None:
        self.id, self.name = secrets.randbits(63), hello.name
        authenticator: Authenticator | None = None
        self._encryption = "off: there is no key_file"
        if identity:
            self.revocations = Revocations(identity.fleet, revocations_file(identity.fleet))
            if identity.encrypts:
                authenticator = cipher = MessageCipher(identity, self.revocations, loop.time)
                self.id, self._encryption = cipher.exchange.member, "on"
            else:
                authenticator = MessageAuthenticator(self.id, identity, self.revocations, loop.time)
                self._encryption = f"off: {UNENCRYPTED}"
        self.filter = MessageFilter(authenticator, loop.time)
        self._hello, self._loop, self._on_message = hello, loop, on_message
        self._members, self._reassembler = MemberTable(), Reassembler()
        self._backlog: deque[ReassembledMessage] = deque()
        self._is_loop_woken = False
        self._message_numbers, self._sent_bytes = itertools.count(), 0
        self.is_redundant: IsRedundant | None = None
        self.link = open_link(self.id, self._on_packet)
        every(loop, _SERVER_HELLO_PERIOD_S if hello.serves else _HELLO_PERIOD_S, self._say_hello)

    def send(self, member: int, message: Message, loss: float) -> None:
        """Sends with enough parity fragments to survive a packet loss of `loss`."""
        self._send_due_handshake()
        if data := self.filter.encode(message, member):
            self._send_data(member, data, loss)

    def broadcast(self, message: Message, loss: float) -> None:
        self.send(EVERYONE, message, loss)

    def health(self) -> Health:
        now, authenticator = self._loop.time(), self.filter.authenticator
        open_mesh = "open to anyone: there is no key_file"
        values = {
            "drone_id": self.name,
            "mesh_domain_id": self.link.domain_id,
            "ros_distro": self._hello.ros_distro or "unknown",
            "members": self._members.count_live(now),
            "access": "this fleet alone" if authenticator else open_mesh,
            "encryption": self._encryption,
            "quarantined": self.filter.rate_limiter.count_quarantined(),
            "mesh_sent_bytes": self._sent_bytes,
            **{f"dropped_{kind}": count for kind, count in list(self.filter.dropped.items())},
        }
        errors = []
        if self.name in self._members.duplicate_names(now):
            errors.append(f"two live members are called {self.name}: give each its own drone_id")
        if authenticator and authenticator.is_revoked:
            errors.append("this member's key has been revoked; make a new one with `keys add`")
        warning = joined(self.filter.recent_drop(), self.distro_warning())
        return Health(values, joined(*errors, self.filter.save_error), warning)

    def distro_warning(self) -> str:
        return harmful_mix(self._hello.ros_distro, self._members.ros_distros())

    def _send_data(self, member: int, data: bytes, loss: float) -> None:
        for fragment in split_into_fragments(self.id, next(self._message_numbers), data, loss):
            if self.link.send(member, fragment):
                self._sent_bytes += len(fragment)

    def _send_due_handshake(self) -> None:
        if handshake := self.filter.due_handshake():
            is_long = len(handshake) > FRAGMENT_BYTES
            self._send_data(EVERYONE, handshake, _HANDSHAKE_LOSS if is_long else 0)

    def _say_hello(self) -> None:
        now = self._loop.time()
        self._members.note_heard(self.id, self.name, now)
        for message in self.filter.announcements(self._hello):
            self.broadcast(message, 0)
        for member in self._members.forget_silent(now):
            self.link.disconnect(member)

    def _on_packet(self, packet: bytes) -> None:
        """Reassembles on the link's thread, so that only whole messages wake the event loop."""
        try:
            message = self._reassembler.add(packet, self._loop.time())
        except BadMessageError as error:  # nothing proves who sent it, so nobody is blamed
            self.filter.drop("malformed", str(error))
            return
        if message is None or message.sender == self.id:
            return
        if len(self._backlog) > _MAX_BACKLOG:
            self.filter.drop("over_limit", "messages arrive faster than they can be handled")
        else:
            self._backlog.append(message)
            if not self._is_loop_woken:
                self._is_loop_woken = True
                self._loop.call_soon_threadsafe(self._handle_backlog)

    def _handle_backlog(self) -> None:
        self._is_loop_woken = False
        for _ in range(len(self._backlog)):
            sender, data, link_sample = self._backlog.popleft()
            deliver = partial(self._deliver, sender, link_sample)
            self.filter.receive(sender, data, deliver, self.is_redundant)
        self._send_due_handshake()

    def _deliver(self, member: int, link_sample: LinkSample, message: Message) -> None:
        if isinstance(message, Hello):
            now = self._loop.time()
            if not self._members.note_heard(member, message.name, now, message.ros_distro):
                self.filter.drop("over_limit", "the mesh is full")
            elif message.serves or self._hello.serves:
                self.link.connect(member)
        if member in self._members:
            self._on_message(member, message, link_sample)
