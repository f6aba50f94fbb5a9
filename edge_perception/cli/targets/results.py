"""The commands that list and export a stored mission's candidates."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli import options
from edge_perception.cli.targets.shared import Folder, MissionName, describe, open_stored
from edge_perception.errors import UserError

if TYPE_CHECKING:
    from edge_perception.mapping.fusion import Target


Pictures = Annotated[Path | None, typer.Option(help="A folder to write their pictures to.")]


def list_candidates(
    mission: MissionName = "",
    folder: Folder = "",
    pictures: Pictures = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 for all.")] = 50,
) -> None:
    """List a stored mission's candidates, best first, also glimpses and those with no position."""
    from edge_perception.mapping.fusion import in_review_order

    candidates = in_review_order(open_stored(folder, mission).map.all())
    listed = candidates[: limit or None]
    for target in listed:
        print(describe(target))
    if len(listed) < len(candidates) or not listed:
        print(f"{len(listed)} of {len(candidates)} candidates; --limit 0 lists all")
    _write_pictures(listed, pictures)


def export(
    out: Annotated[
        list[Path],
        typer.Argument(help="Files: .geojson, .kml, .kmz, .gpx, .csv, .png, .html or .plan."),
    ],
    mission: MissionName = "",
    folder: Folder = "",
    pictures: Pictures = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also glimpses, and candidates with no position.")
    ] = False,
    area: Annotated[
        Path | None, typer.Option(help="A GeoJSON or KML search area, in place of the mission's.")
    ] = None,
    height: Annotated[
        float, typer.Option(help="A .plan's metres above take-off, or --terrain.")
    ] = 40,
    spacing: Annotated[float, typer.Option(help="The metres between a .plan's lanes.")] = 30,
    terrain: Annotated[
        Path | None, typer.Option(help="GeoTIFF or HGT, above which a .plan keeps its height.")
    ] = None,
    take_off: Annotated[
        str, typer.Option(metavar="LAT,LON", help="Where a .plan starts and ends.")
    ] = "",
) -> None:
    """Write a stored mission's targets, a report, or a plan for the gaps. It needs no ROS."""
    from edge_perception.mapping.export import format_of, write_export
    from edge_perception.mapping.planning.area_files import read_area
    from edge_perception.mapping.terrain.model import Terrain

    if terrain and not take_off:
        raise UserError("--terrain needs --take-off LAT,LON, from which a plan's heights count")
    formats = list(map(format_of, out))
    contents = open_stored(folder, mission).contents()
    contents = contents._replace(
        area=read_area(area) if area else contents.area,
        everything=everything,
        height_m=height,
        spacing_m=spacing,
        take_off=options.parse_take_off(take_off) if take_off else None,
        terrain=Terrain(terrain) if terrain else None,
    )
    for path, format_ in zip(out, formats, strict=True):
        write_export(path, contents)
        print(f"{path}: {format_.summary(contents)} of mission {contents.mission.id}")
    if left_out := len(contents.candidates) - len(contents.targets):
        print(f"{left_out} more were only glimpsed, or have no position; --all adds them")
    _write_pictures(contents.targets, pictures)


def _write_pictures(targets: Sequence[Target], folder: Path | None) -> None:
    from edge_perception.mapping.export.fields import picture_files

    if folder:
        files = {name: jpeg for target in targets for name, jpeg in picture_files(target).items()}
        folder.mkdir(parents=True, exist_ok=True)
        for name, jpeg in files.items():
            (folder / name).write_bytes(jpeg)
        print(f"{folder}: {len(files)} pictures, named by id")
