"""Writes and reads vision_msgs/Detection2DArray."""

import struct
import zlib
from pathlib import Path

import numpy as np

from edge_perception.imaging.detections import UNTRACKED, Detections
from edge_perception.imaging.frame import Header
from edge_perception.serialization import cdr

DEFINITIONS = Path(__file__).with_name("vision_msgs")

_ONE_RESULT = struct.pack("<I", 1)
# The score; a pose at the origin, of which only w is set; no covariance; the box, unrotated.
_NUMBERS = struct.Struct("<d 48x d 288x 2d 8x 2d")


def write_detections(header: Header, detections: Detections) -> bytes:
    head = cdr.header(header)
    body = bytearray(head + struct.pack("<I", len(detections)))
    for (left, top, right, bottom), score, label, track in detections.rows():
        body += bytes(-len(body) % 4) + head + _ONE_RESULT + cdr.string(label)
        body += bytes(-len(body) % 8)
        centre = (left + right) / 2, (top + bottom) / 2
        body += _NUMBERS.pack(score, 1.0, *centre, right - left, bottom - top)
        body += cdr.string("" if track == UNTRACKED else str(track))
    return cdr.message(body)


def read_detections(data: bytes) -> tuple[Header, Detections]:
    """Reads anybody's message, without detections that have no hypothesis, or NaN or infinity."""
    reader, boxes, best, tracks = cdr.CdrReader(data), [], [], []
    header = reader.header()
    for _ in range(reader.uint32()):
        reader.header()
        # A hypothesis is a label, a score, and a pose with its covariance.
        results = [(reader.string(), reader.doubles(44)[0]) for _ in range(reader.uint32())]
        x, y, _, width, height = reader.doubles(5)
        track = _track(reader.string())
        if results:
            boxes.append((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
            best.append(max(results, key=lambda result: result[1]))
            tracks.append(track)
    read = Detections.of(boxes, [score for _, score in best], [name for name, _ in best], tracks)
    return header, read[np.isfinite(read.boxes).all(axis=1) & np.isfinite(read.scores)]


def _track(text: str) -> int:
    if text.isdecimal() and len(text) < 19:
        return int(text)
    return zlib.crc32(text.encode()) if text else UNTRACKED
