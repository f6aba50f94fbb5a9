"""Writes a QGroundControl plan that flies over what is left of the search area."""

import json

from edge_perception.errors import UserError
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.gaps import gap_lanes

_WAYPOINT, _RETURN_TO_LAUNCH, _TAKEOFF = 16, 20, 22  # MAV_CMD
_NO_FRAME, _ABOVE_HOME_FRAME = 2, 3  # MAV_FRAME
_ANY_AUTOPILOT, _QUADROTOR = 0, 2  # MAV_AUTOPILOT and MAV_TYPE
_RELATIVE_ALTITUDE = 1  # QGroundControl's altitude mode
_HEIGHTS_M, _SPACINGS_M = (5, 500), (5, 1000)


def write_plan(contents: MissionExport) -> bytes:
    height_m = _within("height", contents.height_m, *_HEIGHTS_M)
    spacing_m = _within("spacing", contents.spacing_m, *_SPACINGS_M)
    if not contents.area:
        raise UserError("a plan for the gaps needs a search area: draw one, or give --area FILE")
    lanes = gap_lanes(contents.area, contents.grid or CoverageGrid(), spacing_m)
    if not (places := [place for lane in lanes for place in lane]):
        raise UserError("the search area has no gaps left to plan for")
    items = [
        _item_at(_TAKEOFF, places[0], height_m),
        *(_item_at(_WAYPOINT, place, height_m) for place in places),
        {"command": _RETURN_TO_LAUNCH, "frame": _NO_FRAME, "params": [0] * 7},
    ]
    mission = {
        "version": 2,
        "firmwareType": _ANY_AUTOPILOT,
        "vehicleType": _QUADROTOR,
        "globalPlanAltitudeMode": _RELATIVE_ALTITUDE,
        "cruiseSpeed": 15,  # both only for its estimate of the flight's time
        "hoverSpeed": 5,
        "plannedHomePosition": [*places[0], 0],  # a vehicle's own replaces it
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
