"""What a simulated search is run with: the world's settings, and the product's parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.parameters.declaration import declarations, parameter, updated
from edge_perception.parameters.kinds import Number
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.parameters.search import PlannerSettings

LOOKING_DOWN = MountSettings(camera_pitch_deg=90)
_HOME: Place = 44.95, -110.64


@dataclass(frozen=True)
class WorldSettings:
    drones: int = parameter(
        Number(1, 250, whole=True), 3, "How many drones start, together at one corner."
    )
    lost_share: float = parameter(
        Number(0, 0.9), 0.0, "The share of drones lost, while 10% to 50% of the area is covered."
    )
    speed_m_s: float = parameter(Number(1, 30), 8.0, "The top speed.")
    gps_error_m: float = parameter(
        Number(0, 50), 2.0, "One standard deviation on each axis, which drifts over a minute."
    )
    packet_loss: float = parameter(Number(0, 1), 0.2, "The chance that a receiver misses a packet.")
    outage_share: float = parameter(
        Number(0, 0.9), 0.05, "The share of time that each radio is out, 5 s at a time."
    )
    radio_range_m: float = parameter(Number(1, 100_000), 1500.0, "No packet travels further.")
    ridges: int = parameter(
        Number(0, 20, whole=True), 0, "How many ridges block the radio's line of sight."
    )
    camera_width: int = parameter(
        Number(160, 4096, whole=True), 640, "In pixels. The height is 3/4 of it."
    )
    camera_fov_deg: float = parameter(
        Number(10, 120), 70.0, "Horizontal. The camera looks straight down."
    )
    fps: float = parameter(Number(3, 10), 10.0, "Frames a second. The map reads ten at most.")
    minutes: float = parameter(Number(0.1, 1440), 600.0, "The search's time limit.")

    @property
    def camera(self) -> CameraCalibration:
        width, height = self.camera_width // 2 * 2, self.camera_width * 3 // 8 * 2
        focal = width / 2 / math.tan(math.radians(self.camera_fov_deg) / 2)
        matrix = focal, 0, (width - 1) / 2, 0, focal, (height - 1) / 2, 0, 0, 1
        return CameraCalibration.of((width, height), matrix)


class Settings(NamedTuple):
    world: WorldSettings = WorldSettings()
    detector: DetectorSettings = DetectorSettings()
    location: LocationSettings = LocationSettings()
    planner: PlannerSettings = PlannerSettings()

    def changed(self, assignments: Sequence[str]) -> "Settings":
        """Applies texts such as `speed_m_s=5`, or raises UserError."""
        names, values = [name for group in self for name in declarations(group)], {}
        for assignment in assignments:
            name, sign, value = assignment.replace(":=", "=").partition("=")
            if not sign or name not in names:
                close = get_close_matches(name, names, 1)
                hint = f"did you mean {close[0]}=VALUE?" if close else "see docs/simulator.md"
                raise UserError(f"{assignment!r} sets nothing that is simulated; {hint}")
            values[name] = value
        return Settings._make(updated(group, values) for group in self)


def rectangle(east_m: float, north_m: float) -> SearchArea:
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (east_m / 2, north_m / 2)
    latitudes, longitudes = Plane(_HOME).to_degrees(*corners.T)
    return SearchArea.of([[np.column_stack([longitudes, latitudes])]])
