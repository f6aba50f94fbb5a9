"""Signs a member's messages, and accepts only fresh ones that a member of its fleet has signed.

Replay protection needs no clock. A member's id is new at each start, so a signed Hello that lists
it is fresh, and from then on each of the sender's message counts is accepted only once.
"""

import itertools
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from edge_perception.mesh import keys, protocol
from edge_perception.mesh.keys import KEY_BYTES, SIGNATURE_BYTES, Identity, Revocations
from edge_perception.mesh.protocol import BadMessageError, Hello, Message
from edge_perception.mesh.replay_window import ReplayWindow

# A message's first byte. That of a plain one is [, and the last three are an encrypted mesh's.
SIGNED, HANDSHAKE, BROADCAST, UNICAST = b"S", b"K", b"B", b"U"
EVERYONE = 0
_HELLO_PREFIX = f'["{protocol.TAGS[Hello]}"'.encode()
_HEAD, _ID = struct.Struct("<QQ"), struct.Struct("<Q")  # the recipient and the sender's count
_BODY_AT = len(SIGNED) + SIGNATURE_BYTES
_LIST_ID_FOR_S, _MAX_LISTED_IDS = 30.0, 512
# An unchecked message, and the function that checks it once it is decoded. That returns the
# sender's public key, or raises RefusedError.
Unwrapped = tuple[bytes, Callable[[Message | None], bytes]]


class RefusedError(Exception):
    """A message is dropped. `kind` names its counter in the diagnostics."""

    def __init__(self, kind: str, why: str = "") -> None:
        super().__init__(why)
        self.kind = kind

    @classmethod
    def unsigned(cls) -> "RefusedError":
        return cls("unsigned", "it isn't signed; every member needs a key_file")

    @classmethod
    def forged(cls) -> "RefusedError":
        return cls("forged", "its signature is wrong")

    @classmethod
    def stranger(cls) -> "RefusedError":
        return cls("forged", "its sender is not a member of this fleet")

    @classmethod
    def revoked(cls) -> "RefusedError":
        return cls("revoked", "its sender has been revoked")


class Authenticator(ABC):
    """Protects the messages of a member that has a key_file."""

    def __init__(
        self, identity: Identity, revocations: Revocations, clock: Callable[[], float]
    ) -> None:
        self._identity, self.revocations, self._clock = identity, revocations, clock
        revocations.add(identity.revoked)

    @property
    def is_revoked(self) -> bool:
        return self._identity.key in self.revocations

    @abstractmethod
    def with_credentials(self, hello: Hello) -> Hello: ...

    @abstractmethod
    def wrap(self, data: bytes, recipient: int) -> bytes:
        """Returns what to send, which is nothing if the recipient mustn't have it."""

    @abstractmethod
    def unwrap(self, sender: int, data: bytes) -> Unwrapped:
        """Does the cheap part of receiving. May raise RefusedError."""


class _Session(NamedTuple):
    key: bytes
    window: ReplayWindow


class MessageAuthenticator(Authenticator):
    """Signs and verifies messages, for a fleet that doesn't encrypt. Not thread-safe."""

    def __init__(
        self, member: int, identity: Identity, revocations: Revocations, clock: Callable[[], float]
    ) -> None:
        super().__init__(identity, revocations, clock)
        self._member, self._counts = member, itertools.count(1)
        self._sessions: dict[int, _Session] = {}  # never forgotten, or a replay could renew one
        self._last_hello_at: dict[int, float] = {}

    def with_credentials(self, hello: Hello) -> Hello:
        """Adds this member's key and certificate, and the ids of the members that it receives."""
        now = self._clock()
        newest = sorted(self._last_hello_at.items(), key=lambda item: -item[1])[:_MAX_LISTED_IDS]
        self._last_hello_at = {member: at for member, at in newest if now - at < _LIST_ID_FOR_S}
        ids = b"".join(map(_ID.pack, self._last_hello_at))
        payload = self._identity.key + self._identity.certificate + ids
        return replace(hello, revocations=self.revocations.digest(), payload=payload)

    def sign(self, data: bytes, recipient: int) -> bytes:
        body = _HEAD.pack(recipient, next(self._counts)) + data
        return SIGNED + self._identity.sign(keys.MESSAGE + _ID.pack(self._member) + body) + body

    def wrap(self, data: bytes, recipient: int) -> bytes:
        return self.sign(data, recipient)

    def unwrap(self, sender: int, data: bytes) -> Unwrapped:
        if data.startswith((HANDSHAKE, BROADCAST, UNICAST)):
            why = "it is encrypted; give this member the key_file that `keys upgrade` wrote"
            raise RefusedError("encrypted", why)
        plain = data[_BODY_AT + _HEAD.size :]

        def verify(message: Message | None) -> bytes:
            if isinstance(message, Hello) and not plain.startswith(_HELLO_PREFIX):
                raise RefusedError.stranger()  # its name would go unchecked
            return self.verify(sender, data)[0]

        return plain, verify

    def verify(self, sender: int, data: bytes) -> tuple[bytes, bytes]:
        """Returns the sender's public key and its message, or raises RefusedError."""
        if not data.startswith(SIGNED) or len(data) < _BODY_AT + _HEAD.size:
            raise RefusedError.unsigned()
        signature, body = data[len(SIGNED) : _BODY_AT], data[_BODY_AT:]
        (recipient, count), message = _HEAD.unpack_from(body), body[_HEAD.size :]
        session, hello = self._sessions.get(sender), _decode_hello(message)
        if session is None and hello is None:
            raise RefusedError("unproven")
        if session and count in session.window:
            raise RefusedError("replayed")
        key = self._certified_key(hello) if hello else session.key  # type: ignore[union-attr]
        if key in self.revocations:
            raise RefusedError.revoked()
        signed = keys.MESSAGE + _ID.pack(sender) + body
        if (session and key != session.key) or not keys.is_signed(key, signature, signed):
            raise RefusedError.forged()
        if recipient not in (EVERYONE, self._member):
            raise RefusedError("replayed")
        if hello:
            self._last_hello_at[sender] = self._clock()
            session = session or self._start_session(sender, key, hello, count)
        assert session
        session.window.add(count)
        return key, message

    def _certified_key(self, hello: Hello) -> bytes:
        key, certificate = hello.payload[:KEY_BYTES], hello.payload[KEY_BYTES:][:SIGNATURE_BYTES]
        if not keys.is_certified(self._identity.fleet, certificate, key, hello.name):
            raise RefusedError.stranger()
        return key

    def _start_session(self, sender: int, key: bytes, hello: Hello, count: int) -> _Session:
        ids, own_id = hello.payload[KEY_BYTES + SIGNATURE_BYTES :], _ID.pack(self._member)
        if not any(ids[at : at + _ID.size] == own_id for at in range(0, len(ids), _ID.size)):
            raise RefusedError("unproven")
        self._sessions[sender] = _Session(key, ReplayWindow(count - 1))
        return self._sessions[sender]


def _decode_hello(data: bytes) -> Hello | None:
    try:
        message = protocol.decode(data) if data.startswith(_HELLO_PREFIX) else None
    except BadMessageError:
        return None
    return message if isinstance(message, Hello) else None
