"""Agrees on the keys of an encrypted mesh, by signed ephemeral X25519, HKDF and sender keys.

At each start a member draws an X25519 key and a sender key, and stores neither. The first gives
it a pairwise key with each peer, under which it grants that peer the second. It draws a new sender
key whenever it learns of a revocation. A handshake holds all the revocations that its sender knows,
so whoever can read its broadcasts has heard of them, and won't relay those to a revoked member.
"""

import hashlib
import itertools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from edge_perception.mesh import keys
from edge_perception.mesh.authentication import HANDSHAKE, RefusedError
from edge_perception.mesh.keys import KEY_BYTES, SIGNATURE_BYTES, Identity, Revocations
from edge_perception.mesh.members import MAX_MEMBERS
from edge_perception.mesh.protocol import Count
from edge_perception.mesh.replay_window import ReplayWindow

_Key = Annotated[bytes, msgspec.Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]
nonce_of = struct.Struct("<4xQ").pack  # takes a count
_BODY_AT = len(HANDSHAKE) + SIGNATURE_BYTES
_GRANT_PERIOD_S, _REQUEST_PERIOD_S = 0.2, 1.0  # anyone can provoke a handshake
_PRESENT_FOR_S = 30.0


class Handshake(msgspec.Struct, frozen=True, array_like=True):
    """The only message that isn't encrypted. It is MessagePack, after its sender's signature."""

    key: _Key
    certificate: bytes  # the fleet's signature of that key, without a name
    exchange_key: _Key
    count: Count
    revoked: bytes
    generation: Count  # of the sender key
    grants: dict[Count, bytes]  # the sender key, encrypted for each of these members
    requests: frozenset[Count]  # the members whose sender keys it lacks


@dataclass
class Peer:
    """One run of another member. Only a grant proves that the run isn't a recording."""

    key: bytes
    outgoing: ChaCha20Poly1305
    incoming: ChaCha20Poly1305
    sender_key: ChaCha20Poly1305 | None = None
    generation: int = -1
    heard_at: float = -math.inf
    window: ReplayWindow = field(default_factory=ReplayWindow)


class KeyExchange:
    """Holds a member's keys for one run, and makes and takes handshakes. Not thread-safe."""

    def __init__(
        self, identity: Identity, revocations: Revocations, clock: Callable[[], float]
    ) -> None:
        self._identity, self._revocations, self._clock = identity, revocations, clock
        self._secret = X25519PrivateKey.generate()
        self._exchange_key = self._secret.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
        self.member = _member_id(identity.key, self._exchange_key)
        self.counts = itertools.count(1)  # the nonces, of all of this run's keys
        self.peers: dict[int, Peer] = {}  # proven ones stay, or a replay could renew them
        self._unproven: dict[int, None] = {}  # oldest first
        self._grant_to, self._requests = set[int](), set[int]()
        self._generation, self._sent_at, self._owes_revocations = -1, -math.inf, False
        self.sender_key()

    def sender_key(self) -> tuple[int, ChaCha20Poly1305]:
        """Returns the generation and key for broadcasts, which no revoked member was granted."""
        if self._generation != len(self._revocations):
            self._generation = len(self._revocations)
            self._sender_secret = ChaCha20Poly1305.generate_key()
            self._sender_key = ChaCha20Poly1305(self._sender_secret)
            oldest = self._clock() - _PRESENT_FOR_S
            self._grant_to |= {n for n, peer in self.peers.items() if peer.heard_at > oldest}
            self._sent_at, self._owes_revocations = -math.inf, True
        return self._generation, self._sender_key

    def request_key(self, member: int) -> None:
        if len(self._requests) < MAX_MEMBERS and self._identity.key not in self._revocations:
            self._requests.add(member)

    def due_handshake(self) -> bytes:
        """Returns a handshake to broadcast, or nothing if none is needed yet."""
        generation, _ = self.sender_key()
        if not (self._grant_to or self._requests or self._owes_revocations):
            return b""
        now = self._clock()
        if now - self._sent_at < (_GRANT_PERIOD_S if self._grant_to else _REQUEST_PERIOD_S):
            return b""
        identity, count = self._identity, next(self.counts)
        grants = {
            member: peer.outgoing.encrypt(nonce_of(count), self._sender_secret, HANDSHAKE)
            for member in self._grant_to
            if (peer := self.peers.get(member)) and peer.key not in self._revocations
        }
        credentials = identity.key, identity.mesh_certificate, self._exchange_key
        revoked, requests = self._revocations.packed(), frozenset(self._requests)
        handshake = Handshake(*credentials, count, revoked, generation, grants, requests)
        self._grant_to, self._requests = set(), set()
        self._sent_at, self._owes_revocations = now, False
        body = msgspec.msgpack.encode(handshake)
        return HANDSHAKE + identity.sign(keys.HANDSHAKE + body) + body

    def on_handshake(self, sender: int, data: bytes) -> None:
        """Takes a peer's revocations, and then its grant and its request. Raises RefusedError."""
        handshake = self._verified(sender, data)
        try:
            self._revocations.add(handshake.revoked)
            peer = self.peers.get(sender) or self._add_peer(sender, handshake)
            if handshake.count in peer.window:
                raise RefusedError("replayed")
            peer.window.add(handshake.count)
            self._owes_revocations |= handshake.generation < len(self._revocations)
            if peer.key in self._revocations:
                raise RefusedError.revoked()
            if handshake.generation > peer.generation:
                self._take_grant(sender, peer, handshake)
        except (ValueError, InvalidTag):
            raise RefusedError("malformed", "its keys or its revocations are wrong") from None
        if self.member in handshake.requests:
            self._grant_to.add(sender)

    def _verified(self, sender: int, data: bytes) -> Handshake:
        signature, body = data[len(HANDSHAKE) : _BODY_AT], data[_BODY_AT:]
        try:
            handshake = msgspec.msgpack.decode(body, type=Handshake)
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise RefusedError("malformed", "its handshake can't be read") from None
        key = handshake.key
        if not keys.is_signed(self._identity.fleet, handshake.certificate, keys.ENCRYPTS + key):
            raise RefusedError.stranger()
        is_own_id = sender == _member_id(key, handshake.exchange_key)
        if not is_own_id or not keys.is_signed(key, signature, keys.HANDSHAKE + body):
            raise RefusedError.forged()
        return handshake

    def _add_peer(self, member: int, handshake: Handshake) -> Peer:
        shared = self._secret.exchange(X25519PublicKey.from_public_bytes(handshake.exchange_key))
        own, other = self._identity.key + self._exchange_key, handshake.key + handshake.exchange_key
        outgoing, incoming = (
            ChaCha20Poly1305(HKDF(SHA256(), KEY_BYTES, keys.HANDSHAKE, way).derive(shared))
            for way in (own + other, other + own)
        )
        if len(self._unproven) >= MAX_MEMBERS:
            oldest = next(iter(self._unproven))
            del self._unproven[oldest], self.peers[oldest]
        self._unproven[member] = None
        self._grant_to.add(member)
        self.peers[member] = Peer(handshake.key, outgoing, incoming)
        return self.peers[member]

    def _take_grant(self, member: int, peer: Peer, handshake: Handshake) -> None:
        if not (grant := handshake.grants.get(self.member)):
            self.request_key(member)
            return
        secret = peer.incoming.decrypt(nonce_of(handshake.count), grant, HANDSHAKE)
        peer.sender_key, peer.generation = ChaCha20Poly1305(secret), handshake.generation
        peer.heard_at = self._clock()
        self._requests.discard(member)
        if member in self._unproven:
            del self._unproven[member]
            peer.window.close_up_to(handshake.count)  # earlier ones may predate this run


def _member_id(key: bytes, exchange_key: bytes) -> int:
    """A hash, so that no member can take another's id."""
    return int.from_bytes(hashlib.sha256(key + exchange_key).digest()[:8], "big") >> 1
