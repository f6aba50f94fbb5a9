"""The few CDR primitives that the frame path needs.

Going through rclpy's message classes would copy each picture twice more, and cost a tenth of a
millisecond for each box.
"""

import struct

from edge_perception.errors import BadFrameError
from edge_perception.imaging.frame import Header

_PREFIX = b"\x00\x01\x00\x00"  # plain CDR, little-endian. Alignment counts from its end.
_NANOSECONDS = 1_000_000_000


class CdrReader:
    """Reads a message's fields in order. Raises BadFrameError if it is malformed."""

    def __init__(self, data: bytes) -> None:
        if data[:2] not in (b"\x00\x00", b"\x00\x01"):
            raise BadFrameError("the message is not in CDR")
        self._data = memoryview(data)[len(_PREFIX) :]
        self._order = "<" if data[1] else ">"
        self._offset = 0

    def uint8(self) -> int:
        return self._take(1)[0]

    def uint16(self) -> int:
        self._offset += -self._offset % 2
        return struct.unpack(self._order + "H", self._take(2))[0]

    def int32(self, code: str = "i") -> int:
        self._offset += -self._offset % 4
        return struct.unpack(self._order + code, self._take(4))[0]

    def uint32(self) -> int:
        return self.int32("I")

    def uint64(self) -> int:
        self._offset += -self._offset % 8
        return struct.unpack(self._order + "Q", self._take(8))[0]

    def doubles(self, count: int) -> tuple[float, ...]:
        self._offset += -self._offset % 8
        return struct.unpack(f"{self._order}{count}d", self._take(8 * count))

    def octets(self) -> memoryview:
        return self._take(self.uint32())

    def string(self) -> str:
        return str(self.octets()[:-1], "utf-8", "replace")

    def header(self) -> Header:
        return Header(self.int32() * _NANOSECONDS + self.uint32(), self.string())

    def _take(self, size: int) -> memoryview:
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._data):
            raise BadFrameError("the message is cut off")
        return self._data[start : self._offset]


def string(text: str) -> bytes:
    """Serialises a string, which must start at a multiple of four bytes."""
    encoded = text.encode()
    return struct.pack("<I", len(encoded) + 1) + encoded + b"\0"


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def header(value: Header) -> bytes:
    """Serialises a header, padded to a multiple of four bytes."""
    stamp = struct.pack("<iI", *divmod(value.stamp_ns, _NANOSECONDS))
    return padded(stamp + string(value.frame_id))


def message(*parts: bytes | bytearray | memoryview) -> bytes:
    return b"".join((_PREFIX, *parts))
