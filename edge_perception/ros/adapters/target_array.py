"""Serialises edge_perception/TargetArray. Through rclpy's classes, a full map takes seconds."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edge_perception.imaging.frame import Header
from edge_perception.mapping.entries import DISMISSED
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.store import Mission
from edge_perception.serialization import cdr

_LENGTH, _SCORE = struct.Struct("<I"), struct.Struct("<f")
_PLACE, _AGE = struct.Struct("<2d f"), struct.Struct("<f ? 3x")


class _Parts(NamedTuple):
    """The parts of a target that stay the same from one message to the next."""

    target: Target
    before_place: bytes  # which is aligned to eight bytes
    before_age: bytes
    thumbnail: bytes


class TargetArrayWriter:
    def __init__(self) -> None:
        self._parts: dict[str, _Parts] = {}

    def write(
        self, stamp_ns: int, mission: Mission, targets: Sequence[Target], now: float
    ) -> bytes:
        old, self._parts = self._parts, {}
        body = bytearray(cdr.header(Header(stamp_ns, "wgs84")) + _strings(mission))
        for is_dismissed in (False, True):
            listed = [target for target in targets if (target.status == DISMISSED) == is_dismissed]
            body += _LENGTH.pack(len(listed))
            for target in listed:
                parts = old.get(target.id)
                if parts is None or parts.target is not target:
                    parts = _serialised(target)
                self._parts[target.id] = parts
                body += parts.before_place
                body += bytes(-len(body) % 8) + parts.before_age
                body += _AGE.pack(now - target.seen_at, target.in_view(now))
                body += parts.thumbnail
        return cdr.message(body)


def _serialised(target: Target) -> _Parts:
    names = _strings([target.id]) + _sequence(target.aliases) + _strings([target.label])
    place = _PLACE.pack(target.latitude, target.longitude, target.uncertainty_m)
    return _Parts(
        target,
        names + _SCORE.pack(target.score) + _strings([target.status]),
        place + _sequence(target.seen_by),
        cdr.padded(_LENGTH.pack(len(target.thumbnail)) + target.thumbnail),
    )


def _strings(texts: Iterable[str]) -> bytes:
    return b"".join([cdr.padded(cdr.string(text)) for text in texts])


def _sequence(texts: Sequence[str]) -> bytes:
    return _LENGTH.pack(len(texts)) + _strings(texts)
