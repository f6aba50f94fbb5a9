"""A camera's pose at one picture, and what has been assumed where the files say nothing."""

import math
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from edge_perception.errors import UserError
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.telemetry import GPS_ERROR_M, Size, Telemetry, lens_of
from edge_perception.imaging.camera import CameraCalibration, rotation_from_angles
from edge_perception.mapping.navigation import Viewpoint
from edge_perception.mapping.plane import Place
from edge_perception.mapping.terrain.model import Ground
from edge_perception.mapping.terrain.recorded import FlightHeights, tie_heights

STRAIGHT_DOWN = 90.0
_ASSUMED_HEIGHT_M, _ASSUMED_FOCAL_MM, _MIN_HEIGHT_M = 50.0, 24.0, 1.0
# Standard deviations, of what a file does state.
_GIMBAL_ERROR, _COMPASS_ERROR = math.radians(1), math.radians(3)
_MIN_HEIGHT_ERROR_M, _FLAT_GROUND_ERROR = 1.0, 0.05  # the second is a share of the height


class Lack(Enum):
    """Something that a picture's files don't say, with what is done about it."""

    PITCH = (
        "no gimbal angle; the camera is taken to look straight down, with a wide uncertainty and "
        "no coverage. Give --camera-pitch, which is 90 for straight down"
    )
    HEADING = (
        "no heading, and no neighbour shows it; the top is taken to be north, with a wide "
        "uncertainty and no coverage. Give --heading"
    )
    HEIGHT = (
        f"no height above the ground; {_ASSUMED_HEIGHT_M:.0f} m is assumed, with a wide "
        "uncertainty and no coverage. Give --height"
    )
    LENS = (
        f"no focal length; {_ASSUMED_FOCAL_MM:.0f} mm equivalent is assumed, with a wider "
        "uncertainty and no coverage. Give --fov or --calibration"
    )


class CameraPose(NamedTuple):
    camera: CameraCalibration
    place: Place | None  # of the aircraft
    view: Viewpoint | None
    problem: str = ""  # why there is no view, or what may be wrong with it
    lacks: frozenset[Lack] = frozenset()  # and that the view's errors leave out
    heading_error: float = 0.0  # in radians, beyond the view's error of every angle


class TaggedCamera:
    """Makes the poses of one flight's pictures from their telemetry."""

    def __init__(self, flight: list[Telemetry], options: FlightOptions) -> None:
        placed = [each for each in flight if each.place]
        self._options, self._tie = options, None
        self.remarks = _unused_options(placed, options) if placed else []
        try:
            self._tie = _tie_to_terrain(placed, options)
            self.remarks += [self._tie.explanation] if self._tie else []
        except UserError as error:  # a card may hold flights from elsewhere too
            self.remarks.append(f"the ground is taken to be flat: {error}")

    def pose(self, telemetry: Telemetry, size: Size) -> CameraPose:
        options = self._options
        camera, lacks = choose_lens(telemetry, size, options)
        if telemetry.place is None:
            return CameraPose(camera, None, None, "no position is recorded")
        pitch = options.camera_pitch if telemetry.pitch_deg is None else telemetry.pitch_deg
        lacks |= {Lack.PITCH} if pitch is None else set()
        heading = options.heading if telemetry.heading_deg is None else telemetry.heading_deg
        lacks |= {Lack.HEADING} if heading is None else set()
        rotation = rotation_from_angles(
            options.rotation if telemetry.roll_deg is None else telemetry.roll_deg,
            STRAIGHT_DOWN if pitch is None else pitch,
            90 - (heading or 0),
        )
        height = math.nan if telemetry.height is None else telemetry.height
        errors = telemetry.position_error_m or GPS_ERROR_M, _GIMBAL_ERROR, _MIN_HEIGHT_ERROR_M
        view = Viewpoint(*telemetry.place, height, rotation, *errors)
        if self._tie:
            view = self._tie.on_terrain(view, _or_nan(telemetry.altitude))
        if not view.height >= _MIN_HEIGHT_M:  # as after a take-off from a cliff
            lacks |= set() if options.height else {Lack.HEIGHT}
            view = at_height(view, options.height or _ASSUMED_HEIGHT_M, options)
        if view.ground is None:
            error = math.hypot(view.height_error, _FLAT_GROUND_ERROR * view.height)
            view = view._replace(height_error=error)
        return CameraPose(camera, telemetry.place, view, "", frozenset(lacks), _COMPASS_ERROR)


def choose_lens(
    telemetry: Telemetry, size: Size, options: FlightOptions
) -> tuple[CameraCalibration, set[Lack]]:
    """Prefers the user's calibration where its shape fits, then the file's, then `fov`."""
    for calibration in filter(None, (options.calibration, telemetry.calibration)):
        with suppress(UserError):
            return calibration.for_frames(size), set()
    if telemetry.focal_length_35mm:
        return lens_of(telemetry.focal_length_35mm, size), set()
    if options.fov:
        return CameraCalibration.from_fov(size, options.fov), set()
    return lens_of(_ASSUMED_FOCAL_MM, size), {Lack.LENS}


def at_height(view: Viewpoint, height: float, options: FlightOptions) -> Viewpoint:
    """Returns the view from another height above the ground right below."""
    place, ground = (view.latitude, view.longitude), None
    if options.terrain and math.isfinite(level := float(options.terrain.elevation(*place))):
        ground = Ground(options.terrain, place, level + height, height)
    return view._replace(height=height, ground=ground)


def _unused_options(flight: list[Telemetry], options: FlightOptions) -> list[str]:
    """Says which of the given options fill no gap, lest the user rely on them."""
    heights = [_or_nan(each.height) >= _MIN_HEIGHT_M for each in flight]
    lenses = [each.calibration or each.focal_length_35mm for each in flight]
    given_and_stated: dict[str, tuple[object, Iterable[object]]] = {
        "--height": (options.height, heights),
        "--heading": (options.heading, [each.heading_deg is not None for each in flight]),
        "--camera-pitch": (options.camera_pitch, [each.pitch_deg is not None for each in flight]),
        "--fov": (options.fov, lenses),
    }
    return [
        f"{name} isn't used, since the files state their own"
        for name, (given, stated) in given_and_stated.items()
        if given is not None and all(stated)
    ]


def _tie_to_terrain(flight: list[Telemetry], options: FlightOptions) -> FlightHeights | None:
    relative = [_or_nan(each.height) for each in flight]
    absolute = [_or_nan(each.altitude) for each in flight]
    is_rtk = 2 * sum(each.is_rtk for each in flight) > len(flight)
    if options.height and all(map(math.isnan, relative)) and not is_rtk:
        return None  # the user knows better than an altitude above some other sea level
    if options.terrain is None or all(map(math.isnan, relative + absolute)):
        return None
    homes = [each.take_off for each in flight if each.take_off]
    on_ground = [flight[0].place] if abs(relative[0]) < _MIN_HEIGHT_M else []
    take_off = next(iter(homes + on_ground), options.take_off)
    places = [each.place for each in flight if each.place]
    return tie_heights(options.terrain, places, relative, absolute, take_off, is_rtk)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
