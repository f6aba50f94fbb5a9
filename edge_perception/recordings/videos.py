"""Video files, as OpenCV opens them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2

from edge_perception.errors import UserError
from edge_perception.imaging.pictures import VideoPicture
from edge_perception.recordings.base import Source, SourceFrame, Warn

SUFFIXES = {
    ".mp4",
    ".mov",
    ".m4v",
    ".mkv",
    ".avi",
    ".webm",
    ".mts",
    ".m2ts",
    ".ts",
    ".mpg",
    ".mpeg",
}
SUFFIXES |= {".wmv", ".flv", ".3gp", ".mxf", ".mjpg", ".mjpeg", ".h264", ".264", ".h265", ".hevc"}
DEFAULT_FPS = 30.0
_ROUNDING_S = 1e-3
_SEEK_BEYOND_S, _SEEK_EARLY_S = 10.0, 2.0
_TEXT_CODEC = int.from_bytes(b"ansi", "little")  # FFmpeg would render a text file as video


class Video(Source):
    def __init__(self, path: Path, warn: Warn) -> None:
        super().__init__(path.name, warn)
        self.files = [path]
        self._path = str(path.resolve())  # so that a colon in a name isn't taken for a protocol
        if self._path.encode(errors="ignore").decode() != self._path:  # OpenCV would crash
            raise UserError(f"OpenCV can't open {path}, whose name isn't UTF-8; rename it")
        capture = cv2.VideoCapture(self._path)
        if not capture.grab() or int(capture.get(cv2.CAP_PROP_FOURCC)) == _TEXT_CODEC:
            raise UserError(f"{path} is not an image, a bag or a video that OpenCV can read")
        self.fps = fps_of(capture)
        self.count = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT))) or None

    def undecoded_frames(self) -> Iterator[SourceFrame]:
        return self.sampled_frames()

    def sampled_frames(self, min_gap_s: float = 0.0, start_s: float = 0.0) -> Iterator[SourceFrame]:
        """Yields frames from `start_s` on, at least `min_gap_s` apart."""
        capture = cv2.VideoCapture(self._path)
        count, time_s, due_s = 0, -1 / self.fps, start_s
        if start_s > _SEEK_BEYOND_S:
            capture.set(cv2.CAP_PROP_POS_MSEC, (start_s - _SEEK_EARLY_S) * 1e3)
            # Where a container can't be searched, as raw H.264 can't, it is read from the start.
            if not (capture.grab() and 0 < capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3 < start_s):
                capture = cv2.VideoCapture(self._path)
        while capture.grab():
            stated = capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3
            time_s = stated if stated > time_s else time_s + 1 / self.fps
            count += 1
            if time_s >= due_s - _ROUNDING_S and (pixels := capture.retrieve()[1]) is not None:
                due_s = time_s + min_gap_s
                yield SourceFrame(self.name, time_s, partial(VideoPicture, pixels))
        # For some containers the count is an estimate from the duration.
        if self.count and max(count, time_s * self.fps + 1) < 0.98 * self.count - 2:
            self.warn(f"{self.name} ends after {count} of {self.count} frames; it may be cut off")


def fps_of(capture: cv2.VideoCapture) -> float:
    fps = capture.get(cv2.CAP_PROP_FPS)
    return fps if 0 < fps <= 1000 else DEFAULT_FPS
