"""The one way into a Vehicle, for every kind of autopilot: it checks each report first."""

import math
from collections import Counter
from collections.abc import Sequence

from edge_perception.autopilot.batteries import Batteries
from edge_perception.autopilot.frames import gimbal_orientation
from edge_perception.autopilot.frozen_pose import FrozenAttitude, FrozenPosition
from edge_perception.autopilot.range_check import RangeCheck
from edge_perception.autopilot.resets import EstimatorResets
from edge_perception.errors import joined
from edge_perception.mapping.time_series import TimeSeries
from edge_perception.mapping.vehicle import Gimbal, Vehicle
from edge_perception.parameters.autopilot import AutopilotSettings

_POSE_FOR_RANGE_S, _RECEIVER_SILENT_S = 1.0, 1.5
_MIN_UPRIGHT = 0.5  # the cosine of a tilt at which a range says nothing of the height
_GIMBAL_FAULTS = 0b11111000  # encoder, power, motor, software and communication


class VehicleInputs:
    """Stamps are on the frames' clock, and poses in ENU. Not thread-safe."""

    def __init__(
        self,
        vehicle: Vehicle,
        settings: AutopilotSettings = AutopilotSettings(),  # noqa: B008
        battery_id: str = "",
    ) -> None:
        self.vehicle, self.batteries = vehicle, Batteries(battery_id)
        self.counts = Counter[str]()  # of the reports so far, good or bad, by input
        self._resets, self._range = EstimatorResets(vehicle), RangeCheck(settings.range_max_m)
        self._position = FrozenPosition(is_estimator=settings.autopilot != "topics")
        self._attitude = FrozenAttitude()
        self._receiver = "", -math.inf  # the one in use, and the stamp of its last fix

    def add_pose(
        self, stamp: float, pose: Sequence[float], resets: int = 0, sent_s: float | None = None
    ) -> None:
        """Takes x, y, z and a quaternion, and the estimator's count of resets if it has one.

        `sent_s` is the stamp on the autopilot's own clock, whose steps a link's delay can't bend.
        """
        if not self.vehicle.poses.is_plausible(pose):
            self.refuse_pose("has values that can't be right")
            return
        self.counts["pose"] += 1
        self._position.add_position(pose[:3])
        self._attitude.add(pose[:3], pose[3:])
        if self._position.is_unusable or self._attitude.is_unusable:
            self.vehicle.poses.problem = "is frozen"
        else:
            self._resets.add_pose(stamp, pose, resets, stamp if sent_s is None else sent_s)
            self.vehicle.poses.add(stamp, *pose)
        # A position that stands still explains the attitude's doing so.
        self.report(
            "pose", joined(self._position.problem or self._attitude.problem, self._resets.problem)
        )

    def refuse_pose(self, why: str) -> None:
        """`why` continues a sentence that begins with "pose"."""
        self.counts["pose"] += 1
        self.vehicle.poses.problem = why

    def add_fix(
        self, stamp: float, place: Sequence[float], error: float, receiver: str = ""
    ) -> None:
        """`place` is latitude, longitude and altitude. `error` is a deviation, or 0 if unknown."""
        latitude, longitude, altitude = place
        if latitude == longitude == 0 or not (abs(latitude) <= 90 and abs(longitude) <= 180):
            self.refuse_fix(
                f"has the position {latitude, longitude}, which can't be right", receiver
            )
            return
        in_use, heard_at = self._receiver
        if receiver != in_use and abs(stamp - heard_at) < _RECEIVER_SILENT_S:
            return  # two receivers differ by metres, and taking turns would scatter the sightings
        self._receiver = receiver, stamp
        self.counts["fix"] += 1
        error = error if 0 < error < math.inf else 0.0
        self.vehicle.fixes.add(stamp, latitude, longitude, error)
        self._position.add_fix(latitude, longitude, altitude, error)
        self._resets.add_fix(stamp, place)

    def refuse_fix(self, why: str, receiver: str = "") -> None:
        """`why` continues a sentence that begins with "fix"."""
        if receiver == self._receiver[0] or self._receiver[1] == -math.inf:
            self.counts["fix"] += 1
            self.vehicle.fixes.problem = why

    def add_range(
        self,
        stamp: float,
        metres: float,
        limits: tuple[float, float] = (0, math.inf),
        is_vertical: bool = False,
    ) -> None:
        """Takes a distance along the body's -z, or with `is_vertical` straight down."""
        self.counts["range"] += 1
        if self.vehicle.poses.gap(stamp) <= _POSE_FOR_RANGE_S:
            *position, x, y, z, w = self.vehicle.poses.nearest(stamp, math.inf)[1].tolist()
        elif self.vehicle.position is not None:
            position, (x, y, z, w) = self.vehicle.position.tolist(), (0, 0, 0, 1)
        else:
            return
        if (upright := 1 - 2 * (x * x + y * y) / (x * x + y * y + z * z + w * w)) < _MIN_UPRIGHT:
            return
        metres /= upright if is_vertical else 1
        expected = (position[2] - self.vehicle.ground_z) / upright
        position = (position - self.vehicle.origin_shift).tolist()  # a reset is no climb
        if self._range.accepts(stamp, metres, limits, position, expected):
            self.vehicle.ranges.add(stamp, metres)
        self.report("range", self._range.problem)

    def add_battery(self, now: float, name: str, charge: float, is_present: bool = True) -> None:
        self.counts["battery"] += 1
        self.batteries.add(now, name, charge, is_present)
        self.vehicle.charge = self.batteries.charge
        self.report("battery", self.batteries.problem)

    def add_gimbal(
        self, stamp: float, device: int, wxyz: Sequence[float], flags: int, failures: int
    ) -> None:
        """Takes the fields of MAVLink's GIMBAL_DEVICE_ATTITUDE_STATUS."""
        vehicle = self.vehicle
        if device not in vehicle.gimbals:
            vehicle.gimbals[device] = Gimbal(vehicle.poses, vehicle.history_s)
        vehicle.gimbals[device].add(stamp, *gimbal_orientation(wxyz, flags))
        fault = f"gimbal {device} reports a fault, so its angles may be wrong: restart it"
        self.report(f"gimbal {device}", fault if failures & _GIMBAL_FAULTS else "")

    def add_field_of_view(self, stamp: float, camera: int, horizontal_deg: float) -> None:
        if not 0 < horizontal_deg < 180:
            return
        cameras = self.vehicle.fields_of_view
        if camera not in cameras:
            cameras[camera] = TimeSeries("the field of view", history_s=self.vehicle.history_s)
        cameras[camera].add(stamp, horizontal_deg)

    def report(self, subject: str, problem: str) -> None:
        """Sets what is wrong with something, or with "" clears it."""
        if problem:
            self.vehicle.problems[subject] = problem
        else:
            self.vehicle.problems.pop(subject, None)
