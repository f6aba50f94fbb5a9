"""Arguments that several commands take."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from edge_perception.errors import UserError
from edge_perception.parameters.declaration import declarations
from edge_perception.parameters.onboard import DetectorSettings

DEFAULTS = DetectorSettings()
INTERRUPTED = 130  # the exit status after Ctrl-C


def _detector_help(name: str) -> str:
    declared = declarations(DetectorSettings)[name]
    return f"{declared.description} Takes {declared.kind.describe()}.".replace(" Takes text.", "")


def check_new_folder(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UserError(f"{path} exists already; delete it, or name a new folder with --out")


def check_outputs(outputs: Sequence[Path], source: str, inputs: Sequence[Path]) -> None:
    """Refuses an output that is another one, an input, or would become a part of the source."""
    from edge_perception.recordings import bags, folders, photos

    existing = {_identity(path) for path in inputs if path.exists()}  # whatever links lead to them
    bag_folders = {path.resolve().parent for path in inputs if bags.is_in_bag_folder(path)}
    folder = Path(source).expanduser().resolve() if source else None
    read = {path.parent.resolve() for path in inputs if folder and folder.is_dir()}
    reads_subfolders = not any(
        p.parent.resolve() == folder for p in filter(photos.is_photo, inputs)
    )
    paths = [Path(os.path.realpath(path)) for path in outputs]  # `resolve` raises at a link loop
    for given, path in zip(outputs, paths, strict=True):
        if paths.count(path) > 1 or (path.exists() and _identity(path) in existing):
            raise UserError(f"{given} is the source or another output; choose another name")
        would_be_read = folders.is_media(path) and (
            path.parent in read or (reads_subfolders and folder in path.parents)
        )
        if would_be_read or (bag_folders.intersection(path.parents) and str(given) != "-"):
            raise UserError(
                f"{given} lies in the source, and would alter it; choose another folder"
            )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


SourceArgument = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="An image, a video, a folder of them such as an SD card, a ROS bag, or a camera: "
        "0, /dev/video0, rtsp://... or a GStreamer pipeline.",
    ),
]
Topic = Annotated[str, typer.Option(help="The image topic, for a bag that has several.")]
Model = Annotated[str, typer.Option(help=_detector_help("model"))]
Backend = Annotated[str, typer.Option(help=_detector_help("backend"))]
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=_detector_help("model"))]
Precision = Annotated[str, typer.Option(help=_detector_help("precision"))]
Threshold = Annotated[str, typer.Option(help=_detector_help("score_threshold"))]
Classes = Annotated[str, typer.Option(help="The labels to keep: person,dog")]
Tiles = Annotated[bool, typer.Option("--tiles", help="Split large frames into overlapping tiles.")]
TileScale = Annotated[float, typer.Option(help=_detector_help("tile_scale"))]
TileOverlap = Annotated[float, typer.Option(help=_detector_help("tile_overlap"))]
SecondOpinion = Annotated[
    bool, typer.Option("--second-opinion", help="Rescore people with the crop classifier.")
]
FleetFolder = Annotated[Path, typer.Option(help="The folder that `keys init` made.")]
ClassAliases = Annotated[
    list[str] | None, typer.Option(help="Count one class as another: pedestrian=person")
]


def parse_aliases(pairs: list[str] | None) -> dict[str, str]:
    from edge_perception.imaging.labels import normalise_label

    aliases = {}
    for pair in pairs or ():
        first, _, second = (normalise_label(part.strip()) for part in pair.partition("="))
        if not (first and second):
            raise UserError(f"--same must be like pedestrian=person, not {pair!r}")
        aliases[first] = second
    return aliases


def parse_size(size: str) -> tuple[int, int]:
    from edge_perception.inference.bundle import MAX_SIDE

    match = re.fullmatch(r"\s*(\d{1,9})(?:\s*[xX,*\u00d7]\s*(\d{1,9}))?\s*", size)
    if not match or not all(0 < int(side) <= MAX_SIDE for side in match.groups("1")):
        raise UserError(f"--size must be like 640 or 960x544, up to {MAX_SIDE}, not {size!r}")
    return int(match[1]), int(match[2] or match[1])


def parse_take_off(text: str) -> tuple[float, float]:
    try:
        latitude, longitude = map(float, text.replace(",", " ").split())
    except ValueError:
        latitude = longitude = math.nan
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise UserError(
            f"--take-off must be a latitude and a longitude, like 46.84,-91.99, not {text!r}"
        )
    return latitude, longitude
