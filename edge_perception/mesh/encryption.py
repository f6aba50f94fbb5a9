"""Encrypts a member's messages with ChaCha20-Poly1305, and accepts only fresh ones of its fleet.

A message for one member is under their pairwise key. A broadcast is under the sender key, which
every peer holds, so it is signed too. The nonce is a count: no key outlives its process.
"""

import struct
from collections.abc import Callable

from cryptography.exceptions import InvalidTag
from msgspec.structs import replace

from edge_perception.mesh import keys
from edge_perception.mesh.authentication import (
    BROADCAST,
    EVERYONE,
    SIGNED,
    UNICAST,
    Authenticator,
    RefusedError,
    Unwrapped,
)
from edge_perception.mesh.key_exchange import KeyExchange, Peer, nonce_of
from edge_perception.mesh.keys import SIGNATURE_BYTES, Identity, Revocations
from edge_perception.mesh.protocol import Hello, Message

_HEAD = struct.Struct("<cHQ")  # the kind, the sender key's generation and the sender's count
_ID = struct.Struct("<Q")


class MessageCipher(Authenticator):
    """Encrypts outgoing messages and decrypts incoming ones. Not thread-safe."""

    def __init__(
        self, identity: Identity, revocations: Revocations, clock: Callable[[], float]
    ) -> None:
        super().__init__(identity, revocations, clock)
        self.exchange = KeyExchange(identity, revocations, clock)

    def with_credentials(self, hello: Hello) -> Hello:
        """Adds the certificate of this member's name."""
        digest = self.revocations.digest()
        return replace(hello, revocations=digest, payload=self._identity.certificate)

    def wrap(self, data: bytes, recipient: int) -> bytes:
        count = next(self.exchange.counts)
        if recipient == EVERYONE:
            generation, key = self.exchange.sender_key()
            head = _HEAD.pack(BROADCAST, generation, count)
            data = self._identity.sign(_signed_part(self.exchange.member, head, data)) + data
        elif (peer := self.exchange.peers.get(recipient)) and peer.key not in self.revocations:
            head, key = _HEAD.pack(UNICAST, 0, count), peer.outgoing
        else:
            return b""
        return head + key.encrypt(nonce_of(count), data, head)

    def unwrap(self, sender: int, data: bytes) -> Unwrapped:
        if data.startswith(SIGNED):
            why = "it isn't encrypted; give its sender the key_file that `keys upgrade` wrote"
            raise RefusedError("unencrypted", why)
        if not data.startswith((BROADCAST, UNICAST)) or len(data) < _HEAD.size:
            raise RefusedError.unsigned()
        kind, generation, count = _HEAD.unpack(head := data[: _HEAD.size])
        peer = self.exchange.peers.get(sender)
        if peer and peer.key in self.revocations:
            raise RefusedError.revoked()
        if peer and count in peer.window:
            raise RefusedError("replayed")
        if not peer or not peer.sender_key or (kind == BROADCAST and generation != peer.generation):
            self.exchange.request_key(sender)
            raise RefusedError("unproven")
        key = peer.sender_key if kind == BROADCAST else peer.incoming
        try:
            plain = key.decrypt(nonce_of(count), data[_HEAD.size :], head)
        except InvalidTag:
            raise RefusedError("forged", "it has been altered") from None
        if kind == UNICAST:
            return plain, lambda message: self._accept(peer, count, message)
        signature, plain = plain[:SIGNATURE_BYTES], plain[SIGNATURE_BYTES:]

        def verify(message: Message | None) -> bytes:
            if not keys.is_signed(peer.key, signature, _signed_part(sender, head, plain)):
                raise RefusedError.forged()
            return self._accept(peer, count, message)

        return plain, verify

    def _accept(self, peer: Peer, count: int, message: Message | None) -> bytes:
        if isinstance(message, Hello):
            certificate = message.payload[:SIGNATURE_BYTES]
            if not keys.is_certified(self._identity.fleet, certificate, peer.key, message.name):
                raise RefusedError.stranger()
        peer.window.add(count)
        peer.heard_at = self._clock()
        return peer.key


def _signed_part(sender: int, head: bytes, data: bytes) -> bytes:
    return keys.BROADCAST + _ID.pack(sender) + head + data
