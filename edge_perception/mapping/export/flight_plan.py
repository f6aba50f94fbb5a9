"""Writes a QGroundControl plan that flies over what is left of the search area."""

import bisect
import itertools
import json
import math

import numpy as np

from edge_perception.errors import UserError
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.planning.gaps import gap_lanes
from edge_perception.mapping.terrain.model import Terrain

_WAYPOINT, _RETURN_TO_LAUNCH, _TAKEOFF = 16, 20, 22  # MAV_CMD
_NO_FRAME, _ABOVE_HOME_FRAME = 2, 3  # MAV_FRAME
_ANY_AUTOPILOT, _QUADROTOR = 0, 2  # MAV_AUTOPILOT and MAV_TYPE
_RELATIVE_ALTITUDE = 1  # QGroundControl's altitude mode
_HEIGHTS_M, _SPACINGS_M = (5, 500), (5, 1000)
_STEP_M, _HEIGHT_TOLERANCE = 2.0, 0.1  # the second is a share of the height


def write_plan(contents: MissionExport) -> bytes:
    height_m = _within("height", contents.height_m, *_HEIGHTS_M)
    spacing_m = _within("spacing", contents.spacing_m, *_SPACINGS_M)
    if not contents.area:
        raise UserError("a plan for the gaps needs a search area: draw one, or give --area FILE")
    lanes = gap_lanes(contents.area, contents.grid or CoverageGrid(), spacing_m)
    if not (places := [place for lane in lanes for place in lane]):
        raise UserError("the search area has no gaps left to plan for")
    home = contents.take_off or places[0]
    route = [(place, height_m) for place in places]
    if contents.terrain:  # the way back too, since a return to launch keeps one altitude
        route = _over_terrain([home, *places, home], contents.terrain, height_m)
    items = [
        _item_at(_TAKEOFF, home, height_m),
        *(_item_at(_WAYPOINT, *waypoint) for waypoint in route),
        {"command": _RETURN_TO_LAUNCH, "frame": _NO_FRAME, "params": [0] * 7},
    ]
    mission = {
        "version": 2,
        "firmwareType": _ANY_AUTOPILOT,
        "vehicleType": _QUADROTOR,
        "globalPlanAltitudeMode": _RELATIVE_ALTITUDE,
        "cruiseSpeed": 15,  # both only for its estimate of the flight's time
        "hoverSpeed": 5,
        "plannedHomePosition": [*home, 0],  # a vehicle's own replaces it
        "items": [
            {"type": "SimpleItem", "doJumpId": number, "autoContinue": True, **item}
            for number, item in enumerate(items, 1)
        ],
    }
    plan = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "QGroundControl",
        "geoFence": {"version": 2, "circles": [], "polygons": []},
        "rallyPoints": {"version": 2, "points": []},
        "mission": mission,
    }
    return json.dumps(plan, indent=1).encode()


def _over_terrain(
    places: list[Place], terrain: Terrain, height_m: float
) -> list[tuple[Place, float]]:
    """Adds waypoints where the slope changes. Gives each its altitude above the first's ground."""
    plane, route = Plane(places[0]), []
    home_elevation = terrain.elevation(*places[0])
    for start, end in itertools.pairwise(plane.to_metres(*place) for place in places):
        length = math.dist(start, end)
        metres = np.linspace(start, end, math.ceil(length / _STEP_M) + 2)
        latitudes, longitudes = plane.to_degrees(*metres.T)
        altitudes = terrain.elevation(latitudes, longitudes) - home_elevation + height_m
        if np.isnan(altitudes).any():
            raise UserError(f"the plan leaves {terrain}, or crosses a hole in it")
        for n in _bends(altitudes, _HEIGHT_TOLERANCE * height_m):
            route.append(
                ((float(latitudes[n]), float(longitudes[n])), round(altitudes[n].item(), 1))
            )
    return route


def _bends(altitudes: np.ndarray, tolerance: float) -> list[int]:
    """Picks the points after the first between which straight lines stay within the tolerance."""
    kept = [0, len(altitudes) - 1]
    while True:
        errors = np.abs(np.interp(np.arange(len(altitudes)), kept, altitudes[kept]) - altitudes)
        if errors.max() <= tolerance:
            return kept[1:]
        bisect.insort(kept, int(errors.argmax()))


def _item_at(command: int, place: Place, height_m: float) -> dict[str, object]:
    return {
        "command": command,
        "frame": _ABOVE_HOME_FRAME,
        "params": [0, 0, 0, None, round(place[0], 7), round(place[1], 7), height_m],
        "Altitude": height_m,
        "AltitudeMode": _RELATIVE_ALTITUDE,
        "AMSLAltAboveTerrain": None,
    }


def _within(name: str, metres: float, low: float, high: float) -> float:
    if not low <= metres <= high:
        raise UserError(f"a plan's {name} must be from {low} to {high} m, and not {metres:g}")
    return metres
