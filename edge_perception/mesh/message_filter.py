"""Protects outgoing messages, and admits only authentic, well-formed ones within rate limits."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress

from edge_perception.mesh import protocol
from edge_perception.mesh.authentication import (
    BROADCAST,
    EVERYONE,
    HANDSHAKE,
    SIGNED,
    UNICAST,
    Authenticator,
    RefusedError,
)
from edge_perception.mesh.encryption import MessageCipher
from edge_perception.mesh.keys import Revocations
from edge_perception.mesh.protocol import BadMessageError, Hello, Message, RevocationList
from edge_perception.mesh.rate_limiter import PeerRateLimiter

# Takes a sender and a message whose signature hasn't been checked, since that is most of a
# message's cost. So it may only say that the message can be ignored, and must change nothing.
IsRedundant = Callable[[int, Message], bool]
_REPORT_DROP_FOR_S, _DIGEST_VALID_FOR_S = 5.0, 3.0


class MessageFilter:
    """Without an authenticator the mesh is open to anyone. Not thread-safe."""

    def __init__(self, authenticator: Authenticator | None, clock: Callable[[], float]) -> None:
        self.authenticator, self.rate_limiter = authenticator, PeerRateLimiter(clock)
        self._exchange = (
            authenticator.exchange if isinstance(authenticator, MessageCipher) else None
        )
        self.dropped: Counter[str] = Counter()
        self.save_error = ""  # why the revocations aren't on disk
        self._digests: dict[int, tuple[float, int]] = {}  # of each member's revocations, and when
        self._clock = clock
        self._last_drop, self._last_drop_at = "", -_REPORT_DROP_FOR_S

    def encode(self, message: Message, recipient: int = EVERYONE) -> bytes:
        """Returns what to send, which is nothing if the recipient mustn't have it."""
        data = protocol.encode(message)
        return self.authenticator.wrap(data, recipient) if self.authenticator else data

    def due_handshake(self) -> bytes:
        """Returns what an encrypting member must broadcast before anything else, if anything."""
        return self._exchange.due_handshake() if self._exchange else b""

    def announcements(self, hello: Hello) -> list[Message]:
        """Returns the periodic Hello, and the revocations while a neighbour's list differs."""
        if not self.authenticator:
            return [hello]
        revocations = self.authenticator.revocations
        if self.save_error:
            self._save(revocations)
        hello = self.authenticator.with_credentials(hello)
        if not self.revocations_agree() and revocations and not self._exchange:
            return [hello, RevocationList(revocations.packed())]
        return [hello]

    def revocations_agree(self) -> bool:
        oldest = self._clock() - _DIGEST_VALID_FOR_S
        self._digests = {member: d for member, d in self._digests.items() if d[0] > oldest}
        own = self.authenticator.revocations.digest() if self.authenticator else 0
        return all(digest == own for _, digest in self._digests.values())

    def receive(
        self,
        sender: int,
        data: bytes,
        handle: Callable[[Message], None],
        is_redundant: IsRedundant | None = None,
    ) -> None:
        """Passes a good message to `handle`, whose BadMessageError counts against the peer."""
        peer: Hashable = sender
        try:
            if self._exchange and data.startswith(HANDSHAKE):
                with self._storing_revocations():
                    self._exchange.on_handshake(sender, data)
                return
            message = verify = None
            if self.authenticator:
                data, verify = self.authenticator.unwrap(sender, data)
            elif data.startswith((SIGNED, HANDSHAKE, BROADCAST, UNICAST)):
                raise RefusedError("signed", "it is signed, and this member has no key_file")
            with suppress(BadMessageError):  # it is reported below, once its sender is known
                message = protocol.decode(data)
            if message and is_redundant and is_redundant(sender, message):
                return
            if verify:
                peer = verify(message)
            if not self.rate_limiter.admits(peer, len(data)):
                raise RefusedError("quarantined", "its sender sent too many messages, or bad ones")
            message = message or protocol.decode(data)
            if self.authenticator and isinstance(message, Hello):
                self._digests[sender] = self._clock(), message.revocations
            if self.authenticator and isinstance(message, RevocationList):
                self._add_revocations(self.authenticator.revocations, message)
            elif message is not None:
                handle(message)
        except RefusedError as error:
            self.drop(error.kind, str(error))
        except BadMessageError as error:
            self.rate_limiter.note_malformed(peer)
            self.drop("malformed", str(error))

    def drop(self, kind: str, why: str) -> None:
        """Counts a dropped message. `why` is empty for a drop that is part of normal operation."""
        self.dropped[kind] += 1
        if why:
            self._last_drop, self._last_drop_at = f"a message was dropped: {why}", self._clock()

    def recent_drop(self) -> str:
        return self._last_drop if self._clock() - self._last_drop_at < _REPORT_DROP_FOR_S else ""

    def _add_revocations(self, revocations: Revocations, message: RevocationList) -> None:
        try:
            with self._storing_revocations():
                revocations.add(message.payload)
        except ValueError as error:
            raise BadMessageError(str(error)) from None

    @contextmanager
    def _storing_revocations(self) -> Iterator[None]:
        assert self.authenticator
        known = len(revocations := self.authenticator.revocations)
        try:
            yield
        finally:  # a revoked member can be the one that brings them
            if len(revocations) > known:
                self._save(revocations)

    def _save(self, revocations: Revocations) -> None:
        try:
            revocations.save()
            self.save_error = ""
        except OSError as error:
            self.save_error = f"can't store revocations in {revocations.path}: {error.strerror}"
