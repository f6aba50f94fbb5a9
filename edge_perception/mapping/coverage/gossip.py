"""Keeps the coverage the same on every member, within a fixed share of the radio.

A drone broadcasts the blocks that it changes. Each member also lists its blocks' checksums, a page
at a time. Whoever has more sends it after a random wait, unless it hears another do so first.
"""

import bisect
import heapq
import math
import random
import struct
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta

from edge_perception.mapping.coverage.grid import CoverageGrid, unpack_block
from edge_perception.mapping.gossip import Broadcast
from edge_perception.mesh.protocol import (
    BadMessageError,
    Count,
    CoverageBlocks,
    CoverageSummary,
)

_BLOCKS_PERIOD_S, _SUMMARY_PERIOD_S = 2.0, 4.0
_PACKETS_PER_PERIOD, _PACKET_BYTES = 2, 950  # with its head and signature, still one fragment
_BYTES_PER_KEY, _MAX_BLOCKS_PER_PACKET = 14, 40
_KEYS_PER_PAGE, _LAST_KEY = 64, (1 << 63) - 1
_SENDS = 2  # of a block that this member has changed
_WAIT_PER_PEER_S = 0.4
_RANGE, _ENTRY = struct.Struct("<QQ"), struct.Struct("<QI")
_BLOCKS = msgspec.msgpack.Decoder(
    Annotated[list[tuple[Count, bytes]], Meta(max_length=_MAX_BLOCKS_PER_PACKET)]
)


class CoverageGossip:
    """Exchanges one mission's grid with peers. Not thread-safe."""

    def __init__(
        self, mission: str, grid: CoverageGrid, broadcast: Broadcast, rng: random.Random
    ) -> None:
        self._mission, self._grid, self._broadcast, self._random = mission, grid, broadcast, rng
        self._own: dict[int, int] = {}  # how many more times each changed block is sent
        self._repairs: dict[int, float] = {}  # when to send each block that a peer lacks
        self._heard_at: dict[int, float] = {}  # when each block was last on the air
        self._page_start = 0
        self._blocks_at = self._summary_at = -math.inf

    def share(self, keys: Iterable[int]) -> None:
        """Queues blocks that this member has changed."""
        self._own.update(dict.fromkeys(keys, _SENDS))

    def tick(self, now: float) -> None:
        if now - self._summary_at >= _SUMMARY_PERIOD_S:
            self._summary_at = now
            self._send_summary()
        if now - self._blocks_at >= _BLOCKS_PERIOD_S and (self._own or self._repairs):
            self._blocks_at = now
            self._send_blocks(now)

    def on_blocks(self, message: CoverageBlocks, now: float) -> None:
        try:
            received = _BLOCKS.decode(message.payload)
        except msgspec.DecodeError as error:
            raise BadMessageError(f"its coverage can't be read: {error}") from None
        for key, packed in received:
            cells = unpack_block(key, packed)
            self._grid.merge(key, cells)
            if key in self._grid.blocks and (cells == self._grid.blocks[key]).all():
                self._heard_at[key] = now
                self._repairs.pop(key, None)

    def on_summary(self, message: CoverageSummary, peers: int, now: float) -> None:
        size = len(message.payload) - _RANGE.size
        if not 0 <= size <= _KEYS_PER_PAGE * _ENTRY.size or size % _ENTRY.size:
            raise BadMessageError("its summary of the coverage is cut off, or too long")
        first, last = _RANGE.unpack_from(message.payload)
        theirs = dict(_ENTRY.iter_unpack(message.payload[_RANGE.size :]))
        keys, checksums = self._grid.sorted_keys, self._grid.checksums
        for key in keys[bisect.bisect_left(keys, first) : bisect.bisect(keys, last)]:
            if checksums[key] > theirs.get(key, 0) and key not in self._repairs:
                # The summary may have crossed with the block, which is still changing.
                is_recent = now - self._heard_at.get(key, -math.inf) < _SUMMARY_PERIOD_S
                if not is_recent and key not in self._own:
                    self._repairs[key] = now + self._random.uniform(0, _WAIT_PER_PEER_S * peers)

    def _send_summary(self) -> None:
        first, keys = self._page_start, self._grid.sorted_keys
        start = bisect.bisect_left(keys, first)
        page = keys[start : start + _KEYS_PER_PAGE]
        last = page[-1] if start + len(page) < len(keys) else _LAST_KEY
        self._page_start = 0 if last == _LAST_KEY else last + 1
        entries = b"".join(_ENTRY.pack(key, self._grid.checksums[key]) for key in page)
        self._broadcast(CoverageSummary(self._mission, _RANGE.pack(first, last) + entries), 0)

    def _send_blocks(self, now: float) -> None:
        most = _PACKETS_PER_PERIOD * _MAX_BLOCKS_PER_PACKET
        due = (key for key, at in self._repairs.items() if at <= now and key not in self._own)
        waiting = [*self._own, *heapq.nsmallest(most, due, self._repairs.__getitem__)]
        for _ in range(_PACKETS_PER_PERIOD):
            packet, size = list[tuple[int, bytes]](), 0
            while waiting and len(packet) < _MAX_BLOCKS_PER_PACKET:
                size += len(packed := self._grid.packed(waiting[0])) + _BYTES_PER_KEY
                if packet and size > _PACKET_BYTES:
                    break
                packet.append((key := waiting.pop(0), packed))
                self._heard_at[key] = now
                self._repairs.pop(key, None)
                if (left := self._own.pop(key, 0) - 1) > 0:
                    self._own[key] = left
            if packet:
                self._broadcast(CoverageBlocks(self._mission, msgspec.msgpack.encode(packet)), 0)
