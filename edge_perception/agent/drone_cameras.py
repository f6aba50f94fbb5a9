"""What a drone's `mesh` process knows of each of its cameras, and of all of them together."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from edge_perception import ipc
from edge_perception.errors import UserError, joined
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.lens import Size
from edge_perception.mapping.locator import DetectionLocator, GetCalibration, StampedDetections
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.mesh.protocol import MemberStatus
from edge_perception.parameters.cameras import for_camera
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from edge_perception.system.camera_health import about_camera
from edge_perception.system.health import Health

DETECTOR_SILENT_AFTER_S = 3.0
_MAX_ANNOUNCED_CLASSES = 10  # to save airtime; a drone with more still checks its peers


def _no_calibration(size: Size | None, stamp_s: float) -> CameraCalibration:
    raise UserError("the camera has no calibration yet")


class DroneCamera:
    """Locates one camera's detections. `name` is empty for a drone's only camera."""

    def __init__(
        self,
        name: str,
        own_values: Mapping[str, Any],
        common: tuple[LocationSettings, MountSettings],
        vehicle: Vehicle,
        clock: Callable[[], float],
    ) -> None:
        self.name, self._clock = name, clock
        location = for_camera(common[0], name, own_values)
        self._mount = for_camera(common[1], name, own_values)
        self.locator = DetectionLocator(location, self._mount, vehicle)
        self.get_calibration: GetCalibration = _no_calibration
        self.get_geometry_health: Callable[[Size | None], Health] = lambda size: Health({})
        self.detector, self._detector_at = ipc.DetectorStatus(), -math.inf

    @property
    def live_detector(self) -> ipc.DetectorStatus | None:
        is_live = self._clock() - self._detector_at < DETECTOR_SILENT_AFTER_S
        return self.detector if is_live else None

    def on_detector_status(self, status: ipc.DetectorStatus) -> None:
        if status.width and status.height:
            self.detector, self._detector_at = status, self._clock()

    def trusted(self, looks: ipc.ModelLooks) -> ipc.ModelLooks:
        """With other camera angles than the detector's, nothing that it finds gets a position."""
        is_agreed = self.detector.mount in ("", str(self._mount))
        return looks if is_agreed else replace(looks, stamps_s=(), regions=())

    def locate(self, newest: StampedDetections | None) -> list[Sighting]:
        return self.locator.update(newest, self.live_detector, self.get_calibration, self._clock())

    def health(self) -> Health:
        why = f"no positions: {self.locator.problem}" if self.locator.problem else ""
        size = (self.detector.width, self.detector.height) if self.live_detector else None
        return Health.merged(
            Health({"positions": why or "ok"}, warning=why), self.get_geometry_health(size)
        )


def member_status(cameras: Iterable[DroneCamera], also_degraded: str) -> MemberStatus:
    """Describes the drone to the swarm. Of several cameras' latencies, it gives the worst."""
    cameras = list(cameras)
    problems = (about_camera(each.name, each.locator.problem) for each in cameras)
    status = MemberStatus("", drone=True, no_position=joined(*problems))
    by_health = sorted(cameras, key=lambda each: bool(each.locator.problem))
    if position := next(filter(None, (each.locator.position for each in by_health)), None):
        status = status.at(*position)
    if not (live := [each.detector for each in cameras if each.live_detector]):
        return status
    slowest = max(live, key=lambda each: each.latency_ms)
    return replace(
        status,
        model=slowest.model,
        model_hash=slowest.model_hash,
        rung=slowest.rung,
        latency_ms=slowest.latency_ms,
        degraded=joined(
            *(
                about_camera(c.name, c.detector.degraded if c.live_detector else "no frames")
                for c in cameras
            ),
            also_degraded,
            *(about_camera(each.name, each.locator.degraded) for each in cameras),
        ),
        classes=slowest.classes if len(slowest.classes) <= _MAX_ANNOUNCED_CLASSES else (),
    )
