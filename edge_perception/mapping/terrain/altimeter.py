"""Works out a drone's height above the ground, from its pose, its rangefinder and the terrain."""

import math
from typing import NamedTuple

import numpy as np

from edge_perception.errors import joined
from edge_perception.mapping.distances import offset_places
from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.terrain.model import Ground, Terrain
from edge_perception.parameters.terrain import TerrainSettings
from edge_perception.system.health import Health

_MAX_WAIT_S = 0.02
# The origin's place comes from each fix, and would otherwise wander up and down a slope with it.
_ORIGIN_GAIN, _ORIGIN_JUMP_M = 0.02, 15.0
_MAX_DISAGREEMENT_M = 10.0  # between rangefinder and terrain, beyond twice the terrain's error


class Height(NamedTuple):
    above_ground: float
    by_pose: float  # the same without the rangefinder, which is checked against it
    error: float = 0.0  # a standard deviation, beyond `height_error_m` and the terrain's own
    ground: Ground | None = None  # None for flat ground


class Altimeter:
    """Ties the frame of `pose` to the terrain, if there is one, at the frame's origin.

    A rangefinder that roughly agrees with the terrain takes out the drift of the pose's height.
    One that doesn't has probably hit trees, and only widens the error. Not thread-safe.
    """

    def __init__(self, terrain: Terrain | None = None) -> None:
        self.terrain = terrain
        self._origin: Plane | None = None
        self._last_level = math.nan  # of the last known ground beneath the drone
        self._problem = ""

    @classmethod
    def for_flight(cls, settings: TerrainSettings) -> "Altimeter":
        """Makes one that never waits long for the disk. Raises UserError for a bad `terrain`."""
        if not settings.terrain:
            return cls()
        return cls(Terrain(settings.terrain, settings.terrain_error_m, _MAX_WAIT_S))

    def measure(self, place: Place, position: np.ndarray, beam: np.ndarray | None) -> Height:
        """Returns the height of a point on the drone. May raise NoPositionError.

        `position` is the point's, east, north and up from the ground at the frame's origin. `beam`
        leads from the point to what the rangefinder has hit, along the same axes.
        """
        flat = Height(float(position[2] if beam is None else -beam[2]), float(position[2]))
        if (terrain := self.terrain) is None:
            return flat
        origin = self._follow_origin(offset_places(*place, -position[0], -position[1]))
        at_origin = float(terrain.elevation(*origin))
        terrain.prefetch(place)
        altitude = by_pose = at_origin + flat.by_pose
        error, self._problem = 0.0, ""
        if beam is not None:
            ranged = float(terrain.elevation(*offset_places(*place, beam[0], beam[1])) - beam[2])
            if (apart := abs(ranged - altitude)) > _MAX_DISAGREEMENT_M + 2 * terrain.error_m:
                error = apart / 2
                self._problem = (
                    f"the rangefinder and the terrain differ by {apart:.0f} m; unless there are "
                    "trees below, check that the pose's origin is on the ground, or set ground_z"
                )
            elif not math.isnan(ranged):
                altitude = ranged
        if math.isnan(altitude):
            why = "the pose's origin, at latitude {:.5f}, longitude {:.5f},".format(*origin)
            why = terrain.tiles.problem or f"{why} has no height in {terrain}"
            self._problem = f"the ground is taken to be flat: {why}"
            return flat
        is_level_known = beam is None and not math.isnan(self._last_level)
        flat_height = altitude - self._last_level if is_level_known else flat.above_ground
        ground = Ground(terrain, place, altitude, flat_height)
        if ground.is_known:
            self._last_level = altitude - ground.height
        else:
            terrain.note_fallback()
        drift = by_pose - altitude
        return Height(
            ground.height,
            flat.by_pose if math.isnan(drift) else ground.height + drift,
            error,
            ground,
        )

    def health(self) -> Health:
        if self.terrain is None:
            return Health({"input.terrain": "unused: the ground is taken to be flat"})
        warning = joined(self._problem, self.terrain.warning)
        return Health({"input.terrain": warning or f"ok: {self.terrain}"}, warning=warning)

    def close(self) -> None:
        if self.terrain:
            self.terrain.tiles.close()

    def _follow_origin(self, seen: Place) -> Place:
        moved = np.array(self._origin.to_metres(*seen) if self._origin else (math.inf, 0))
        if self._origin and math.hypot(*moved) < _ORIGIN_JUMP_M:
            seen = self._origin.to_degrees(*moved * _ORIGIN_GAIN)
        else:
            self._last_level = math.nan
        self._origin = Plane((float(seen[0]), float(seen[1])))
        return self._origin.anchor
