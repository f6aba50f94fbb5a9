"""The parameters for the search area and the planner."""

from dataclasses import dataclass

from edge_perception.errors import UserError
from edge_perception.parameters.declaration import parameter
from edge_perception.parameters.kinds import Number, Text

_HEIGHT = Number(2, 1000)


@dataclass(frozen=True)
class AreaSettings:
    search_area: str = parameter(
        Text(),
        "",
        "A GeoJSON, KML or KMZ file. A station gives it to the swarm. A drone uses its own only "
        "while the mission has no area.",
    )


@dataclass(frozen=True)
class PlannerSettings:
    person_pixels: float | None = parameter(
        Number(4, 400, or_auto=True),
        "auto",
        "The wanted length of a person in the model's input, which sets the flight height. `auto` "
        "is the smallest with 90% of the model's best recall.",
        live=True,
    )
    min_height_m: float = parameter(
        _HEIGHT,
        15.0,
        "A goal's minimum height above the ground, also for a closer look.",
        live=True,
    )
    max_height_m: float = parameter(
        _HEIGHT, 120.0, "A goal's maximum height above the ground.", live=True
    )
    lane_overlap: float = parameter(
        Number(0, 0.9),
        0.2,
        "The overlap of neighbouring lanes, as a share of the camera's swath.",
        live=True,
    )
    return_battery: float = parameter(
        Number(0, 1),
        0.25,
        "Below this charge, a drone leaves its part of the area to the others.",
        live=True,
    )
    closer_look_rank: float = parameter(
        Number(0, 1),
        0.6,
        "A candidate that ranks higher gets one closer look. 1 turns that off.",
        live=True,
    )

    def __post_init__(self) -> None:
        if self.min_height_m > self.max_height_m:
            raise UserError("min_height_m must not be above max_height_m")
