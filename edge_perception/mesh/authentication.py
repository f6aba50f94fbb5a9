"""Signs a member's messages, and accepts only fresh ones that a member of its fleet has signed.

Replay protection needs no clock. A member's id is new at each start, so a signed Hello that lists
it is fresh, and from then on each of the sender's message counts is accepted only once.
"""

import hashlib
import itertools
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from edge_perception.mesh import keys, protocol
from edge_perception.mesh.keys import KEY_BYTES, SIGNATURE_BYTES, Identity, Revocations
from edge_perception.mesh.protocol import BadMessageError, Hello

SIGNED = b"S"  # a plain message starts with [
EVERYONE = 0
_HELLO_PREFIX = f'["{protocol.TAGS[Hello]}"'.encode()
_HEAD, _ID = struct.Struct("<QQ"), struct.Struct("<Q")  # the recipient and the sender's count
_BODY_AT = len(SIGNED) + SIGNATURE_BYTES
_WINDOW = 512  # counts that are remembered, since messages can arrive out of order
_LIST_ID_FOR_S, _MAX_LISTED_IDS = 30.0, 512


class RefusedError(Exception):
    """A message is dropped. `kind` names its counter in the diagnostics."""

    def __init__(self, kind: str, why: str = "") -> None:
        super().__init__(why)
        self.kind = kind


@dataclass
class _Session:
    key: bytes
    floor: int  # counts up to this one are replays
    seen: set[int] = field(default_factory=set)


class MessageAuthenticator:
    """Signs outgoing messages and verifies incoming ones. Not thread-safe."""

    def __init__(
        self, member: int, identity: Identity, revocations: Revocations, clock: Callable[[], float]
    ) -> None:
        self.revocations = revocations
        self._member, self._identity, self._clock = member, identity, clock
        self._secret = Ed25519PrivateKey.from_private_bytes(identity.secret)
        self._key = keys.public_key(identity.secret)
        self._counts = itertools.count(1)
        self._sessions: dict[int, _Session] = {}  # never forgotten, or a replay could renew one
        self._last_hello_at: dict[int, float] = {}
        revocations.add(identity.revoked)

    @property
    def is_revoked(self) -> bool:
        return self._key in self.revocations

    def revocations_digest(self) -> int:
        return int.from_bytes(hashlib.sha256(self.revocations.packed()).digest()[:6], "big")

    def with_credentials(self, hello: Hello) -> Hello:
        """Adds this member's key and certificate, and the ids of the members that it receives."""
        now = self._clock()
        newest = sorted(self._last_hello_at.items(), key=lambda item: -item[1])[:_MAX_LISTED_IDS]
        self._last_hello_at = {member: at for member, at in newest if now - at < _LIST_ID_FOR_S}
        ids = b"".join(map(_ID.pack, self._last_hello_at))
        payload = self._key + self._identity.certificate + ids
        return replace(hello, revocations=self.revocations_digest(), payload=payload)

    def sign(self, data: bytes, recipient: int) -> bytes:
        body = _HEAD.pack(recipient, next(self._counts)) + data
        return SIGNED + self._secret.sign(keys.MESSAGE + _ID.pack(self._member) + body) + body

    def verify(self, sender: int, data: bytes) -> tuple[bytes, bytes]:
        """Returns the sender's public key and its message, or raises RefusedError."""
        if not data.startswith(SIGNED) or len(data) < _BODY_AT + _HEAD.size:
            raise RefusedError("unsigned", "it isn't signed; every member needs a key_file")
        signature, body = data[len(SIGNED) : _BODY_AT], data[_BODY_AT:]
        (recipient, count), message = _HEAD.unpack_from(body), body[_HEAD.size :]
        session, hello = self._sessions.get(sender), _decode_hello(message)
        if session is None and hello is None:
            raise RefusedError("unproven")
        if session and (count <= session.floor or count in session.seen):
            raise RefusedError("replayed")
        key = self._certified_key(hello) if hello else session.key  # type: ignore[union-attr]
        if key in self.revocations:
            raise RefusedError("revoked", "its sender has been revoked")
        signed = keys.MESSAGE + _ID.pack(sender) + body
        if (session and key != session.key) or not keys.is_signed(key, signature, signed):
            raise RefusedError("forged", "its signature is wrong")
        if recipient not in (EVERYONE, self._member):
            raise RefusedError("replayed")
        if hello:
            self._last_hello_at[sender] = self._clock()
            session = session or self._start_session(sender, key, hello, count)
        assert session
        session.seen.add(count)
        if len(session.seen) > _WINDOW:
            session.floor = sorted(session.seen)[len(session.seen) // 2]
            session.seen = {n for n in session.seen if n > session.floor}
        return key, message

    def _certified_key(self, hello: Hello) -> bytes:
        key, certificate = hello.payload[:KEY_BYTES], hello.payload[KEY_BYTES:][:SIGNATURE_BYTES]
        if not keys.is_certified(self._identity.fleet, certificate, key, hello.name):
            raise RefusedError("forged", "its sender is not a member of this fleet")
        return key

    def _start_session(self, sender: int, key: bytes, hello: Hello, count: int) -> _Session:
        ids, own_id = hello.payload[KEY_BYTES + SIGNATURE_BYTES :], _ID.pack(self._member)
        if not any(ids[at : at + _ID.size] == own_id for at in range(0, len(ids), _ID.size)):
            raise RefusedError("unproven")
        self._sessions[sender] = _Session(key, count - 1)
        return self._sessions[sender]


def without_signature(data: bytes) -> bytes:
    """Returns a message as `verify` would, but unchecked."""
    return data[_BODY_AT + _HEAD.size :] if data.startswith(SIGNED) else data


def _decode_hello(data: bytes) -> Hello | None:
    try:
        message = protocol.decode(data) if data.startswith(_HELLO_PREFIX) else None
    except BadMessageError:
        return None
    return message if isinstance(message, Hello) else None
