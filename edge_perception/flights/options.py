"""What a user may say about a flight, for where its files say nothing."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.plane import Place
from edge_perception.mapping.terrain.model import Terrain


@dataclass(frozen=True)
class FlightOptions:
    """Each field is an option of `edge-perception search`."""

    terrain: Terrain | None = None
    take_off: Place | None = None
    height: float | None = None
    heading: float | None = None
    camera_pitch: float | None = None
    camera_yaw: float = 0.0
    rotation: int = 0
    fov: float | None = None
    calibration: CameraCalibration | None = None
    gps_order: str = ""
    time_zone: tzinfo | None = None
    fps: float = 5.0
    log: Path | None = None
    time_offset: float | None = None
    gimbal: str = ""
    ground_z: float = 0.0
    topic: str = ""
    pose_topic: str = ""
    fix_topic: str = ""

    @property
    def digest(self) -> str:
        """A text that changes with any option that moves a sighting."""
        lens = self.calibration and (self.calibration.matrix.tolist(), self.calibration.size)
        files = (path and path.name for path in (self.log, self.terrain and self.terrain.path))
        plain = replace(self, terrain=None, calibration=None, log=None)
        return ascii((plain, lens, *files))
