"""Turns a drone's detections into sightings on the ground, or says why they have no position."""

import dataclasses
import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pymap3d

from edge_perception.errors import UserError
from edge_perception.imaging.camera import CameraCalibration, angle_between
from edge_perception.imaging.detections import Detections
from edge_perception.ipc import FORWARD_COSINE, CameraState, DetectorStatus
from edge_perception.mapping.geolocation import Sighting, geolocate
from edge_perception.mapping.navigation import Navigation, Viewpoint
from edge_perception.mapping.terrain.rays import MIN_DEPRESSION_DEG
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.mapping import LocationSettings, MountSettings

_SILENT_AFTER_S = 3.0
_NO_POSITION = (math.nan,) * 4
_STILL_M, _STILL_ANGLE = 1.0, math.radians(10)  # beyond the error of its position

# Takes the frames' size, if that is known, and a frame's stamp, for a zoom lens. It raises
# UserError if there is no calibration.
GetCalibration = Callable[[tuple[int, int] | None, float], CameraCalibration]


class StampedDetections(NamedTuple):
    stamp_s: float
    detections: Detections


class DetectionLocator:
    """Add poses and fixes to `navigation`, and call `update` ten times a second."""

    def __init__(
        self, settings: LocationSettings, mount: MountSettings, vehicle: Vehicle | None = None
    ) -> None:
        self.navigation = Navigation(settings, mount, vehicle)
        self.position: tuple[float, float] | None = None  # the camera's last known
        self.problem = "there have been no detections"  # why there are no positions
        self.degraded = ""  # only once a position has been lost; flying without any is normal
        self._mount = mount
        self._pending: StampedDetections | None = None
        self._located_at = math.inf
        self._repeated: tuple[float, Viewpoint] | None = None  # a picture's first stamp and view

    def update(
        self,
        newest: StampedDetections | None,
        detector: DetectorStatus | None,
        get_calibration: GetCalibration,
        now: float,
    ) -> list[Sighting]:
        """Locates the previous call's detections, since a pose from after them has come by now.

        Every detection gives a sighting. If it can't be located, its position and errors are NaN.
        """
        due, self._pending = self._pending, newest
        if due is None:
            if now - self._located_at > _SILENT_AFTER_S:
                self.problem = "the detections have stopped"
            return []
        self._located_at, self.problem, self.degraded = now, "", ""
        found, located = due.detections, {}
        numbered = dataclasses.replace(found, track_ids=np.arange(len(found)))
        try:
            sightings = self._locate(due._replace(detections=numbered), detector, get_calibration)
            located = {each.track: each[3:] for each in sightings}
        except UserError as error:
            self.problem = str(error)
            if isinstance(error, NoPositionError) and self.position:
                self.degraded = f"no positions: {error}"
        return [
            Sighting(track, label, score, *located.get(row, _NO_POSITION))
            for row, (_, score, label, track) in enumerate(found.rows())
        ]

    def camera_state(self, stamp_s: float) -> CameraState:
        try:
            faces_forward = bool(self.navigation.camera_axis(stamp_s)[0] >= FORWARD_COSINE)
        except NoPositionError:
            faces_forward = False
        return CameraState(faces_forward, self.degraded)

    def _locate(
        self, due: StampedDetections, detector: DetectorStatus | None, calibration: GetCalibration
    ) -> list[Sighting]:
        if detector and detector.mount not in ("", str(self._mount)):
            raise UserError(
                "detector has other camera angles; set them and camera_tf under /** for both"
            )
        view = self.navigation.viewpoint(due.stamp_s)
        self.position = view.latitude, view.longitude
        if detector and detector.repeats_from_s < due.stamp_s < detector.repeats_until_s:
            view = self._view_of_repeated_picture(detector.repeats_from_s, view)
        camera = calibration((detector.width, detector.height) if detector else None, due.stamp_s)
        with np.errstate(all="ignore"):
            sightings = geolocate(due.detections, camera, view)
        if len(due.detections) and not sightings:
            raise UserError(
                f"all detections lie within {MIN_DEPRESSION_DEG} degrees of the horizon, or above "
                "it; is camera_pitch_deg right?"
            )
        return sightings

    def _view_of_repeated_picture(self, first_stamp_s: float, present: Viewpoint) -> Viewpoint:
        """Returns where it was taken, or raises NoPositionError if the camera has left there."""
        if self._repeated is None or self._repeated[0] != first_stamp_s:
            self._repeated = first_stamp_s, present
            with suppress(NoPositionError):  # it is older than the first pose
                self._repeated = first_stamp_s, self.navigation.viewpoint(first_stamp_s)
        taken = self._repeated[1]
        east, north, _ = pymap3d.geodetic2enu(*present[:2], 0, *taken[:2], 0)
        moved = math.hypot(east, north, present.height - taken.height)
        turned = angle_between(present.rotation, taken.rotation)
        if moved > taken.position_error + _STILL_M or turned > _STILL_ANGLE:
            raise NoPositionError("the camera has moved, but its picture is frozen")
        return taken
