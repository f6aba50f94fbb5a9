"""Decodes a video stream's packets, as cameras publish and record them. Needs PyAV."""

import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

from edge_perception.errors import BadFrameError, UserError, one_line
from edge_perception.imaging.encodings import check_size
from edge_perception.imaging.frame import EncodedFrame, Header
from edge_perception.imaging.pictures import Picture, VideoPicture

_START_CODES = b"\0\0\1", b"\0\0\0\1"
# H.264 and H.265 are recognised by their bytes: the NAL units of a parameter set, and of a slice.
_PARAMETER_SETS = {
    "h264": re.compile(rb"\0\0\x01[\x27\x47\x67]"),
    "hevc": re.compile(rb"\0\0\x01\x40"),
}
_SLICES = {
    "h264": re.compile(rb"\0\0\x01[\x01\x21\x41\x61\x25\x45\x65]"),
    "hevc": re.compile(rb"\0\0\x01[\x00-\x3f]"),
}
_BY_NAME = {"av1": "libdav1d", "vp9": "vp9"}
_MAX_DELAYED_FRAMES = 32
_MAX_REORDERING_NS = 500_000_000  # a longer step back is a bag that loops
_GAP_PERIODS = 2.5
_DAMAGED = "video packets were lost or damaged, so the picture may be wrong"
_MAX_PARAMETER_BYTES = 1 << 16


def is_video_packet(data: bytes, stated_format: str = "") -> bool:
    return data.startswith(_START_CODES) or bool(_codec_of(data, stated_format))


class VideoDecoder:
    """Takes every packet of one stream in order, each a whole frame. Not thread-safe."""

    def __init__(self) -> None:
        try:
            import av
        except ImportError:
            raise UserError("video needs PyAV: pip install av") from None
        self.is_damaged = False  # set it when a packet is lost; the next keyframe clears it
        self._av: Any = av
        self._codec: Any = None
        self._name, self._held, self._count = "", b"", 0
        # Some drivers stamp a packet with its frame's exposure, and others as they send it.
        self._stamps_reordered, self._stamp_ns = False, 0
        self._shown_ns: deque[int] = deque(maxlen=16)
        self._delayed: dict[int, tuple[Header, int]] = {}  # by the packet's number

    def decode(
        self, data: bytes, stated_format: str, header: Header, received_ns: int
    ) -> list[EncodedFrame]:
        """Returns the frames that this packet completes, which may be none, or earlier ones."""
        if (name := _codec_of(data, stated_format)) and name != self._name:
            self._name, self._codec = name, self._av.CodecContext.create(name, "r")
            self._codec.thread_type = "SLICE"  # frame threads would each delay a frame
        if self._codec is None:
            problem = "waiting for a keyframe of H.264 or H.265"
            if not is_video_packet(data):
                problem = f"its {stated_format!r:.40} is not H.264 or H.265 in Annex B, AV1 or VP9"
            return [EncodedFrame.damaged(header, received_ns, problem)]
        if self._name in _SLICES and is_video_packet(data) and not _SLICES[self._name].search(data):
            self._held = (self._held + data)[-_MAX_PARAMETER_BYTES:]  # parameter sets, sent alone
            return []
        packet, self._held = self._av.Packet(self._held + data), b""
        packet.pts = self._count = self._count + 1
        self._delayed[self._count] = header, received_ns
        self._stamps_reordered |= 0 < self._stamp_ns - header.stamp_ns < _MAX_REORDERING_NS
        self._stamp_ns = header.stamp_ns
        try:
            frames = list(self._frames(packet)) if packet.size else []  # an empty one would flush
        except self._av.FFmpegError as error:
            self.is_damaged = True
            problem = f"the video packet is damaged: {one_line(error, 100)}"
            return [EncodedFrame.damaged(*self._delayed.pop(self._count), problem)]
        return [*self._given_up(self._count - _MAX_DELAYED_FRAMES), *frames]

    def flush(self) -> list[EncodedFrame]:
        """Returns the frames that the decoder still holds at the end of a recording."""
        return [*(self._frames(None) if self._codec else ()), *self._given_up(self._count)]

    def _frames(self, packet: Any) -> Iterator[EncodedFrame]:
        for frame in self._codec.decode(packet):
            if frame.pts not in self._delayed:
                continue
            header, received_ns = self._take_times(frame.pts)
            self.is_damaged |= self._follows_a_gap(header.stamp_ns)
            self.is_damaged = frame.is_corrupt or (self.is_damaged and not frame.key_frame)
            problem = _DAMAGED if self.is_damaged else ""
            yield EncodedFrame(header, received_ns, partial(_picture_of, frame), problem)

    def _follows_a_gap(self, stamp_ns: int) -> bool:
        """Notices lost packets by the stamps, since a decoder hides them and a bag can't tell."""
        self._shown_ns.append(stamp_ns)
        *earlier, last = [b - a for a, b in pairwise(self._shown_ns)] or [0]
        return bool(earlier) and 0 < _GAP_PERIODS * median(earlier) < last

    def _take_times(self, number: int) -> tuple[Header, int]:
        """Returns a shown frame's header and time. B-frames are shown before some sent earlier."""
        if not self._codec.has_b_frames:
            return self._delayed.pop(number)
        headers, times = map(list, zip(*self._delayed.values(), strict=True))
        header = headers.pop(list(self._delayed).index(number) if self._stamps_reordered else 0)
        del self._delayed[number]
        self._delayed = dict(zip(self._delayed, zip(headers, times[1:], strict=True), strict=True))
        return header, times[0]

    def _given_up(self, last: int) -> Iterator[EncodedFrame]:
        for number in [number for number in self._delayed if number <= last]:
            problem = "the video packet gave no picture, since one that it needs is missing"
            yield EncodedFrame.damaged(*self._delayed.pop(number), problem)


def _codec_of(data: bytes, stated_format: str) -> str:
    """Names the decoder, or returns "" if this packet doesn't tell."""
    if data.startswith(_START_CODES):
        return next((name for name, unit in _PARAMETER_SETS.items() if unit.search(data)), "")
    return next((name for part, name in _BY_NAME.items() if part in stated_format.lower()), "")


def _picture_of(frame: Any) -> Picture:
    check_size(frame.width, frame.height)
    try:
        return VideoPicture(frame.to_ndarray(format="bgr24"))
    except ValueError as error:
        raise BadFrameError(f"can't convert the video's {frame.format.name}: {error}") from None
