"""The time from starting a drone's processes until another process has their first detections.

The camera is already publishing. Each way of starting runs once uncounted, to fill the caches.
"""

import os
import shutil
import signal
import statistics
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL, TimeoutExpired

import yaml

from edge_perception.errors import UserError
from edge_perception.system.terminal import say, with_progress
from edge_perception.tools.bench.clips import camera_image
from edge_perception.tools.bench.report import Report
from edge_perception.tools.bench.runs import floor_command, onboard_command
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.probe import LatencyProbe, TimedFrame, open_probe
from edge_perception.tools.processes import ChildProcess, node_command, running

_RUNS, _STOP_S, _TIMEOUT_S = 5, 20, 120
_IMAGES = 10  # that the camera cycles through


def run(setup: Setup, report: Report) -> None:
    onboard = onboard_command(setup)
    ways = {
        "a node without a model": [floor_command(setup)],
        "onboard": [onboard],
        "onboard and mesh": [onboard, node_command("mesh", setup.parameters)],
    }
    if shutil.which("ros2"):
        ways["ros2 launch"] = [_launch_command(setup)]
    else:
        say("there is no ros2 command, so `ros2 launch` isn't timed")
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    order = [*ways] * (_RUNS + 1)
    with open_probe(lambda: None, setup.reliable) as probe:
        for name in with_progress(order, "starts", len(order)):
            seconds[name].append(_time_start(setup, probe, ways[name]))
    rows = [
        {"start": name, "median, s": statistics.median(s), "least, s": min(s), "most, s": max(s)}
        for name, (_, *s) in seconds.items()
    ]
    note = f"{_RUNS} alternating runs of each, with warm caches and a camera that is already on."
    report.table("From the start to the first detections", rows, note)


def _launch_command(setup: Setup) -> list[str]:
    path = Path(os.environ["XDG_DATA_HOME"]) / "startup.yaml"
    path.write_text(yaml.safe_dump({"/**": {"ros__parameters": dict(setup.parameters)}}))
    arguments = f"params_file:={path}", "log_level:=error"
    return ["ros2", "launch", "edge_perception", "drone.launch.py", *arguments]


def _time_start(setup: Setup, probe: LatencyProbe, commands: list[list[str]]) -> float:
    images = [camera_image(picture, setup.encoding) for picture in setup.clip.pictures[:_IMAGES]]
    processes: list[ChildProcess] = []
    frames: list[TimedFrame] = []
    with ExitStack() as stack:
        start = time.monotonic()
        for command in commands:
            processes.append(stack.enter_context(running(*command, stdin=DEVNULL)))
            stack.callback(_interrupt, processes[-1])
        while not any(frame.answer for frame in frames):
            frames += probe.send(images, setup.fps, linger=0.0)
            for process in processes:
                process.check()
            if time.monotonic() - start > _TIMEOUT_S:
                raise UserError(f"no frame was answered in {_TIMEOUT_S} s; see above")
    return min(frame.answered for frame in frames) - start


def _interrupt(process: ChildProcess) -> None:
    """Without a terminal, `ros2 launch` passes SIGINT on. SIGTERM would leave its nodes running."""
    process.send_signal(signal.SIGINT)
    with suppress(TimeoutExpired):
        process.wait(_STOP_S)
