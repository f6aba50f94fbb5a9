"""`edge-perception search`: a recorded flight to a mission."""

import re
import shlex
from datetime import timedelta, timezone, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer

from edge_perception.cli import options
from edge_perception.cli.options import DEFAULTS
from edge_perception.errors import UserError
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.kinds import Choice, Number
from edge_perception.parameters.onboard import CameraSettings
from edge_perception.system.lifetime import stop_on_signals
from edge_perception.system.terminal import say, warn

if TYPE_CHECKING:
    from edge_perception.flights.search import SearchResult

_LACKING, _LOGS = "Where the files don't say", "Logs and bags"
_UTC_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+]?)(\d\d?)(?::?([0-5]\d))?", re.I)


def _option(text: str, panel: str, kind: Number | Choice | None = None, **more: Any) -> Any:
    def checked(value: Any) -> Any:
        try:
            return kind.parse(value) if kind and value not in (None, "") else value
        except ValueError:
            assert kind
            raise typer.BadParameter(f"it must be {kind.describe()}") from None

    return typer.Option(help=text, rich_help_panel=panel, callback=checked, **more)


def search(
    source: Annotated[
        Path, typer.Argument(help="An SD card or a folder, a photo, a video, or a ROS bag.")
    ],
    out: Annotated[Path, typer.Option(help="The mission's folder. A search in it is resumed.")],
    terrain: Annotated[
        Path | None, typer.Option(help="A GeoTIFF or HGT file, or a folder of them.")
    ] = None,
    tiles: Annotated[bool, typer.Option(help="Split large pictures into tiles.")] = True,
    tile_scale: Annotated[
        float | None,
        typer.Option(help="A tile's size, in inputs of the model. By default, by height and lens."),
    ] = None,
    tile_overlap: options.TileOverlap = DEFAULTS.tile_overlap,
    model: options.Model = DEFAULTS.model,
    threshold: options.Threshold = "auto",
    classes: options.Classes = "all",
    backend: options.Backend = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    second_opinion: options.SecondOpinion = False,
    rotation: Annotated[int, typer.Option(help="Clockwise degrees to make it upright.")] = 0,
    fps: Annotated[
        float, _option("How many of a video's frames a second are searched.", "", Number(0.1, 60))
    ] = 5,
    camera_pitch: Annotated[
        float | None, _option("0 looks forward, and 90 straight down.", _LACKING, Number(0, 135))
    ] = None,
    heading: Annotated[
        float | None, _option("The camera's, clockwise from north.", _LACKING, Number(-360, 360))
    ] = None,
    height: Annotated[
        float | None, _option("Metres above the ground.", _LACKING, Number(1, 10_000))
    ] = None,
    fov: Annotated[
        float | None,
        _option("The horizontal field of view, in degrees.", _LACKING, Number(0.1, 170)),
    ] = None,
    calibration: Annotated[
        str, _option("A ROS calibration file. It replaces the files' own lens.", _LACKING)
    ] = "",
    gps_order: Annotated[
        str, _option("lat,lon or lon,lat, in an .SRT file.", _LACKING, Choice("lat,lon", "lon,lat"))
    ] = "",
    take_off: Annotated[
        str, _option("Where it took off, for --terrain.", _LACKING, metavar="LAT,LON")
    ] = "",
    time_zone: Annotated[
        str, _option("Of the camera's clock: +02:00 or Europe/Oslo.", _LACKING)
    ] = "",
    log: Annotated[Path | None, _option("An autopilot's .ulg, .tlog or .bin.", _LOGS)] = None,
    time_offset: Annotated[
        float | None,
        _option("The second of the log at which the pictures begin.", _LOGS, Number(-1e6, 1e6)),
    ] = None,
    camera_yaw: Annotated[
        float, _option("On the aircraft; 90 looks to the left.", _LOGS, Number(-360, 360))
    ] = 0,
    gimbal: Annotated[
        str,
        _option(
            "level, for a gimbal that reports nothing; or what a bag's gimbal_orientation is "
            "relative to: body, heading or enu.",
            _LOGS,
            Choice("level", "body", "heading", "enu"),
        ),
    ] = "",
    ground_z: Annotated[
        float, _option("The ground's height in the pose's frame.", _LOGS, Number(-1e4, 1e4))
    ] = 0,
    topic: Annotated[str, _option("The image topic, for a bag that has several.", _LOGS)] = "",
    pose_topic: Annotated[str, _option("Likewise its PoseStamped.", _LOGS)] = "",
    fix_topic: Annotated[str, _option("Likewise its NavSatFix.", _LOGS)] = "",
) -> None:
    """Search a recorded flight for people, and store them as a mission. Needs no ROS."""
    from edge_perception.flights.detectors import ModelOptions
    from edge_perception.flights.options import FlightOptions
    from edge_perception.flights.search import FlightSearch
    from edge_perception.mapping.calibration_file import read_calibration
    from edge_perception.mapping.terrain.model import Terrain

    if time_offset is not None and not log:
        raise UserError("--time-offset needs --log")
    if take_off and not terrain:
        raise UserError("--take-off needs --terrain")
    chosen = {"model": model, "backend": backend, "precision": precision, "classes": classes}
    tiling = {"tiles": tiles, "tile_scale": tile_scale, "tile_overlap": tile_overlap}
    settings = updated(DEFAULTS, {**chosen, **tiling, "score_threshold": threshold})
    flight = FlightOptions(
        terrain=Terrain(terrain) if terrain else None,
        take_off=options.parse_take_off(take_off) if take_off else None,
        height=height,
        heading=heading,
        camera_pitch=camera_pitch,
        camera_yaw=camera_yaw,
        rotation=updated(CameraSettings(), {"camera_rotation_deg": rotation}).camera_rotation_deg,
        fov=fov,
        calibration=read_calibration(calibration) if calibration else None,
        gps_order=gps_order,
        time_zone=_parse_time_zone(time_zone) if time_zone else None,
        fps=fps,
        log=log and log.expanduser(),
        time_offset=time_offset,
        gimbal=gimbal,
        ground_z=ground_z,
        topic=topic,
        pose_topic=pose_topic,
        fix_topic=fix_topic,
    )
    job = FlightSearch(source.expanduser(), out := out.expanduser(), flight)
    _summarise(job.run(ModelOptions(settings, tile_scale, second_opinion), stop_on_signals()), out)


def _summarise(result: "SearchResult", out: Path) -> None:
    from edge_perception.flights.search import PICTURES_FOLDER, TARGETS_FILE

    for line in result.warnings:
        warn(line)
    if result.is_complete and not result.searched:
        raise UserError("no picture had anything to see, so nothing has been searched")
    candidates, targets = result.mission.candidates, len(result.mission.targets)
    unplaced = sum(not each.has_position for each in candidates)
    earlier = f", {result.reused:,} of them in an earlier run" if result.reused else ""
    say(f"searched {_count(result.searched, 'picture')}{earlier}")
    say(f"wrote {_count(targets, 'candidate')} to {out / TARGETS_FILE}")
    if unplaced:
        say(f"{_count(unplaced, 'candidate')} without a position can be seen in the console")
    if glimpses := sum(each.has_position and each.brief for each in candidates):
        say(f"{_count(glimpses, 'glimpse')}, too brief for that file, can be seen in the console")
    if result.mission.candidates:
        say(f"their pictures are in {out / PICTURES_FOLDER}")
    say(f"review them: edge-perception console {shlex.quote(str(out))}")
    if not result.is_complete:
        warn("stopped before the end; the same command goes on from here")
        raise typer.Exit(options.INTERRUPTED)


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _parse_time_zone(text: str) -> tzinfo:
    try:
        if match := _UTC_OFFSET.fullmatch(text.strip()):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(-offset if match[1] == "-" else offset)
        return timezone.utc if text.strip().upper() in ("UTC", "Z") else ZoneInfo(text.strip())
    except (ValueError, KeyError, OSError):
        raise UserError(f"--time-zone must be like +02:00 or Europe/Oslo, not {text!r}") from None
