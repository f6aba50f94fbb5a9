"""What a photo's tags or a video's subtitles say about the camera."""

import math
from dataclasses import dataclass
from datetime import datetime

from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.plane import Place

Size = tuple[int, int]
GPS_ERROR_M = 2.5  # a standard deviation, where a file states none
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_WIDESCREEN, _SENSOR_SHAPE = 1.6, 4 / 3


@dataclass(frozen=True)
class Telemetry:
    """One picture's. A field is None where the file says nothing."""

    time: datetime | None = None  # most cameras give no time zone
    place: Place | None = None
    position_error_m: float | None = None
    is_rtk: bool = False
    height: float | None = None  # above the take-off point
    altitude: float | None = None  # above the sea or the ellipsoid
    take_off: Place | None = None
    heading_deg: float | None = None  # clockwise from north
    pitch_deg: float | None = None  # 90 looks straight down
    roll_deg: float | None = None
    calibration: CameraCalibration | None = None
    focal_length_35mm: float | None = None


def checked_place(latitude: float | None, longitude: float | None) -> Place | None:
    """Returns None for what can't be a position, such as the zeros that stand for no fix."""
    if latitude is None or longitude is None or not (latitude or longitude):
        return None
    return (latitude, longitude) if abs(latitude) <= 90 and abs(longitude) <= 180 else None


def checked_time(time: datetime | None) -> datetime | None:
    """Returns None for what a clock shows that has never been set."""
    return time if time and 2001 <= time.year <= 2200 else None


def lens_of(focal_length_35mm: float, size: Size) -> CameraCalibration:
    """Converts a 35 mm equivalent focal length, which refers to the whole sensor's diagonal."""
    short, long = sorted(size)
    # A widescreen picture is the middle of a taller sensor.
    sensor = long / _SENSOR_SHAPE if long > _WIDESCREEN * short else short
    focal = focal_length_35mm * math.hypot(long, sensor) / _FILM_DIAGONAL_MM
    return CameraCalibration.from_fov(size, math.degrees(2 * math.atan(size[0] / 2 / focal)))


def number(value: object) -> float | None:
    """Parses a tag's value. Returns None unless it is a finite number."""
    try:
        parsed = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return parsed if abs(parsed) < 1e9 else None
