from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_perception.cli import options
from edge_perception.cli.options import DEFAULTS
from edge_perception.errors import UserError
from edge_perception.system.lifetime import stop_on_signals
from edge_perception.system.terminal import say, warn, with_progress


def detect(
    source: options.SourceArgument,
    out: Annotated[
        Path | None, typer.Option(help="A .csv, or else JSON lines; - is standard output.")
    ] = None,
    video: Annotated[Path | None, typer.Option(help="An annotated .mp4 or .avi.")] = None,
    bag: Annotated[Path | None, typer.Option(help="A new ROS 2 bag of /detections.")] = None,
    model: options.Model = DEFAULTS.model,
    threshold: options.Threshold = "auto",
    classes: options.Classes = "all",
    topic: options.Topic = "",
    backend: options.Backend = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    rotation: Annotated[int, typer.Option(help="Clockwise degrees to make it upright.")] = 0,
    track: Annotated[
        bool | None,
        typer.Option(help="Give boxes ids. By default, unless the source is unrelated photos."),
    ] = None,
    tiles: options.Tiles = False,
    tile_scale: options.TileScale = DEFAULTS.tile_scale,
    tile_overlap: options.TileOverlap = DEFAULTS.tile_overlap,
    second_opinion: options.SecondOpinion = False,
) -> None:
    """Run the model on every frame of a recording or a camera. Needs no ROS."""
    from edge_perception import Detections, Detector, SourceFrame, open_source
    from edge_perception.recordings.writers import Writer
    from edge_perception.recordings.writers.bag import BagWriter
    from edge_perception.recordings.writers.text import TextWriter
    from edge_perception.recordings.writers.video import VideoWriter

    frames = open_source(source, topic=topic)
    frames.progress = with_progress
    paths = [path for path in (out, video, bag) if path]
    options.check_outputs(paths, source, frames.files)
    outputs: list[Writer] = []
    if out or not paths:
        outputs.append(TextWriter(out or Path("-")))
    if video:
        outputs.append(VideoWriter(video, frames.fps))
    if bag:
        outputs.append(BagWriter(bag))

    settings: dict[str, Any] = {"threshold": threshold, "backend": backend, "precision": precision}
    settings |= {"tiles": tiles, "tile_scale": tile_scale, "tile_overlap": tile_overlap}
    detector = Detector(
        model, classes=classes, rotation=rotation, second_opinion=second_opinion, **settings
    )
    stop, counts = stop_on_signals(), Counter[str]()

    def run(frame: SourceFrame) -> tuple[SourceFrame, Detections]:
        tracks = frames.is_sequence(frame) if track is None else track
        found = detector.track(frame) if tracks else detector.detect(frame)
        counts["blank" if found.blank else "tracked" if tracks else "not tracked"] += 1
        return frame, found

    with ExitStack() as stack:
        for output in outputs:
            stack.enter_context(closing(output))
        for frame, found in frames.read(run):
            for output in outputs:
                output.write(frame, found)
            if stop.is_set():
                break
    blank = counts.pop("blank", 0)
    if not counts:
        raise UserError(f"{frames.name} has no frame with anything to see")
    _summarise(counts, blank, ", ".join(map(str, paths)) or "standard output")
    if stop.is_set() and not frames.live:
        warn("stopped before the end")
        raise typer.Exit(options.INTERRUPTED)


def _summarise(counts: Counter[str], blank: int, where: str) -> None:
    how = "partly tracked" if len(counts) > 1 else "".join(counts)
    say(f"wrote {_frames(counts.total())}, {how}, to {where}")
    if blank:
        warn(f"{_frames(blank)} had nothing to see, and so no result")


def _frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"
