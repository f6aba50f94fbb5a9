"""Gets candidates' pictures to the members that need them, however long the link is down.

A drone broadcasts each of its pictures once, and keeps it. A station requests all that it lacks,
the best candidates' first. Other members request only the first picture of each TrackRecord.
"""

import heapq
import random
from collections.abc import Mapping

from edge_perception.mapping.entries import Key
from edge_perception.mapping.gossip import LOSS, Broadcast
from edge_perception.mapping.writer import EntryWriter
from edge_perception.mesh.protocol import Thumbnail, ThumbnailRequest

_SENT_PER_TICK, _STATION_REQUESTS_PER_TICK = 2, 4
_FIRST_WAIT_S, _MAX_WAIT_S = 0.7, 15.0  # before a request; it doubles with each


class PictureExchange:
    def __init__(
        self, member: int, writer: EntryWriter, broadcast: Broadcast, is_station: bool
    ) -> None:
        self._member, self._writer, self._broadcast = member, writer, broadcast
        self._store, self._is_station = writer.store, is_station
        self._random = random.Random(member)
        self._requested: dict[Key, None] = {}  # of this member, by others
        self._waiting: list[tuple[float, float, Key]] = []  # a heap of when it is due, and the wait
        self._due: list[tuple[float, int, Key]] = []  # a heap of the last wait, and minus the score
        self._wanted: set[Key] = set()
        self._store.announced = list(self._store.record_pictured)

    def tick(self, near: Mapping[str, int], now: float) -> None:
        """`near` has the members that are in reach, by name."""
        store = self._store
        for _ in range(_SENT_PER_TICK):
            if queue := self._requested or self._writer.unsent_pictures:
                key, loss = next(iter(queue)), LOSS if queue is self._requested else 0
                self._requested.pop(key, None)
                self._writer.unsent_pictures.pop(key, None)
                if jpeg := store.pictures.get(key):
                    self._broadcast(Thumbnail(store.mission.id, *key, jpeg), loss)
        for key in store.announced:
            if self._is_station or store.has_track_record(key):
                self._want(key, now)
        store.announced.clear()
        if near:
            self._request_due(near, now)

    def on_request(self, request: ThumbnailRequest, now: float) -> None:
        key = request.origin, request.number
        if request.member == self._member and key in self._store.pictures:
            self._requested[key] = None
        elif request.member == self._member:  # this member may be the only way to its drone
            self._want(key, now)

    def on_picture(self, key: Key, jpeg: bytes) -> None:
        self._store.add_picture(key, jpeg)
        self._requested.pop(key, None)  # another member has answered

    def _lacks(self, key: Key) -> bool:
        return key in self._store.record_pictured and key not in self._store.pictures

    def _want(self, key: Key, now: float) -> None:
        if self._lacks(key) and key not in self._wanted:
            self._wanted.add(key)
            heapq.heappush(self._waiting, (now + _FIRST_WAIT_S, _FIRST_WAIT_S, key))

    def _request_due(self, near: Mapping[str, int], now: float) -> None:
        store = self._store
        while self._waiting and self._waiting[0][0] <= now:
            _, waited_s, key = heapq.heappop(self._waiting)
            row = store.records.get(store.record_pictured.get(key, key))
            heapq.heappush(self._due, (waited_s, -row[0].score if row else 0, key))
        allowed = _STATION_REQUESTS_PER_TICK if self._is_station else 1
        while self._due and allowed:
            waited_s, _, key = heapq.heappop(self._due)
            if not self._lacks(key):
                self._wanted.discard(key)
                continue
            member = near.get(store.name_of(key[0])) or self._random.choice(list(near.values()))
            self._broadcast(ThumbnailRequest(store.mission.id, member, *key), 0)
            wait_s, allowed = min(2 * waited_s, _MAX_WAIT_S), allowed - 1
            heapq.heappush(self._waiting, (now + wait_s, wait_s, key))
