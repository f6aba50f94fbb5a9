"""A photo, a video or a bag's frames, with the means to place each picture."""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_perception.flights.options import FlightOptions
from edge_perception.flights.poses import CameraPose
from edge_perception.flights.telemetry import Size
from edge_perception.imaging.pictures import Picture

NO_TIME = "no time of recording; that of the file is used"
_BLOCK_BYTES, _JPEG_BLOCKS, _MAX_BLOCKS = 1 << 17, 3, 256
_MIN_TRACKED_FPS = 2.9  # the map ends a track after a longer gap
_GAP_SHARE = 0.86  # of the wanted period, so that the frames' own period rounds it either way


# Takes a shot's time, size and stamp. The times never go back.
Locate = Callable[[float, Size, float | None], CameraPose]


class Shot(NamedTuple):
    """One picture that is still to be decoded."""

    time_s: float  # since the start of its footage
    size: Size
    picture: Callable[[], Picture]  # safe on any thread; may raise BadFrameError
    problem: str = ""  # why it can't be trusted
    stamp: float | None = None  # of a bag's frame, whose time is that of its recording


@dataclass(frozen=True, eq=False)
class Footage:
    name: str
    identity: str  # the same wherever its file is copied
    started_at: float  # Unix time
    shots: Callable[[float], Iterable[Shot]]  # from a time on
    pose: Locate
    pixels: int  # of each picture
    count: int = 1  # of its shots, roughly
    fps: float = 0.0  # of its shots; 0 for a photo
    rotation_deg: int = 0  # makes them upright
    is_thermal: bool = False

    @property
    def is_tracked(self) -> bool:
        return self.fps >= _MIN_TRACKED_FPS

    def name_at(self, time_s: float) -> str:
        minutes, seconds = divmod(max(int(time_s), 0), 60)
        return f"{self.name} at {minutes}:{seconds:02}" if self.fps else self.name


Series = list[Footage]  # of one camera in one flight, in order


def identity_of(*files: Path) -> str:
    """Digests the files' sizes and samples of their content, which is quick on a slow card too."""
    digest = hashlib.sha256()
    for path in files:
        size = path.stat().st_size
        with path.open("rb") as file:
            # Any change to a JPEG moves all that follows it. Other files are read whole, if small.
            blocks = _JPEG_BLOCKS if file.read(2) == b"\xff\xd8" else _MAX_BLOCKS
            blocks = min(blocks, size // _BLOCK_BYTES + 1)
            for start in np.linspace(0, max(size - _BLOCK_BYTES, 0), blocks).astype(int).tolist():
                file.seek(start)
                digest.update(b"%d " % size + file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:32]


def min_gap_s(fps: float) -> float:
    """The least time between the frames that are searched."""
    return _GAP_SHARE / fps


def sampled_fps(recorded_fps: float, wanted_fps: float) -> float:
    return recorded_fps / math.ceil(min_gap_s(wanted_fps) * recorded_fps)


def decoded_shot(time_s: float, picture: Picture) -> Shot:
    return Shot(time_s, (picture.width, picture.height), lambda: picture)


def unix_time(time: datetime, options: FlightOptions) -> tuple[float, str]:
    """Also returns what to tell the user, if its time zone had to be assumed."""
    if time.tzinfo or options.time_zone:
        return time.replace(tzinfo=time.tzinfo or options.time_zone).timestamp(), ""
    local = time.astimezone()
    assumed = f"no time zone; this computer's, UTC{local:%z}, is assumed. Give --time-zone"
    return local.timestamp(), assumed
