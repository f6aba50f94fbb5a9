"""The demo on real footage: drones hover over the sample clip, and each sees a part of it."""

import itertools
import time
from collections.abc import Iterable, Iterator

import numpy as np

from edge_perception.imaging.drawing import annotate
from edge_perception.mapping.fusion import Target, mapped_targets
from edge_perception.recordings.sources import open_frame_source
from edge_perception.system.terminal import say, warn, with_progress
from edge_perception.tools.demo.sample_views import CLIP_SIZE, views
from edge_perception.tools.demo.simulated_drone import HoveringDrone
from edge_perception.tools.demo.swarm import DemoSwarm
from edge_perception.tools.sample_clip import CREDIT, sample_clip

# Shown until the swarm is ready. It has no people, and unlike a black one, it gets answers.
_CHESSBOARD = ((np.indices((*CLIP_SIZE[::-1], 3))[:2] // 96).sum(axis=0) % 2 * 64).astype(np.uint8)


class ClipDemo:
    """Making one fetches the clip."""

    fps = 10.0  # the clip's own
    basemap = None

    def __init__(self, drones: int, max_frames: int) -> None:
        self._clip = open_frame_source(str(sample_clip(say)), warn)
        self._frame_count = min(max_frames, self._clip.count or max_frames)
        self._views = views(drones)
        say(f"footage: {CREDIT}")

    def run(self, swarm: DemoSwarm) -> None:
        self._probe, views = swarm.probe, enumerate(self._views, 1)
        self.drones = [HoveringDrone(swarm.probe.node, f"drone{n}", view) for n, view in views]
        swarm.start(self.drones, lambda: self._publish([_CHESSBOARD]))
        self._publish(with_progress(self._pictures(), "playing", self._frame_count))

    def summary(self, candidates: list[Target]) -> list[str]:
        targets = mapped_targets(candidates)
        shared = sum(len(target.seen_by) > 1 for target in targets)
        return [f"{len(targets)} targets on the map, {shared} of them seen by several drones"]

    def annotated(self) -> Iterator[np.ndarray]:
        """Yields the views side by side, without their black margins."""
        used = [np.flatnonzero((d.view.lookup[..., 0] >= 0).any(axis=0)) for d in self.drones]
        for number, bgr in enumerate(self._pictures()):
            parts = []
            for drone, columns in zip(self.drones, used, strict=True):
                frame, left, right = drone.frames[number], columns[0], columns[-1]
                found = frame.detections()
                found = found.with_boxes(found.boxes - [left, 0, left, 0])
                latency = f"{frame.latency_ms:.1f} ms" if frame.answer else "no answer"
                part = drone.view.picture(bgr)[:, left:right].copy()
                parts.append(annotate(part, found, f"{drone.name}: {latency}"))
            yield np.hstack(parts)

    def _pictures(self) -> Iterator[np.ndarray]:
        frames = itertools.islice(self._clip.undecoded_frames(), self._frame_count)
        return (frame.picture().bgr(np.empty_like(_CHESSBOARD)) for frame in frames)

    def _publish(self, pictures: Iterable[np.ndarray]) -> None:
        """Publishes each picture from one drone after another, as unsynchronised cameras would."""
        due = time.monotonic()
        for picture in pictures:
            for drone in self.drones:
                drone.publish(picture)
                due = max(due + 1 / self.fps / len(self.drones), time.monotonic() + 0.001)
                self._probe.spin_until(due)
