"""Decodes JPEG, PNG and the like, which it recognises by their bytes."""

import struct
from contextlib import suppress

import cv2
import numpy as np

from edge_perception.errors import BadFrameError
from edge_perception.imaging.encodings import RawDecoder, check_size
from edge_perception.imaging.pictures import Interleaved, Picture

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_PNG_START = b"\x89PNG\r\n\x1a\n"
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_REDUCTIONS = {8: 64, 4: 32, 2: 16, 1: 0}  # ratio: its bit in the IMREAD_REDUCED_* flags


def decode_compressed(data: bytes, decoder: RawDecoder, upright: bool = False) -> Picture:
    """Opens an encoded image. `upright` applies its EXIF orientation, as a photo viewer would."""
    if data.startswith(_JPEG_START):
        jpeg = Jpeg(data)
        if not upright:
            return jpeg
    elif data.startswith(_PNG_START) and len(data) >= 24:
        check_size(*struct.unpack_from(">II", data, 16))
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    pixels = _imdecode(data, flags if upright else flags | cv2.IMREAD_IGNORE_ORIENTATION)
    check_size(pixels.shape[1], pixels.shape[0])
    return decoder.from_array(pixels)


class Jpeg(Picture):
    """A JPEG that is decoded on demand, and shrunk meanwhile. Opening reads only the header."""

    compressed = True

    def __init__(self, data: bytes) -> None:
        if not data.startswith(_JPEG_START):
            raise BadFrameError(f"its {len(data)} bytes are not a JPEG")
        header = _find_frame_header(data)
        self.height, self.width = struct.unpack_from(">HH", data, header + 5)
        check_size(self.width, self.height)
        # libjpeg would fill the rest with grey, where a person would go unseen.
        if data.rfind(_JPEG_END, header) < 0:
            raise BadFrameError("the JPEG data is cut off")
        self._data = data
        self._full_size: Picture | None = None
        self._decoded: Picture | None = None  # by `decode`

    def decode(self, longer_side: int) -> None:
        ratio = max(self.width, self.height) / longer_side
        self._decoded = self._decode_reduced(cv2.IMREAD_COLOR, ratio)
        if ratio < 2:
            self._full_size = self._decoded

    def gray(self, out: np.ndarray) -> np.ndarray:
        return self._large_enough(cv2.IMREAD_GRAYSCALE, out).gray(out)

    def bgr(self, out: np.ndarray) -> np.ndarray:
        return self._large_enough(cv2.IMREAD_COLOR, out).bgr(out)

    def crop(self, left: int, top: int, right: int, bottom: int) -> Picture:
        if self._full_size is None:
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
            self._full_size = Interleaved(_imdecode(self._data, flags))
        return self._full_size.crop(left, top, right, bottom)

    def _large_enough(self, flags: int, out: np.ndarray) -> Picture:
        height, width = min(out.shape[0], self.height), min(out.shape[1], self.width)
        if (decoded := self._decoded) and decoded.width >= width and decoded.height >= height:
            return decoded
        return self._decode_reduced(flags, min(self.width / width, self.height / height))

    def _decode_reduced(self, flags: int, max_ratio: float) -> Picture:
        reduction = next(bit for ratio, bit in _REDUCTIONS.items() if ratio <= max(1, max_ratio))
        return Interleaved(_imdecode(self._data, flags | reduction | cv2.IMREAD_IGNORE_ORIENTATION))


def _find_frame_header(data: bytes) -> int:
    offset = 2
    while 0 <= (offset := data.find(b"\xff", offset)) < len(data) - 9:
        marker = data[offset + 1]
        if marker in _FRAME_MARKERS:
            return offset
        offset += 1 if marker == 0xFF else 2 + int.from_bytes(data[offset + 2 : offset + 4], "big")
    raise BadFrameError("the JPEG data has no frame header")


def _imdecode(data: bytes, flags: int) -> np.ndarray:
    with suppress(cv2.error):
        if (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is not None:
            return pixels
    raise BadFrameError(f"its {len(data)} bytes are not a JPEG, PNG or other known picture")
