"""Larger pictures of a recorded flight's candidates. They stay on disk, and no radio has them."""

import hashlib
from pathlib import Path

import cv2
import numpy as np

from edge_perception.mapping.pictures import encode_picture, score_of
from edge_perception.system.files import write_atomically

MAX_WIDE_SIDE, _MAX_BYTES = 960, 300_000
_FOLDER = "surroundings"


def save_wide_picture(folder: Path, jpeg: bytes, bgr: np.ndarray, box: np.ndarray) -> None:
    """Stores a wider cut for the map's picture `jpeg`. `box` is in the pixels of `bgr`."""
    if (zoom := MAX_WIDE_SIDE / max(bgr.shape[:2])) < 1:
        bgr, box = cv2.resize(bgr, None, None, zoom, zoom, cv2.INTER_AREA), box * zoom
    wide = encode_picture(bgr, box, score_of(jpeg) / 100, _MAX_BYTES)
    write_atomically(_path(folder, jpeg), wide)


def read_wide_picture(folder: Path, jpeg: bytes) -> bytes | None:
    try:
        return _path(folder, jpeg).read_bytes()
    except OSError:
        return None


def _path(folder: Path, jpeg: bytes) -> Path:
    """Goes by the picture's pixels, so that it is the same with its source's name and without."""
    scan = jpeg[jpeg.find(b"\xff\xda") :]
    return folder / _FOLDER / f"{hashlib.sha256(scan).hexdigest()[:24]}.jpg"
