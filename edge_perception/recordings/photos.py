"""Image files, read one after another."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from edge_perception.errors import BadFrameError
from edge_perception.imaging.compressed import decode_compressed
from edge_perception.imaging.encodings import RawDecoder
from edge_perception.imaging.pictures import Picture
from edge_perception.recordings.base import Source, SourceFrame, Warn

SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".jpe",
    ".mpo",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".pgm",
    ".ppm",
}
CAMERA_FOLDER = "dcim"
_SAMPLED_PAIRS = 7
_MIN_CORRELATION = 0.7  # between neighbours in a sequence


class Photos(Source):
    fps = 10.0

    def __init__(self, path: Path, files: list[Path], warn: Warn) -> None:
        super().__init__(path.resolve().name, warn)
        self.files, self.count = files, len(files)

    def undecoded_frames(self) -> Iterator[SourceFrame]:
        decoder = RawDecoder()
        for index, path in enumerate(self.files):
            yield SourceFrame(path.name, index / self.fps, partial(read_photo, path, decoder))

    def is_sequence(self, frame: SourceFrame | None = None) -> bool:
        return self._looks_like_a_sequence

    @cached_property
    def _looks_like_a_sequence(self) -> bool:
        """Guesses from whether neighbouring photos have the same size and look alike."""
        pairs = len(self.files) - 1
        starts = range(0, pairs, max(1, pairs // _SAMPLED_PAIRS))
        votes = [_alike(self.files[start], self.files[start + 1]) for start in starts]
        return votes.count(True) > votes.count(False)


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_photo(path: Path, decoder: RawDecoder, upright: bool = True) -> Picture:
    """Decodes a file, or raises BadFrameError. `upright` applies its EXIF orientation."""
    decoder.name = path.name
    try:
        return decode_compressed(path.read_bytes(), decoder, upright)
    except OSError as error:
        raise BadFrameError(error.strerror) from error


def _alike(*paths: Path) -> bool | None:
    """Correlates two photos' coarse brightness. None if one is damaged."""
    try:
        first, second = (read_photo(path, RawDecoder()) for path in paths)
    except BadFrameError:
        return None
    if (first.width, first.height) != (second.width, second.height):
        return False
    a, b = (p.gray(np.empty((96, 128), np.uint8)).reshape(12, 8, 16, 8) for p in (first, second))
    a, b = (cells.mean(axis=(1, 3)) - cells.mean() for cells in (a, b))
    return bool((a * b).sum() >= _MIN_CORRELATION * np.linalg.norm(a) * np.linalg.norm(b))
