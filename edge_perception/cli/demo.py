import math
import shlex
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from edge_perception.cli.options import DEFAULTS, Model
from edge_perception.cli.ros import require_ros
from edge_perception.cli.simulate_search import GroundOption, GroundScale, open_ground
from edge_perception.errors import UserError
from edge_perception.system.terminal import with_progress


def demo(
    video: Annotated[Path, typer.Option(help="The annotated video to write.")] = Path("demo.mp4"),
    map_: Annotated[Path, typer.Option("--map", help="The final map.")] = Path("demo-map.png"),
    frames: Annotated[int, typer.Option(min=1, help="The most that a drone's camera takes.")] = 400,
    drones: Annotated[int, typer.Option(min=1, max=8)] = 3,
    model: Model = DEFAULTS.model,
    station: Annotated[
        bool,
        typer.Option(help="Start a ground station, whose two models are a download of 255 MB."),
    ] = True,
    clip: Annotated[
        bool,
        typer.Option("--clip", help="Hover over real footage of people, instead of searching."),
    ] = False,
    ground: GroundOption = "",
    ground_cm: GroundScale = 5.0,
    missions: Annotated[
        Path, typer.Option(help="Each run stores its mission in a new folder under this one.")
    ] = Path("demo-missions"),
) -> None:
    """Watch a small swarm search for synthetic people: the real nodes, on this machine alone."""
    require_ros()
    from edge_perception.imaging.detections import Detections
    from edge_perception.imaging.pictures import Interleaved
    from edge_perception.mapping.export import format_of, write_export
    from edge_perception.mapping.stored_missions import StoredMission
    from edge_perception.recordings.base import SourceFrame
    from edge_perception.recordings.writers.video import VideoWriter
    from edge_perception.tools.demo.clip import ClipDemo
    from edge_perception.tools.demo.search import SearchDemo
    from edge_perception.tools.demo.swarm import DemoSwarm

    format_of(map_)
    if clip and ground:
        raise UserError("--clip has its own pictures, so it has no use for --ground")
    writer = VideoWriter(video, ClipDemo.fps if clip else SearchDemo.fps)
    folder = missions / time.strftime("%Y-%m-%d_%H%M%S")
    shown = (
        ClipDemo(drones, frames)
        if clip
        else SearchDemo(drones, frames, open_ground(ground, ground_cm), folder)
    )
    with DemoSwarm(model, station, folder) as swarm:
        shown.run(swarm)
        candidates = swarm.finish(shown.drones[0].name)

    write_export(map_, StoredMission(folder).contents())
    count = len(shown.drones[0].frames)
    with closing(writer):
        for bgr in with_progress(shown.annotated(), "writing the video", count):
            writer.write(SourceFrame("", 0, partial(Interleaved, bgr)), Detections.empty())
    print(f"{drones} drones, each with {count} frames of 640x480 at {shown.fps:g} Hz")
    _print_latency([frame.latency_ms for drone in shown.drones for frame in drone.frames])
    if station:
        opinions = f"gave its second opinion on {swarm.station['opinions']} pictures"
        if swarm.station["second_opinion"] != "running":
            opinions = "couldn't load the model for its second opinion"
        print(f"the station corrected {swarm.corrected_keyframes} keyframes, and {opinions}")
    print("\n".join(shown.summary(candidates)))
    print(f"annotated video: {video.resolve()}\nmap: {map_.resolve()}")
    print(f"mission: {folder.resolve()}")
    words = [folder, "--basemap", shown.basemap] if shown.basemap else [folder]
    print(f"review it: edge-perception console {shlex.join(map(str, words))}")


def _print_latency(latencies: list[float]) -> None:
    if not math.isfinite(min(latencies)):
        raise UserError("no frame was answered; `edge-perception doctor` may tell why")
    count, deadline = len(latencies), DEFAULTS.deadline_ms
    on_time = sum(ms <= deadline for ms in latencies)
    ranks = {f"p{p}": sorted(latencies)[math.ceil(count * p / 100) - 1] for p in (50, 90, 99)}
    shown = {name: f"{ms:.1f} ms" if ms < math.inf else "unanswered" for name, ms in ranks.items()}
    print(f"answered within {deadline:g} ms: {on_time} ({on_time / count:.1%})")
    print("from publishing to the answer: " + ", ".join(f"{k} {v}" for k, v in shown.items()))
