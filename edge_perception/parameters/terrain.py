"""The parameters for the elevation model."""

from dataclasses import dataclass

from edge_perception.parameters.declaration import parameter
from edge_perception.parameters.kinds import Number, Text


@dataclass(frozen=True)
class TerrainSettings:
    terrain: str = parameter(
        Text(),
        "",
        "A GeoTIFF or HGT file, or a folder of them. The origin of `pose` lies on that ground. "
        "Without one, the ground is flat.",
    )
    terrain_error_m: float | None = parameter(
        Number(0, 1000, or_auto=True),
        "auto",
        "The standard deviation of the terrain's heights. `auto` is a tenth of a pixel's width.",
    )
