"""Keeps one mission's entries the same on every member of the swarm.

An origin broadcasts its latest changes. Each member also broadcasts how many changes it has of each
stream, and one that is behind requests the rest. So changes spread through whoever is in reach.
"""

import math
import struct
import zlib
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec

from edge_perception.mapping.store import EVIDENCE, Delta, MissionStore
from edge_perception.mapping.writer import EntryWriter
from edge_perception.mesh.protocol import (
    BadMessageError,
    EvidenceRequest,
    EvidenceUpdate,
    MapUpdate,
    MapUpdateRequest,
    MemberStatus,
    Message,
)

Broadcast = Callable[[Message, float], None]  # with the packet loss that it should survive
LOSS = 0.2  # requests, replies and longer messages should survive this
_LONG_BYTES = 3000
_REPEATS = 4  # broadcasts that include a change
_REQUEST_INTERVAL_S, _REPLY_INTERVAL_S, _STALLED_S = 0.4, 0.2, 0.8
_MAX_ROWS, _MAX_UNPACKED_BYTES = 500, 2 << 20
_COUNT, _MAX_COUNTS = struct.Struct("<QI"), 1024
_COUNTS_IN_A_PACKET, _ALL_COUNTS_EVERY_S, _ACTIVE_FOR_S = 64, 5.0, 10.0


class EntryGossip:
    def __init__(self, member: int, name: str, writer: EntryWriter, broadcast: Broadcast) -> None:
        self._member, self._name, self._writer, self._broadcast = member, name, writer, broadcast
        self._store = writer.store
        self._recent: dict[int, deque[int]] = {}  # each own stream's count, at its last broadcasts
        self._advanced_at: dict[int, float] = {}  # by its origin's own broadcast
        self._changed_at: dict[int, float] = {}
        self._requested_at: dict[int, float] = {}
        self._answered: dict[int, tuple[float, int]] = {}  # when, and after which change
        self._all_counts_at, self._next_count = -math.inf, 0

    def send_changes(self, boxes: Any, boxes_age_s: float, now: float) -> None:
        for stream in self._writer.streams:
            changes = self._store.changes(stream)
            recent = self._recent.setdefault(stream, deque([0], maxlen=_REPEATS))
            # Evidence isn't repeated by itself, since each message costs every peer CPU time.
            if changes > recent[-1 if stream & EVIDENCE else 0]:
                self._changed_at[stream] = now
                shown, boxes = (boxes, None) if stream == self._member else (None, boxes)
                delta = next(self._store.deltas(stream, recent[0], now, _MAX_ROWS))
                self._send(delta, 0, shown, boxes_age_s)
                recent.append(changes)
        if boxes is not None:
            self._send(Delta(self._member, self._name, 0, 0, []), 0, boxes, boxes_age_s)

    def counts(self, has_newcomer: bool, now: float) -> bytes:
        """Packs the counts for a status. A long list is sent whole only now and then."""
        streams = list(self._store.streams)
        if has_newcomer or now - self._all_counts_at >= _ALL_COUNTS_EVERY_S:
            self._all_counts_at = now
            if len(streams) > _MAX_COUNTS:
                start = self._next_count % len(streams)
                streams, self._next_count = streams[start:] + streams, start + _MAX_COUNTS
        elif len(streams) > _COUNTS_IN_A_PACKET:
            self._changed_at = {
                s: t for s, t in self._changed_at.items() if now - t < _ACTIVE_FOR_S
            }
            streams = list(self._changed_at)
        return b"".join(_COUNT.pack(s, self._store.changes(s)) for s in streams[:_MAX_COUNTS])

    def on_counts(
        self, member: int, counts: dict[int, int], incomplete: tuple[int, ...], now: float
    ) -> None:
        for id_, theirs in counts.items():
            stream = self._store.streams.get(id_)
            changes, whole_upto = (stream.changes, stream.whole_upto) if stream else (0, 0)
            if theirs <= whole_upto:
                continue
            if whole_upto < changes and id_ & ~EVIDENCE not in incomplete:
                self._request(member, id_, whole_upto, now)
            elif theirs > changes and now - self._advanced_at.get(id_, -math.inf) > _STALLED_S:
                self._request(member, id_, changes, now)

    def on_update(self, member: int, message: MapUpdate, rows: list[Any], now: float) -> None:
        if message.origin in self._writer.origins:
            return
        stream = message.origin | EVIDENCE if type(message) is EvidenceUpdate else message.origin
        before = self._store.changes(stream)
        delta = Delta(stream, message.name, message.after, message.upto, rows, message.whole_upto)
        if not self._store.merge(delta, now):
            self._request(member, stream, before, now)
        elif self._store.changes(stream) > before:
            self._changed_at[stream] = now
            if member == message.origin and len(rows) < _MAX_ROWS:
                self._advanced_at[stream] = now

    def overlaps_recent(self, member: int, message: MapUpdate, since: float) -> bool:
        """Whether it is an origin's periodic update, of which one has been merged since then."""
        is_recent = member == message.origin and self._advanced_at.get(member, -math.inf) > since
        return is_recent and message.after < self._store.changes(member)

    def on_request(self, request: MapUpdateRequest, now: float) -> None:
        """Answers by broadcast, since after a partition many need the same changes."""
        stream = request.origin | EVIDENCE if type(request) is EvidenceRequest else request.origin
        if request.member != self._member or request.after >= self._store.changes(stream):
            return
        at, after = self._answered.get(stream, (-math.inf, 0))
        if now - at >= _REPLY_INTERVAL_S or request.after == 0 < after:
            delta = next(self._store.deltas(stream, request.after, now, _MAX_ROWS))
            self._answered[stream] = now, request.after
            self._send(delta, LOSS)

    def on_stranded_update(
        self, member: int, message: MapUpdate, rows: list[Any], now: float
    ) -> None:
        """Takes in the finds of a released drone that is on another mission, and can't come back.

        It numbers its changes afresh in each mission, so they are kept under another origin.
        """
        stream = stranded_origin(member, message.mission)
        if not self._store.merge(
            Delta(stream, message.name, message.after, message.upto, rows), now
        ):
            self.request_stranded(member, message.mission, message.upto, now)
        self._changed_at[stream] = now

    def request_stranded(self, member: int, mission: str, changes: int, now: float) -> None:
        after = self._store.changes(stream := stranded_origin(member, mission))
        if changes > after and self._may_request(stream, now):
            self._broadcast(MapUpdateRequest(mission, member, member, after), LOSS)

    def _may_request(self, stream: int, now: float) -> bool:
        if now - self._requested_at.get(stream, -math.inf) < _REQUEST_INTERVAL_S:
            return False
        if len(self._requested_at) > 4 * len(self._store.streams) + _MAX_COUNTS:
            self._requested_at.clear()
        self._requested_at[stream] = now
        return True

    def _request(self, member: int, stream: int, after: int, now: float) -> None:
        origin = stream & ~EVIDENCE
        if origin not in self._writer.origins and self._may_request(stream, now):
            kind = EvidenceRequest if stream & EVIDENCE else MapUpdateRequest
            self._broadcast(kind(self._store.mission.id, member, origin, after), LOSS)

    def _send(self, delta: Delta, loss: float, boxes: Any = None, age_s: float = 0.0) -> None:
        kind = EvidenceUpdate if delta.stream & EVIDENCE else MapUpdate
        head = self._store.mission.id, delta.stream & ~EVIDENCE, delta.name, delta.after, delta.upto
        packed = zlib.compress(msgspec.json.encode([delta.rows, boxes]))
        age_s = 0.0 if boxes is None else round(age_s, 2)
        self._broadcast(kind(*head, age_s, packed, delta.whole_upto), loss_for(packed, loss))


def loss_for(payload: bytes, otherwise: float = 0.0) -> float:
    """A message of many packets would seldom arrive without parity."""
    return LOSS if len(payload) > _LONG_BYTES else otherwise


def stranded_origin(member: int, mission: str) -> int:
    return member ^ (zlib.crc32(mission.encode()) >> 1)


def unpack_update(message: MapUpdate) -> tuple[list[Any], Any]:
    """Returns its rows, and the boxes that its sender has in view, if it says."""
    try:
        text = zlib.decompressobj().decompress(message.payload, _MAX_UNPACKED_BYTES)
        return msgspec.json.decode(text, type=tuple[list[Any], Any])
    except (msgspec.DecodeError, ValueError, RecursionError, zlib.error) as error:
        raise BadMessageError(f"its map update can't be read: {error}") from None


def unpack_counts(status: MemberStatus) -> dict[int, int]:
    """Returns how many changes a peer has of each stream that it lists."""
    if len(status.payload) % _COUNT.size or len(status.payload) > _MAX_COUNTS * _COUNT.size:
        raise BadMessageError("its change counts are cut off, or are too many")
    return dict(_COUNT.iter_unpack(status.payload))


def incomplete_origins(store: MissionStore) -> tuple[int, ...]:
    streams = (id_ for id_, each in store.streams.items() if each.whole_upto < each.changes)
    return tuple({id_ & ~EVIDENCE for id_ in streams})[:_COUNTS_IN_A_PACKET]
