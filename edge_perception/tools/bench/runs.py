"""Plays a clip to a node in another process, and records its answers.

This process is the camera and the subscriber, with stock DDS settings.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message

from edge_perception.errors import UserError
from edge_perception.imaging.blank import why_blank
from edge_perception.imaging.detections import Detections
from edge_perception.msg import FrameReport
from edge_perception.recordings.base import frame_of
from edge_perception.ros.adapters.headers import stamp_ns
from edge_perception.system.terminal import with_progress
from edge_perception.system.vitals import cpu_seconds, resident_bytes
from edge_perception.tools.bench import reference_nodes
from edge_perception.tools.bench.accuracy import newest_at_deadline
from edge_perception.tools.bench.clips import camera_image
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.evaluation.scoring import GroundTruth, person_ap50
from edge_perception.tools.probe import LatencyProbe, TimedFrame, open_probe
from edge_perception.tools.processes import ChildProcess, node_command, running

_FRAMES_FOR_P999 = 10_000
_WARM_UP_S = 2.0


@dataclass
class Run:
    """What was measured while a clip was played to a node."""

    frames: Sequence[TimedFrame]
    reports: Sequence[FrameReport | None]  # one for each frame; the reference nodes give none
    people: GroundTruth | None
    deadline_ms: float
    cpu_s: float
    memory_bytes: int

    @classmethod
    def joined(cls, parts: Sequence["Run"]) -> "Run":
        """Puts runs on consecutive parts of a clip together."""
        return cls(
            [frame for part in parts for frame in part.frames],
            [report for part in parts for report in part.reports],
            [people for part in parts for people in part.people or ()] or None,
            parts[0].deadline_ms,
            sum(part.cpu_s for part in parts),
            max(part.memory_bytes for part in parts),
        )

    @cached_property
    def ms(self) -> np.ndarray:
        return np.array([frame.latency_ms for frame in self.frames])

    @cached_property
    def timeline(self) -> tuple[list[float], list[float], list[Detections]]:
        """When each frame was sent and answered, and with what."""
        sent, answered = [f.sent for f in self.frames], [f.answered for f in self.frames]
        return sent, answered, [frame.detections() for frame in self.frames]

    @cached_property
    def at_deadline(self) -> list[Detections]:
        return newest_at_deadline(*self.timeline, self.deadline_ms / 1e3)

    @property
    def on_time(self) -> float:
        return float(np.mean(self.ms <= self.deadline_ms))

    @property
    def model_results(self) -> int:
        """How many frames were answered by the model, rather than by the tracker."""
        if not any(self.reports):
            return int(np.isfinite(self.ms).sum())
        return sum(report.rung.endswith("exit") for report in self.reports if report)

    def percentile(self, percent: float) -> float:
        """A percentile of the answered frames' latency, in ms."""
        answered = np.sort(self.ms[np.isfinite(self.ms)])
        return answered[math.ceil(len(answered) * percent / 100) - 1] if len(answered) else math.inf

    def row(self) -> dict[str, Any]:
        count = len(self.ms)
        row = {"on time, %": 100 * self.on_time, "unanswered": int(np.isinf(self.ms).sum())}
        for percent in (50, 99, 99.9) if count >= _FRAMES_FOR_P999 else (50, 99):
            row[f"p{percent}, ms"] = self.percentile(percent)
        row["own result, %"] = 100 * self.model_results / count
        row["CPU, ms a frame"] = self.cpu_s / count * 1e3
        row["memory, MB"] = round(self.memory_bytes / 1e6)
        return row | ({"AP50": person_ap50(self.at_deadline, self.people)} if self.people else {})


class ClipCamera:
    """Plays the setup's clip to the node that runs in `process`."""

    def __init__(self, setup: Setup, probe: LatencyProbe, process: ChildProcess) -> None:
        self.node, self._setup, self._probe, self._pid = probe.node, setup, probe, process.pid
        # Made ahead of time, so that the camera's own work doesn't compete for the CPUs.
        self._images = [camera_image(picture, setup.encoding) for picture in setup.clip.pictures]
        self._raw = list[bytes]()  # frame reports, which are parsed after the run
        self.node.create_subscription(FrameReport, "frame_report", self._raw.append, 100, raw=True)

    def warm_up(self, first: int = 0) -> None:
        """Repeats the frame after `first`, which would itself be reported as a frozen image."""
        pictures = self._setup.clip.pictures
        numbers = (*range(first + 1, len(pictures)), *range(first + 1))
        usable = (n for n in numbers if not why_blank(frame_of(pictures[n])))
        if (number := next(usable, None)) is None:
            raise UserError("the footage has no frame with anything to see")
        self._probe.warm_up(self._images[number], self._setup.fps, _WARM_UP_S)

    def measure(self, name: str, count: int = 0, fps: float = 0, linger: float = 0.5) -> Run:
        """Plays `count` frames at `fps`. Both default to the setup's."""
        return self.play(name, self._setup.clip.order(count or self._setup.frames), fps, linger)

    def play(self, name: str, order: Sequence[int], fps: float = 0, linger: float = 0.5) -> Run:
        """Plays the clip's frames with these numbers."""
        setup, clip, cpu_before = self._setup, self._setup.clip, cpu_seconds(self._pid)
        self._raw.clear()
        images = with_progress((self._images[number] for number in order), name, len(order))
        frames = self._probe.send(images, fps or setup.fps, linger)
        cpu_s, memory = cpu_seconds(self._pid) - cpu_before, resident_bytes(self._pid)
        received = (deserialize_message(message, FrameReport) for message in self._raw)
        by_stamp = {stamp_ns(report.header): report for report in received}
        reports = [by_stamp.get(frame.header.stamp_ns) for frame in frames]
        people = clip.people and clip.people_in(order)
        return Run(frames, reports, people, setup.settings.deadline_ms, cpu_s, memory)


def onboard_command(setup: Setup, **changes: object) -> list[str]:
    return node_command("onboard", {**setup.parameters, **changes})


def floor_command(setup: Setup) -> list[str]:
    reliability = "RELIABLE" if setup.reliable else "BEST_EFFORT"
    return [sys.executable, "-m", reference_nodes.__name__, reliability]


def baseline_command(setup: Setup) -> list[str]:
    settings = setup.settings
    return [*floor_command(setup), settings.model, settings.backend, settings.precision]


@contextmanager
def camera_for(setup: Setup, command: Sequence[str], first: int = 0) -> Iterator[ClipCamera]:
    """Starts a node, and gives a camera that plays to it once it is ready for frame `first`."""
    with running(*command) as process, open_probe(process.check, setup.reliable) as probe:
        camera = ClipCamera(setup, probe, process)
        camera.warm_up(first)
        yield camera


def measure_node(setup: Setup, name: str, command: Sequence[str], order: Sequence[int]) -> Run:
    with camera_for(setup, command, order[0]) as camera:
        return camera.play(name, order)
