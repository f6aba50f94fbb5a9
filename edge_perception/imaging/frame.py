"""A camera frame: a picture with its header."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edge_perception.errors import BadFrameError
from edge_perception.imaging.pictures import Picture

THUMBNAIL_PIXELS = 320 * 240
_USUAL_INPUT_SIDE = 640  # of a model; for a larger one, a JPEG is decoded again


class Header(NamedTuple):
    """The fields of std_msgs/Header."""

    stamp_ns: int = 0
    frame_id: str = ""


@dataclass(frozen=True, eq=False)
class Frame:
    """The input of models and the tracker."""

    picture: Picture
    header: Header
    rotation_deg: int = 0  # the clockwise rotation that makes the picture upright
    thumbnail_pixels: int = THUMBNAIL_PIXELS

    @classmethod
    def of(
        cls,
        picture: Picture,
        header: Header,
        rotation_deg: int = 0,
        thumbnail_pixels: int = THUMBNAIL_PIXELS,
    ) -> "Frame":
        """Builds a frame. Raises BadFrameError if its picture can't be decoded."""
        frame = cls(picture, header, rotation_deg, thumbnail_pixels)
        if picture.compressed:
            if thumbnail_pixels <= THUMBNAIL_PIXELS:  # tiles need it all, which takes too long here
                picture.decode(_USUAL_INPUT_SIDE)
            _ = frame.thumbnail
        return frame

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """A small grey copy for the tracker. Made on demand, so that the model needn't wait."""
        width, height = self.size
        ratio = max(1.0, (width * height / self.thumbnail_pixels) ** 0.5)
        if 1.5 < ratio < 2.2:
            ratio = 2  # OpenCV has a fast path for exact halves
        shape = max(1, round(height / ratio)), max(1, round(width / ratio))
        return self.picture.gray(np.empty(shape, np.uint8))

    @property
    def size(self) -> tuple[int, int]:
        return self.picture.width, self.picture.height


class EncodedFrame(NamedTuple):
    """A frame from a message, before its pixels are decoded or converted."""

    header: Header
    received_ns: int
    picture: Callable[[], Picture]  # may raise BadFrameError
    problem: str = ""  # why the picture can't be trusted

    @classmethod
    def damaged(cls, header: Header, received_ns: int, problem: str) -> "EncodedFrame":
        def fail() -> Picture:
            raise BadFrameError(problem)

        return cls(header, received_ns, fail)


class ReceivedFrame(NamedTuple):
    """A frame as it enters the pipeline."""

    frame: Frame
    at: float  # its arrival, on the pipeline's clock
    dropped: int  # frames since the start
    trace: str  # an id that follows the frame to a server and back
    problem: str = ""  # why the input can't be trusted
    is_continuous: bool = True  # it comes from the same camera as the frame before
