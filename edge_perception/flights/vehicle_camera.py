"""Places a camera by its vehicle's recorded reports, with the objects that do so in flight."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.errors import BadFrameError, joined
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.poses import STRAIGHT_DOWN, CameraPose, Lack, choose_lens
from edge_perception.flights.telemetry import Size, Telemetry
from edge_perception.imaging.camera import rotation_from_angles
from edge_perception.mapping.mount import heading_of
from edge_perception.mapping.navigation import Navigation, Viewpoint
from edge_perception.mapping.terrain.altimeter import Altimeter
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.mapping import LocationSettings, MountSettings

LEVEL = "level"  # a gimbal that only takes out the vehicle's roll and pitch, and reports nothing
_LOOK_AHEAD_S, _MAX_POSE_AGE_MS = 1.0, 1000.0  # telemetry radios send few poses
_FLOWN_ABOVE_M = 1.5


class Report(NamedTuple):
    time_s: float
    kind: str
    content: Any


Reader = Callable[[Report], None]


@dataclass(frozen=True)
class VehicleLog:
    """An autopilot's log, or a bag's navigation topics."""

    name: str
    reports: Sequence[Report]  # in the order of time
    new_reader: Callable[[VehicleInputs, Navigation], Reader]
    started_at: float | None = None  # the Unix time at a `time_s` of 0
    gimbal: str = "none"  # as the parameter
    time_error_ms: float = LocationSettings.time_error_ms


class VehicleCamera:
    """Plays a log forwards, as far as each picture needs."""

    def __init__(self, log: VehicleLog, options: FlightOptions, frame_id: str = "") -> None:
        self._reports, self._played, self._options = log.reports, 0, options
        self.vehicle = Vehicle()
        self.vehicle.altimeter = Altimeter(options.terrain)
        is_stated = options.camera_pitch is not None
        settings = LocationSettings(
            gimbal="none" if is_stated else log.gimbal,
            ground_z=options.ground_z,
            max_pose_age_ms=_MAX_POSE_AGE_MS,
            time_error_ms=log.time_error_ms,
        )
        mount = MountSettings(camera_tf="none" if is_stated else "auto")
        self._navigation = Navigation(settings, mount, self.vehicle)
        self._navigation.frame_id = frame_id
        self._read = log.new_reader(VehicleInputs(self.vehicle), self._navigation)

    def pose(self, time_s: float, stamp: float, size: Size, tags: Telemetry) -> CameraPose:
        """Takes the picture's time in the log, its stamp, and whatever it says of its own lens."""
        self.play_until(time_s + _LOOK_AHEAD_S)
        camera, lacks = choose_lens(tags, size, self._options)
        mount, place, problem = self._navigation.mount, None, ""
        with suppress(NoPositionError):
            place = tuple(self.vehicle.fixes.nearest(stamp, 2 * _LOOK_AHEAD_S)[1][:2].tolist())
        try:
            view = self._navigation.viewpoint(stamp)
            if not (mount.is_on_gimbal or mount.uses_tf(stamp, _LOOK_AHEAD_S)):
                lacks |= {Lack.PITCH} if self._options.camera_pitch is None else set()
                view = self._mounted(view)
        except NoPositionError as error:
            view, problem = None, str(error)
            if self._options.log and not 0 <= time_s <= self._reports[-1].time_s:
                problem = "the log doesn't reach that time; check --time-offset"
        problem = joined(problem, self.vehicle.warning, self.vehicle.altimeter.health().warning)
        problem = problem.replace("ground_z", "--ground-z")
        return CameraPose(camera, place, view, problem, frozenset(lacks))

    def play_until(self, time_s: float) -> None:
        while self._played < len(self._reports) and self._reports[self._played].time_s <= time_s:
            with suppress(BadFrameError):  # one message is damaged
                self._read(self._reports[self._played])
            self._played += 1

    def _mounted(self, body: Viewpoint) -> Viewpoint:
        options = self._options
        pitch = STRAIGHT_DOWN if options.camera_pitch is None else options.camera_pitch
        base = heading_of(body.rotation) if options.gimbal == LEVEL else body.rotation
        mount = rotation_from_angles(options.rotation, pitch, options.camera_yaw)
        return body._replace(rotation=base @ mount)


def take_off_s(log: VehicleLog) -> float | None:
    """When the vehicle first left the ground, which a user can also see in its video."""
    camera, was_landed = VehicleCamera(log, FlightOptions()), False
    for report in log.reports[::10]:
        camera.play_until(report.time_s)
        with suppress(NoPositionError):
            if camera.vehicle.poses.nearest(math.inf, math.inf)[1][2] > _FLOWN_ABOVE_M:
                return report.time_s if was_landed else None
            was_landed = True
    return None
