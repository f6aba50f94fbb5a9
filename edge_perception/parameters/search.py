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
        "A person's length in the model's input, which sets the height. `auto` is the least at "
        "which the model has 90% of its best recall.",
        live=True,
    )
    min_height_m: float = parameter(
        _HEIGHT, 15.0, "No goal is lower above the ground, even for a closer look.", live=True
    )
    max_height_m: float = parameter(_HEIGHT, 120.0, "No goal is higher.", live=True)
    lane_overlap: float = parameter(
        Number(0, 0.9),
        0.2,
        "The share of the camera's strip that the next lane repeats.",
        live=True,
    )
    return_battery: float = parameter(
        Number(0, 1), 0.25, "Below this charge, a drone leaves its ground to the others.", live=True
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
