"""Splits a message into fragments of one packet each, with parity for those that get lost.

One lost IP fragment would lose a whole picture, and sending again would cost a round trip.
"""

import math
import struct
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_perception.mesh.erasure import parity_fragment, recover_fragments
from edge_perception.mesh.protocol import MAX_PAYLOAD_BYTES, BadMessageError

PROTOCOL_VERSION = 1
FRAGMENT_BYTES = 1200
_HEAD = struct.Struct("<BQIIH")  # version, sender, message number, its length, fragment number
_GROUP_SIZE = 64  # the most fragments that share parity; the work grows with its square
_MAX_LOSS = 0.3
_MAX_MESSAGE_BYTES = MAX_PAYLOAD_BYTES + (1 << 16)
_MAX_OPEN, _MAX_OPEN_BYTES = 1024, 16 << 20


class LinkSample(NamedTuple):
    """What a message's fragments reveal about the link."""

    loss: float = 0.0  # the fraction of them that was missing
    spread_s: float = 0.0  # from the first to the last, which neither delay nor a queue changes


class ReassembledMessage(NamedTuple):
    sender: int
    data: bytes
    link_sample: LinkSample


def parity_count(count: int, loss: float) -> int:
    """Returns how many parity fragments let about 99 messages in 100 survive a packet loss."""
    expected = count * min(loss, _MAX_LOSS) / (1 - min(loss, _MAX_LOSS))
    return math.ceil(expected + 2.5 * math.sqrt(expected))


def split_into_fragments(sender: int, number: int, data: bytes, loss: float) -> list[bytes]:
    count, size, groups = _shape(len(data))
    fragments = [data[n * size : (n + 1) * size].ljust(size) for n in range(count)]
    for n in range(count, count + groups * parity_count(-(-count // groups), loss)):
        row, group = divmod(n - count, groups)
        fragments.append(parity_fragment(fragments[group:count:groups], row))
    head = PROTOCOL_VERSION, sender, number % (1 << 32), len(data)
    return [_HEAD.pack(*head, n) + fragment for n, fragment in enumerate(fragments)]


@dataclass
class _PartialMessage:
    needed: int
    started_at: float
    held: int = 0  # bytes
    indexes: set[int] = field(default_factory=set)
    # Fragments by group, and then by their number within it.
    data: dict[int, dict[int, bytes]] = field(default_factory=lambda: defaultdict(dict))
    parity: dict[int, dict[int, bytes]] = field(default_factory=lambda: defaultdict(dict))


class Reassembler:
    """Rebuilds messages from fragments. When it is full, it drops the oldest unfinished ones."""

    def __init__(self) -> None:
        self._messages: OrderedDict[tuple[int, int, int], _PartialMessage | None] = OrderedDict()
        self._held = 0

    def add(self, packet: bytes, now: float = 0.0) -> ReassembledMessage | None:
        """Takes a fragment. Returns its message if this fragment completes it."""
        key, index, fragment = _parse(packet)
        sender, _, length = key
        count, size, groups = _shape(length)
        if len(fragment) != size or index >= count + groups * _GROUP_SIZE:
            raise BadMessageError("a fragment doesn't fit its message")
        is_whole = count == 1 and index == 0 and key not in self._messages  # as most are
        if key not in self._messages:
            self._messages[key] = None if is_whole else _PartialMessage(count, now)
        while len(self._messages) > _MAX_OPEN or self._held > _MAX_OPEN_BYTES:
            if oldest := self._messages.popitem(last=False)[1]:
                self._held -= oldest.held
        if is_whole:
            return ReassembledMessage(sender, fragment, LinkSample())
        if (message := self._messages.get(key)) is None or index in message.indexes:
            return None
        message.indexes.add(index)
        row, group = divmod(index if index < count else index - count, groups)
        data, parity = message.data[group], message.parity[group]
        if len(data) + len(parity) < len(range(group, count, groups)):
            (data if index < count else parity)[row] = fragment
            message.needed -= 1
            message.held += size
            self._held += size
        if message.needed:
            return None
        self._messages[key] = None
        self._held -= message.held
        fragments = [b""] * count
        for group in range(groups):
            received = message.data[group], message.parity[group]
            fragments[group::groups] = recover_fragments(len(fragments[group::groups]), *received)
        loss = 1 - len(message.indexes) / (max(message.indexes) + 1)
        link_sample = LinkSample(loss, now - message.started_at)
        return ReassembledMessage(sender, b"".join(fragments)[:length], link_sample)


def _parse(packet: bytes) -> tuple[tuple[int, int, int], int, bytes]:
    if packet and packet[0] != PROTOCOL_VERSION:
        raise BadMessageError(f"it has protocol version {packet[0]}, not {PROTOCOL_VERSION}")
    if len(packet) <= _HEAD.size:
        raise BadMessageError("it is cut off")
    _, sender, number, length, index = _HEAD.unpack_from(packet)
    if not 0 < length <= _MAX_MESSAGE_BYTES:
        raise BadMessageError(f"it has {length:,} bytes, and the limit is {_MAX_MESSAGE_BYTES:,}")
    return (sender, number, length), index, packet[_HEAD.size :]


def _shape(length: int) -> tuple[int, int, int]:
    """Returns a message's number of data fragments, their size, and its number of groups."""
    count = -(-length // FRAGMENT_BYTES)
    return count, -(-length // count), -(-count // _GROUP_SIZE)
