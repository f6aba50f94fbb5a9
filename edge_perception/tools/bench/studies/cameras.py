"""Plays a clip to one onboard process as a colour and a thermal camera at once."""

import itertools
import time
from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np
from rclpy.serialization import deserialize_message

from edge_perception.imaging.encodings import RawImage
from edge_perception.imaging.frame import Header
from edge_perception.msg import FrameReport
from edge_perception.serialization.images import write_image
from edge_perception.system.vitals import cpu_seconds, resident_bytes
from edge_perception.tools.bench.clips import camera_image
from edge_perception.tools.bench.report import Report
from edge_perception.tools.bench.runs import Run, onboard_command
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.probe import LatencyProbe, TimedCamera, TimedFrame, open_probe
from edge_perception.tools.processes import running

_LAGS = {"together": 0.0, "alternately": 0.5}  # of the second camera, in frame periods
_WARM_UP_FRAMES, _LINGER_S = 60, 0.5
_COLDEST_CENTIKELVIN, _CENTIKELVIN_PER_LEVEL = 28_300, 10


class _Camera(TimedCamera):
    def __init__(self, probe: LatencyProbe, name: str, images: Sequence[RawImage], reliable: bool):
        super().__init__(probe.node, f"{name}/", reliable)
        self.name, self.images = name, images
        self.frames: list[TimedFrame] = []
        self.reports: list[bytes] = []
        topic = f"{name}/frame_report"
        probe.node.create_subscription(FrameReport, topic, self.reports.append, 100, raw=True)


def run(setup: Setup, report: Report) -> None:
    clip, rows = setup.clip, list[Mapping[str, object]]()
    images = {
        "colour": [camera_image(picture, setup.encoding) for picture in clip.pictures],
        "thermal": [_as_thermal(picture) for picture in clip.pictures],
    }
    order, command = clip.order(setup.frames), onboard_command(setup, cameras=list(images))
    with running(*command) as process, open_probe(process.check, setup.reliable) as probe:
        cameras = [_Camera(probe, name, each, setup.reliable) for name, each in images.items()]
        while not all(any(frame.answer for frame in each.frames) for each in cameras):
            _play(probe, cameras, order[:_WARM_UP_FRAMES], setup.fps, 0)
        for timing, lag in _LAGS.items():
            cpu_before = cpu_seconds(process.pid)
            _play(probe, cameras, order, setup.fps, lag)
            cpu_s = (cpu_seconds(process.pid) - cpu_before) / len(cameras)
            for camera in cameras:
                reports = [deserialize_message(each, FrameReport) for each in camera.reports]
                people, deadline_ms = (
                    clip.people and clip.people_in(order),
                    setup.settings.deadline_ms,
                )
                result = Run(
                    camera.frames, reports, people, deadline_ms, cpu_s, resident_bytes(process.pid)
                )
                rows.append({"frames come": timing, "camera": camera.name, **result.row()})
    report.table("Two cameras", rows, "The thermal one sends the clip's brightness as mono16.")


def _as_thermal(bgr: np.ndarray) -> RawImage:
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY).astype("<u2")
    centikelvin = grey * _CENTIKELVIN_PER_LEVEL + _COLDEST_CENTIKELVIN
    height, width = grey.shape
    return RawImage(
        height, width, "mono16", False, 2 * width, centikelvin.view(np.uint8).ravel().data
    )


def _play(
    probe: LatencyProbe, cameras: Sequence[_Camera], order: Iterable[int], fps: float, lag: float
) -> None:
    for camera in cameras:
        camera.frames.clear()
        camera.reports.clear()
    for due, number in zip(itertools.count(time.monotonic(), 1 / fps), order):
        for place, camera in enumerate(cameras):
            probe.spin_until(due + place * lag / fps)
            header = Header(time.time_ns(), camera.name)
            camera.frames.append(camera.publish(header, write_image(header, camera.images[number])))
    probe.spin_until(time.monotonic() + _LINGER_S)
