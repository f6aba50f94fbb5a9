"""Chooses a camera's calibration: from a file, camera_info, a field of view or a zoom's report."""

from collections.abc import Callable

from edge_perception.errors import UserError
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.calibration_file import read_calibration
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.mapping import LocationSettings

Size = tuple[int, int]
# A camera reports its data sheet's field of view. This close to it, a calibration knows better.
_ZOOM_TOLERANCE = 0.05


class Lens:
    """Raises UserError if `camera_info_url` can't be read. Not thread-safe."""

    def __init__(
        self,
        settings: LocationSettings,
        vehicle: Vehicle,
        from_topic: Callable[[Size | None], CameraCalibration],
        is_only_camera: bool = True,
    ) -> None:
        """`from_topic` gives camera_info for a size of frames, or raises UserError."""
        self._settings, self._vehicle = settings, vehicle
        self._from_topic, self._is_only_camera = from_topic, is_only_camera
        url = settings.camera_info_url
        self._file = read_calibration(url) if url else None

    def calibration(self, size: Size | None, stamp: float) -> CameraCalibration:
        """Returns that of a frame, or raises UserError. Its `size` may be unknown at first."""
        try:
            fixed = self._fixed(size)
        except UserError:
            if size is None or self._file or not self._follows_zoom(is_calibrated=False):
                raise
            return CameraCalibration.from_fov(size, self._reported_fov_deg(stamp), "MAVLink")
        if not self._follows_zoom(is_calibrated=True):
            return fixed
        zoom = fixed.zoom_for(self._reported_fov_deg(stamp))
        is_measured = fixed.origin != "camera_fov_deg"
        return fixed if is_measured and abs(zoom - 1) < _ZOOM_TOLERANCE else fixed.zoomed(zoom)

    def _fixed(self, size: Size | None) -> CameraCalibration:
        if self._file:
            return self._file.for_frames(size or self._file.size)
        try:
            return self._from_topic(size)
        except UserError as error:
            if not (fov_deg := self._settings.camera_fov_deg):
                fix = "without one, set camera_info_url or camera_fov_deg"
                raise UserError(f"{error}; {fix}") from None
        if size is None:
            raise UserError("the detector has not yet told the frames' size")
        return CameraCalibration.from_fov(size, fov_deg, "camera_fov_deg")

    def _follows_zoom(self, is_calibrated: bool) -> bool:
        settings = self._settings
        if settings.zoom != "auto":
            return settings.zoom == "mavlink"
        # A report may be another camera's, such as the colour one beside a thermal one.
        is_ours = self._is_only_camera and (settings.gimbal == "mavlink" or not is_calibrated)
        return bool(settings.mavlink_camera_id or (is_ours and self._vehicle.fields_of_view))

    def _reported_fov_deg(self, stamp: float) -> float:
        stamp += self._settings.camera_time_offset_ms / 1e3
        return self._vehicle.horizontal_fov_deg(stamp, self._settings.mavlink_camera_id)
