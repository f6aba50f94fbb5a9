"""A 4K camera that moves over ground, with tiles: the onboard process against offline tiling."""

import dataclasses
import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from vision_msgs.msg import Detection2DArray

from edge_perception.imaging.detections import Detections
from edge_perception.imaging.encodings import RawDecoder
from edge_perception.imaging.frame import Frame, Header
from edge_perception.msg import FrameReport, ModelLooks
from edge_perception.perception.loading import load_model
from edge_perception.perception.offline import OfflineDetector
from edge_perception.recordings.sources import open_recording
from edge_perception.ros.adapters.detections import detections_from
from edge_perception.ros.adapters.headers import stamp_ns
from edge_perception.ros.runtime.qos import qos_profile
from edge_perception.system.terminal import say, warn, with_progress
from edge_perception.system.threads import usable_cpus
from edge_perception.system.vitals import cpu_seconds
from edge_perception.tools import sample_ground
from edge_perception.tools.bench import flyover_clip, runs
from edge_perception.tools.bench.flyover_clip import FPS, FlyoverClip
from edge_perception.tools.bench.flyover_scores import MIN_IN_VIEW_S, PATCH_M, FlyoverScorer
from edge_perception.tools.bench.report import Report, Row
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.missions.scene import Ground
from edge_perception.tools.probe import LatencyProbe, open_probe
from edge_perception.tools.processes import running

_LEG_S, _FLOOR_FRAMES, _OFFLINE_STEP = 6, 60, 5
_WARM_UP_S, _LINGER_S = 1.5, 1.0
_NV12, _VIDEO = "NV12 over DDS", "H.264 as source"


@dataclass
class _Run:
    """What a node published during the flight, by frame number."""

    ms: np.ndarray
    answers: dict[int, Detections]
    reports: list[FrameReport]
    tiles: dict[int, list[Sequence[int]]]
    cpu_s: float


class _Recorder:
    """Keeps a node's messages as bytes, so that parsing them takes no CPU from the node."""

    def __init__(self, probe: LatencyProbe) -> None:
        topics: dict[type, tuple[str, QoSProfile | int]] = {
            FrameReport: ("frame_report", 100),
            Detection2DArray: ("detections", 100),
            ModelLooks: ("_ipc/model_looks", qos_profile("ipc")),  # from which coverage is made
        }
        self.received: dict[type, list[bytes]] = {kind: [] for kind in topics}
        for kind, (topic, qos) in topics.items():
            probe.node.create_subscription(kind, topic, self.received[kind].append, qos, raw=True)

    def parsed(self, kind: type) -> list:
        return [deserialize_message(message, kind) for message in self.received[kind]]

    def run(self, stamps: dict[int, int], ms: np.ndarray, cpu_s: float) -> _Run:
        """`stamps` gives each frame's number by its stamp in nanoseconds."""
        answers = {number: Detections.empty() for number in range(len(ms))}
        for message in self.parsed(Detection2DArray):
            if (number := stamps.get(stamp_ns(message.header))) is not None:
                answers[number] = detections_from(message)
        reports = [each for each in self.parsed(FrameReport) if stamp_ns(each.header) in stamps]
        by_seconds, tiles = {ns / 1e9: n for ns, n in stamps.items()}, defaultdict(list)
        for looks in self.parsed(ModelLooks):
            regions = np.reshape(looks.regions, (-1, 4))
            for stamp_s, region in zip(looks.stamps_s, regions, strict=True):
                if stamp_s in by_seconds:
                    tiles[by_seconds[stamp_s]].append(region)
        return _Run(ms, answers, reports, tiles, cpu_s)


def run(setup: Setup, report: Report) -> None:
    setup = dataclasses.replace(setup, parameters={**setup.parameters, "tiles": "true"})
    clip = FlyoverClip(_ground(setup), setup.seconds or _LEG_S)
    scorer, deadline_ms = FlyoverScorer(clip), setup.settings.deadline_ms
    floor = _over_dds(setup, clip, runs.floor_command(setup), "DDS floor", _FLOOR_FRAMES)
    results = {_NV12: _over_dds(setup, clip, runs.onboard_command(setup), _NV12, len(clip))}
    if find_spec("av"):
        results[_VIDEO] = _from_video(setup, clip)
    else:
        warn("the video source is left out, since making the video needs PyAV: pip install av")

    timed = {"DDS floor": floor, **results}.items()
    rows = [{"input": name, **_latency_row(each, deadline_ms)} for name, each in timed]
    causes = Counter(r.degraded for each in results.values() for r in each.reports if r.degraded)
    note = "The video's times are the node's own, from the end of a frame's decoding."
    note += "".join(f" Most often degraded: {cause}." for cause, _ in causes.most_common(1))
    report.table("Flyover: latency", rows, note)

    rows = [{"input": name, **scorer.ground_row(each.tiles)} for name, each in results.items()]
    note = (
        f"{len(clip) / FPS:g} s at {flyover_clip.SPEED_M_S:g} m/s, {flyover_clip.HEIGHT_M:.0f} m "
        f"up, {flyover_clip.METRES_PER_PIXEL * 100:g} cm a pixel. {scorer.hectares:.1f} ha in "
        f"patches of {PATCH_M:g} m came into view, for {MIN_IN_VIEW_S:g} s or more."
    )
    report.table("Flyover: ground", rows, note)

    answers = {name: each.answers for name, each in results.items()}
    answers[f"offline, one frame in {_OFFLINE_STEP}"] = _offline(setup, clip)
    rows = [{"input": name, **scorer.people_row(each)} for name, each in answers.items()]
    note = f"Recall is the share of {scorer.people} rendered people who got a box in any frame."
    report.table("Flyover: people", rows, note)


def _ground(setup: Setup) -> Ground:
    if setup.clutter:
        return Ground(setup.clutter, flyover_clip.METRES_PER_PIXEL)
    say(f"the ground is {sample_ground.CREDIT}")
    source = open_recording(str(sample_ground.sample_ground(say)), warn)
    return Ground(source, sample_ground.METRES_PER_PIXEL)


def _over_dds(setup: Setup, clip: FlyoverClip, command: list[str], name: str, count: int) -> _Run:
    with running(*command) as process, open_probe(process.check, setup.reliable) as probe:
        recorder = _Recorder(probe)
        probe.warm_up(clip.image(0), FPS, _WARM_UP_S)
        cpu_s = cpu_seconds(process.pid)
        frames = probe.send(with_progress(islice(clip.images(), count), name, count), FPS, 0)
        cpu_s = cpu_seconds(process.pid) - cpu_s
        # The node reports its last tiles with later frames, so the camera hovers a little.
        probe.send([clip.image(count - 1)] * round(_LINGER_S * FPS), FPS, 0)
    stamps = {frame.header.stamp_ns: number for number, frame in enumerate(frames)}
    return recorder.run(stamps, np.array([frame.latency_ms for frame in frames]), cpu_s)


def _from_video(setup: Setup, clip: FlyoverClip) -> _Run:
    """The file plays in a loop, since the node reports its last tiles with later frames."""
    with TemporaryDirectory() as folder:
        clip.write_video(path := Path(folder, "flyover.mp4"))
        command = runs.onboard_command(setup, source=path, source_loop=True)
        with running(*command) as process, open_probe(process.check) as probe:
            recorder = _Recorder(probe)
            while not recorder.received[FrameReport]:
                probe.spin_until(time.monotonic() + 0.05)
            cpu_s, seconds = cpu_seconds(process.pid), len(clip) / FPS
            probe.spin_until(time.monotonic() + seconds)
            cpu_s = cpu_seconds(process.pid) - cpu_s
            probe.spin_until(time.monotonic() + _LINGER_S)
    stamps, ms = {}, np.full(len(clip), math.inf)
    for report in recorder.parsed(FrameReport):
        # A trace id ends with the count of the frames that weren't dropped.
        if (number := int(report.trace_id[16:], 16) - 1 + report.dropped_frames) < len(clip):
            stamps[stamp_ns(report.header)] = number
            ms[number] = math.inf if report.rung == report.RUNG_NONE else report.latency_ms
    return recorder.run(stamps, ms, cpu_s)


def _offline(setup: Setup, clip: FlyoverClip) -> dict[int, Detections]:
    runner, decoder = load_model(setup.settings, usable_cpus(), say), RawDecoder()
    detector = OfflineDetector(runner, setup.settings, track=False)
    numbers = range(0, len(clip), _OFFLINE_STEP)
    return {
        number: detector.detect(Frame.of(decoder.decode(clip.image(number)), Header()))
        for number in with_progress(numbers, "offline", len(numbers))
    }


def _latency_row(result: _Run, deadline_ms: float) -> Row:
    timed = runs.Run((), (), None, deadline_ms, 0, 0)
    timed.ms = result.ms
    return {
        "on time, %": 100 * timed.on_time,
        "unanswered": int(np.isinf(result.ms).sum()),
        "p50, ms": timed.percentile(50),
        "longest, ms": timed.percentile(100),
        "CPU, ms a frame": result.cpu_s / len(result.ms) * 1e3,
        "degraded, %": 100 * sum(bool(each.degraded) for each in result.reports) / len(result.ms),
    }
