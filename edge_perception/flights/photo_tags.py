"""Reads a photo's position, angles, lens and time from its EXIF and XMP tags."""

import math
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from edge_perception.errors import UserError
from edge_perception.flights.exif import Tags, read_tags, tag_number, tag_text
from edge_perception.flights.telemetry import Size, Telemetry, checked_place, checked_time, number
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.plane import Place

_THERMAL = re.compile(r"infrared|thermal|flir|\bxt[ 2s]|h[23]0t|_[tr]\.\w+$|\birx_", re.I)
_MAX_THERMAL_SIDE = 1280
_PANORAMA_SHAPE, _OF_ONE_VIEW = 2, re.compile("Degree|Direction|Focal|Dewarp")
_ROTATIONS = {3: 180, 6: 90, 8: 270}  # by EXIF's orientation
_HALF_TURN = 3
_TURNED = (
    "it has been turned upside down; the gimbal's angles are taken to be of the picture that a "
    "viewer shows. If positions lie on the wrong side of the track, search the original"
)
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_RTK_FIXED, _MIN_RTK_ERROR_M = 50, 0.1


class PhotoTags(NamedTuple):
    telemetry: Telemetry
    size: Size  # of the pixels that the telemetry describes
    rotation_deg: int | None  # makes those upright; None if they are the ones that a viewer shows
    camera: str  # equal for the photos of one camera
    is_thermal: bool
    remark: str = ""  # what has been assumed


def read_photo_tags(path: Path) -> PhotoTags:
    """Raises BadFrameError if the file isn't a picture. Damaged tags count as missing."""
    size, tags = read_tags(path)
    if max(size) >= _PANORAMA_SHAPE * min(size):  # no lens took it, and no gimbal pointed it
        tags = {name: value for name, value in tags.items() if not _OF_ONE_VIEW.search(name)}
    heading, pitch, roll = _angles(tags)
    orientation = number(tags.get("Orientation")) or 1
    # A gimbal's angles are those of the sensor, which is wider than high, whatever a viewer shows.
    is_sensor_frame = pitch is not None and size[0] >= size[1]
    # But half a turn leaves it as wide, and is the sensor's own only if the roll says so.
    is_ambiguous = is_sensor_frame and orientation == _HALF_TURN and abs(roll or 0) < 90
    is_sensor_frame &= not is_ambiguous
    rotation = _ROTATIONS.get(int(orientation)) if is_sensor_frame else None
    if rotation is None and 5 <= orientation <= 8:
        size = size[1], size[0]
    is_rtk = tag_number(tags, "RtkFlag") == _RTK_FIXED
    rtk_error = max(tag_number(tags, "RtkStdLat") or 0, tag_number(tags, "RtkStdLon") or 0)
    telemetry = Telemetry(
        time=checked_time(_time(tags)),
        place=_place(tags),
        position_error_m=max(rtk_error, _MIN_RTK_ERROR_M) if is_rtk else None,
        is_rtk=is_rtk,
        height=tag_number(tags, "RelativeAltitude", "AboveGroundAltitude"),
        altitude=_altitude(tags),
        heading_deg=heading,
        pitch_deg=pitch,
        roll_deg=roll,
        calibration=_factory_calibration(tags, size) or _sensor_calibration(tags, size),
        focal_length_35mm=_focal_length_35mm(tags),
    )
    names = [tag_text(tags, name) for name in ("Model", "BodySerialNumber", "ImageSource")]
    lens_letter = re.findall(r"_([A-Z])$", path.stem.upper())  # DJI's wide, zoom and thermal
    camera = " ".join([*names, *lens_letter, str(sorted(size))])
    description = f"{names[0]} {names[2]} {path.name}"
    remark = _TURNED if is_ambiguous else ""
    return PhotoTags(telemetry, size, rotation, camera, is_thermal(description, size), remark)


def is_thermal(description: str, size: Size) -> bool:
    """Judges by the names of the camera and the file. A colour camera beside it has more pixels."""
    return bool(_THERMAL.search(description)) and max(size) <= _MAX_THERMAL_SIDE


def _sexagesimal(parts: object) -> float | None:
    """Adds up degrees or hours, minutes and seconds."""
    values = [number(part) for part in parts] if isinstance(parts, tuple | list) else [None]
    return None if None in values else sum((v or 0) / 60**n for n, v in enumerate(values))


def _place(tags: Tags) -> Place | None:
    degrees = []
    for name, negative in (("GPSLatitude", "S"), ("GPSLongitude", "W")):
        value, side = _sexagesimal(tags.get(name)), tag_text(tags, f"{name}Ref")[:1].upper()
        # Without its side, a position could be in any of four parts of the world.
        degrees.append(None if value is None or not side else -value if side == negative else value)
    dji = tag_number(tags, "GpsLatitude"), tag_number(tags, "GpsLongitude", "GpsLongtitude")
    if tag_text(tags, "GpsStatus") == "Invalid" or tag_text(tags, "GPSStatus") == "V":
        return None
    exif = checked_place(*degrees)
    # XMP has more digits, but a tool that corrects positions writes only EXIF.
    precise = checked_place(*dji)
    return precise if precise and (not exif or math.dist(precise, exif) < 1e-5) else exif


def _altitude(tags: Tags) -> float | None:
    if (altitude := tag_number(tags, "AbsoluteAltitude")) is not None:
        return altitude
    altitude = tag_number(tags, "GPSAltitude")
    return -altitude if altitude and tags.get("GPSAltitudeRef") in (1, b"\1", "0x01") else altitude


def _angles(tags: Tags) -> tuple[float | None, float | None, float | None]:
    heading, up, roll = (
        tag_number(tags, f"Gimbal{axis}Degree", f"Camera{axis}Degree")
        for axis in ("Yaw", "Pitch", "Roll")
    )
    if not (heading or up or roll):  # some small drones write zeros, however the camera points
        heading = up = roll = None
    if heading is None:
        heading = tag_number(tags, "FlightYawDegree", "GPSImgDirection")
    return heading, None if up is None else -up, roll


def _time(tags: Tags) -> datetime | None:
    with suppress(ValueError, TypeError, OverflowError):
        day = datetime.strptime(tag_text(tags, "GPSDateStamp") + "+0000", "%Y:%m:%d%z")
        return day + timedelta(hours=_sexagesimal(tags.get("GPSTimeStamp")))  # type: ignore[arg-type]
    with suppress(ValueError):
        digits = map(int, re.findall(r"\d{1,4}", tag_text(tags, "UTCAtExposure"))[:6])
        return datetime.strptime(" ".join(map(str, digits)), "%Y %m %d %H %M %S").replace(
            tzinfo=timezone.utc
        )
    for name in ("DateTimeOriginal", "DateTime"):
        for zone, code in ((tag_text(tags, "OffsetTimeOriginal"), "%z"), ("", "")):
            with suppress(ValueError):
                time = datetime.strptime(tag_text(tags, name) + zone, f"%Y:%m:%d %H:%M:%S{code}")
                fraction = number(f"0.{tag_text(tags, 'SubsecTimeOriginal')}") or 0
                return time + timedelta(seconds=fraction % 1)
    return None


def _factory_calibration(tags: Tags, size: Size) -> CameraCalibration | None:
    """DJI's, which is for the full-size picture, and only while its distortion is still there."""
    with suppress(ValueError, UserError):
        fx, fy, dx, dy, *distortion = map(
            float, tag_text(tags, "DewarpData").split(";")[-1].split(",")
        )
        centre = [tag_number(tags, f"CalibratedOpticalCenter{axis}") for axis in "XY"]
        width = tag_number(tags, "ExifImageWidth", "PixelXDimension") or size[0]
        # A tool that resizes may rewrite EXIF's size, but leaves the optical centre.
        if centre[0] and abs(2 * centre[0] / width - 1) > 0.05:
            width = 2 * centre[0]
        full = round(width), round(width * size[1] / size[0])
        matrix = fx, 0, (full[0] - 1) / 2 + dx, 0, fy, (full[1] - 1) / 2 + dy, 0, 0, 1
        if not tag_number(tags, "DewarpFlag") and size[0] >= size[1]:
            return CameraCalibration.of(full, matrix, "plumb_bob", distortion).for_frames(size)
    return None


def _sensor_calibration(tags: Tags, size: Size) -> CameraCalibration | None:
    """From the focal length and the size of a pixel, for a photo without the 35 mm equivalent."""
    focal, per_unit = tag_number(tags, "FocalLength"), tag_number(tags, "FocalPlaneXResolution")
    unit_mm = _MM_PER_UNIT.get(int(tag_number(tags, "FocalPlaneResolutionUnit") or 2))
    if _focal_length_35mm(tags) or not (focal and per_unit and unit_mm):
        return None
    full = max(tag_number(tags, f"ExifImage{side}") or 0 for side in ("Width", "Height")) or max(
        size
    )
    pixels = focal * per_unit / unit_mm * max(size) / full
    fov_deg = math.degrees(2 * math.atan2(size[0] / 2, pixels))
    return CameraCalibration.from_fov(size, fov_deg) if 1 < fov_deg < 150 else None


def _focal_length_35mm(tags: Tags) -> float | None:
    focal = tag_number(tags, "FocalLengthIn35mmFilm") or 0
    # Phones include their digital zoom in it, and drones don't.
    zoom = (tag_number(tags, "DigitalZoomRatio") or 1) if "RelativeAltitude" in tags else 1
    return focal * max(zoom, 1) if focal >= 5 else None
