"""A member's replica of one mission's link map, which it shares in one packet every few seconds.

A drone sends each of its readings three times. Every member also repeats a random page of its map
now and then, which fills the gaps of a member that was away.
"""

import itertools
import math
import random
import struct
from collections.abc import Callable, Collection

from edge_perception.mapping.gossip import Broadcast
from edge_perception.mapping.link_quality import cells
from edge_perception.mapping.link_quality.link_map import (
    EXPIRES_AFTER_S,
    MAX_CELLS,
    LinkMap,
    Reading,
)
from edge_perception.mapping.link_quality.recorder import BEACON_PERIOD_S, LinkRecorder
from edge_perception.mapping.plane import Place
from edge_perception.mesh.protocol import BadMessageError, LinkMessage, LinkReadings, StationBeacon

TICK_S = BEACON_PERIOD_S
_SEND_PERIOD_S, _PAGE_PERIOD_S = 5.0, 30.0
_SENDS, _IN_CONTACT_FOR_S = 3, 2.0
_SILENT_AFTER_S, _TOGETHER_S, _MIN_LOST_TOGETHER = 1.5, 2.0, 3
_ROW = struct.Struct("<HQHBBH")  # a Reading, with its age in seconds in place of its time
_ROWS_PER_PACKET = 56  # with its head and signature, still one fragment


class MissionLinks:
    """Call `tick_drone` or `tick_station` every TICK_S. Not thread-safe."""

    def __init__(
        self, mission: str, clock: Callable[[], float], broadcast: Broadcast, seed: int
    ) -> None:
        self.mission, self.map = mission, LinkMap()
        self._clock, self._broadcast = clock, broadcast
        self._random, self._beacon_number = random.Random(seed), 0
        self._recorder = LinkRecorder(self._on_own_reading, self._random)
        self._unsent: dict[Reading, int] = {}  # how many more times each is sent
        self._sent_at = self._page_at = -math.inf

    def tick_drone(self, position: tuple[Place, float] | None) -> None:
        """Takes its present place and height above the ground, if it knows them."""
        now = self._clock()
        self._recorder.note_cell(cells.cell_at(*position) if position else None, now)
        if now - self._recorder.heard_at < _IN_CONTACT_FOR_S:
            self._send_if_due(now)

    def tick_station(self, peers_heard_at: Collection[float]) -> None:
        """Takes when each peer was last heard."""
        now = self._clock()
        # While its own radio seems to be off, the number stands still, so no drone blames a place.
        if not _is_cut_off(peers_heard_at, now):
            self._beacon_number += 1
        self._broadcast(StationBeacon(self.mission, self._beacon_number), 0)
        self._send_if_due(now)

    def on_message(self, member: int, message: LinkMessage, round_trip_s: float = 0.0) -> None:
        """`round_trip_s` is that to the sender, if it is known. May raise BadMessageError."""
        if message.mission != self.mission:
            return
        if isinstance(message, StationBeacon):
            self._recorder.on_beacon(member, message.number, round_trip_s, self._clock())
        else:
            for reading in _unpacked(message.payload, self._clock()):
                self.map.add(reading)

    def _on_own_reading(self, reading: Reading) -> None:
        self.map.add(reading)
        self._unsent[reading] = _SENDS
        if len(self._unsent) > MAX_CELLS:
            del self._unsent[next(iter(self._unsent))]

    def _send_if_due(self, now: float) -> None:
        if now - self._sent_at < _SEND_PERIOD_S:
            return
        self._sent_at = now
        readings = list(itertools.islice(self._unsent, _ROWS_PER_PACKET))
        for reading in readings:
            if left := self._unsent.pop(reading) - 1:
                self._unsent[reading] = left
        if now - self._page_at >= _PAGE_PERIOD_S:
            self._page_at = now
            known = list(self.map.readings.values())
            page = self._random.sample(known, min(len(known), _ROWS_PER_PACKET))
            readings += itertools.chain.from_iterable(page)
        current = [each for each in dict.fromkeys(readings) if _is_current(each, now)]
        # Ages are rounded up, so that a reading grows no younger by being passed on.
        rows = [_ROW.pack(math.ceil(now - at), *rest) for at, *rest in current[:_ROWS_PER_PACKET]]
        if rows:
            self._broadcast(LinkReadings(self.mission, b"".join(rows)), 0)


def _is_cut_off(heard_at: Collection[float], now: float) -> bool:
    """Whether several peers, and all that were in reach, fell silent at once."""
    last = max(heard_at, default=now)
    together = sum(last - at < _TOGETHER_S for at in heard_at)
    return now - last > _SILENT_AFTER_S and together >= _MIN_LOST_TOGETHER


def _is_current(reading: Reading, now: float) -> bool:
    return now - reading.at < EXPIRES_AFTER_S


def _unpacked(payload: bytes, now: float) -> list[Reading]:
    if len(payload) % _ROW.size or len(payload) > _ROWS_PER_PACKET * _ROW.size:
        raise BadMessageError("its link readings are cut off, or are too many")
    readings = [Reading(now - age_s, *rest) for age_s, *rest in _ROW.iter_unpack(payload)]
    if not all(reading.is_valid for reading in readings):
        raise BadMessageError("a link reading has no place on Earth, or impossible counts")
    return readings
