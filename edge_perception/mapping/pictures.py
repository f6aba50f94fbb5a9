"""A candidate's picture: a JPEG of it and its surroundings, with its box in a JPEG comment.

The comment passes unchanged through released members and their logs. Their own pictures have none.
"""

import re
import struct
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from edge_perception.errors import BadFrameError
from edge_perception.imaging.compressed import Jpeg
from edge_perception.mesh.protocol import BadMessageError, safe_text

MAX_PICTURE_BYTES, MAX_PICTURE_SIDE = 8192, 192
_QUALITIES = 75, 55, 30, 10  # the first that fits is taken
_THUMBNAIL_SIDE, _THUMBNAIL_MARGIN, _THUMBNAIL_QUALITY = 56, 0.12, 55
_START, _COMMENT_MARKER = b"\xff\xd8", b"\xff\xfe"
_COMMENT = re.compile(rb"\xff\xfe..box (\d{1,3}) (\d{1,3}) (\d{1,3}) (\d{1,3}) (\d{1,3});", re.S)
_SOURCE, _MAX_SOURCE_BYTES = re.compile(rb"from ([^\0]*)\0"), 200  # follows the box
_COMMENT_AT = 20  # after the JFIF segment, which must come first


class Subject(NamedTuple):
    """What a picture was taken of."""

    box: tuple[int, ...]  # corners, in the picture's pixels
    score: int  # the detector's, in percent; less if the frame's edge has cut the picture


def encode_picture(
    bgr: np.ndarray, box: np.ndarray, score: float, max_bytes: int = MAX_PICTURE_BYTES
) -> bytes:
    corners = np.rint(np.clip(box, 0, bgr.shape[1::-1] * 2)).astype(int).tolist()
    text = b"box %d %d %d %d %d;" % (*corners, round(min(max(score, 0), 1) * 100))
    jpegs = (_jpeg(bgr, quality) for quality in _QUALITIES)
    pictures = (j[:_COMMENT_AT] + _comment(text) + j[_COMMENT_AT:] for j in jpegs)
    return next(each for each in pictures if len(each) + _MAX_SOURCE_BYTES + 6 <= max_bytes)


def with_source(jpeg: bytes, name: str) -> bytes:
    """Adds the name of the photo or video to what `encode_picture` gave, which leaves room."""
    if not (match := _COMMENT.match(jpeg, _COMMENT_AT)) or source_of(jpeg):
        return jpeg
    text = match[0][4:] + b"from %s\0" % safe_text(name).encode()[-_MAX_SOURCE_BYTES:]
    return jpeg[:_COMMENT_AT] + _comment(text) + jpeg[match.end() :]


def source_of(jpeg: bytes) -> str:
    box = _COMMENT.match(jpeg, _COMMENT_AT)
    source = box and _SOURCE.match(jpeg, box.end())
    return safe_text(source[1].decode(errors="ignore")) if source else ""


def check_picture(jpeg: bytes) -> None:
    if len(jpeg) > MAX_PICTURE_BYTES or not jpeg.startswith(_START):
        raise BadMessageError("a picture is too large, or is not a JPEG")


def subject_of(jpeg: bytes) -> Subject | None:
    if not (match := _COMMENT.match(jpeg, _COMMENT_AT)):
        return None
    *box, score = map(int, match.groups())
    return Subject(tuple(box), score)


def score_of(jpeg: bytes) -> int:
    subject = subject_of(jpeg)
    return subject.score if subject else 0


def decode_picture(jpeg: bytes) -> np.ndarray:
    """Returns BGR pixels, or raises BadFrameError."""
    picture = Jpeg(jpeg)
    if max(picture.width, picture.height) > MAX_PICTURE_SIDE:
        raise BadFrameError(f"the picture is {picture.width}x{picture.height}")
    return picture.bgr(np.empty((picture.height, picture.width, 3), np.uint8))


@lru_cache(maxsize=1 << 15)  # more than a full map has targets
def thumbnail_of(jpeg: bytes) -> bytes:
    """Cuts the surroundings off. A released member's picture is a thumbnail already."""
    if not (subject := subject_of(jpeg)):
        return jpeg
    left, top, right, bottom = subject.box
    margin = round(_THUMBNAIL_MARGIN * max(right - left, bottom - top, 0)) + 2
    rows = slice(max(top - margin, 0), bottom + margin)
    columns = slice(max(left - margin, 0), right + margin)
    with suppress(BadFrameError):
        if (part := decode_picture(jpeg)[rows, columns]).size:
            zoom = min(_THUMBNAIL_SIDE / max(part.shape[:2]), 1)
            size = tuple(max(1, round(side * zoom)) for side in part.shape[1::-1])
            return _jpeg(cv2.resize(part, size, interpolation=cv2.INTER_AREA), _THUMBNAIL_QUALITY)
    return b""


def _comment(text: bytes) -> bytes:
    return _COMMENT_MARKER + struct.pack(">H", len(text) + 2) + text


def _jpeg(bgr: np.ndarray, quality: int) -> bytes:
    options = cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1
    return cv2.imencode(".jpg", bgr, options)[1].tobytes()
