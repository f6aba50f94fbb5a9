"""Searches a flight's pictures in parallel and in bounded memory, but for those that are done."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_perception.errors import joined
from edge_perception.flights.box_tracks import follow_boxes
from edge_perception.flights.detectors import DetectorPool, Examined
from edge_perception.flights.footage import Footage, Series, Shot
from edge_perception.flights.journal import Journal, Scan
from edge_perception.flights.matching import Features, match_features
from edge_perception.flights.poses import CameraPose
from edge_perception.mapping.wide_pictures import save_wide_picture
from edge_perception.perception.camera_monitor import CameraMonitor
from edge_perception.system.threads import usable_cpus

_MEMORY_BYTES, _BYTES_PER_PIXEL, _BYTES_PER_WORKER = 4 << 30, 10, 200 << 20


class Searched(NamedTuple):
    """One picture's result."""

    series: int
    footage: Footage
    pose: CameraPose
    scan: Scan


class _Step(NamedTuple):
    series: int
    footage: Footage
    pose: CameraPose
    known: Scan | None  # from the journal
    shot: Shot | None  # a known picture has one too, if the next may have to be matched with it


def worker_count(flight: Sequence[Series]) -> int:
    """One for each core, as far as there are pictures and memory for them."""
    footage = [each for series in flight for each in series]
    each_needs = _BYTES_PER_WORKER + _BYTES_PER_PIXEL * max(each.pixels for each in footage)
    shots = sum(each.count for each in footage)
    return max(1, min(len(usable_cpus()), _MEMORY_BYTES // each_needs, shots))


class FlightScanner:
    """After `stop` is set, it gives only what the journal has."""

    def __init__(
        self, detectors: DetectorPool, journal: Journal, folder: Path, stop: threading.Event
    ) -> None:
        self.reused = 0  # pictures
        self.is_complete = True
        self._detectors, self._journal, self._folder, self._stop = detectors, journal, folder, stop
        self._previous: Searched | None = None
        self._features: Features | None = None  # of the previous picture
        self._monitor = CameraMonitor()

    def scan(self, flight: Sequence[Series], workers: int) -> Iterator[Searched]:
        """Yields every picture's result, in order."""
        steps = (s for n, series in enumerate(flight) for f in series for s in self._steps(n, f))
        waiting = deque[tuple[_Step, Future[Examined] | None]]()
        with ThreadPoolExecutor(workers, "search") as pool:
            for step, following in itertools.pairwise(itertools.chain(steps, [None])):
                assert step
                future = None
                if step.shot and not (step.known and (following is None or following.known)):
                    scale = None if step.known else self._detectors.tile_scale(step.pose)
                    future = pool.submit(self._detectors.examine, step.footage, step.shot, scale)
                waiting.append((step, future))
                if len(waiting) > 2 * workers:
                    yield self._finish(*waiting.popleft())
            yield from itertools.starmap(self._finish, waiting)

    def _steps(self, series: int, footage: Footage) -> Iterator[_Step]:
        last: _Step | None = None
        for scan in self._journal.scans(footage.identity, self._method(footage)):
            pose = footage.pose(scan.time_s, scan.size, scan.stamp)
            if scan.tile_scale > self._detectors.tile_scale(pose):  # people are smaller after all
                break
            yield from filter(None, [last])
            last = _Step(series, footage, pose, scan, None)
        resumes_at = last.known.time_s if last and last.known else -np.inf
        for shot in footage.shots(resumes_at):
            if last:
                yield last._replace(shot=shot if shot.time_s <= resumes_at else None)
                last = None
            if shot.time_s > resumes_at:
                if self._stop.is_set():
                    self.is_complete = False
                    return
                pose = footage.pose(shot.time_s, shot.size, shot.stamp)
                yield _Step(series, footage, pose, None, shot)
        yield from filter(None, [last])

    def _finish(self, step: _Step, future: "Future[Examined] | None") -> Searched:
        examined = future.result() if future else None
        if self._previous and self._previous.series != step.series:
            self._previous, self._features, self._monitor = None, None, CameraMonitor()
        if step.known:
            scan, self.reused = step.known, self.reused + 1
        else:
            assert examined
            scan = self._linked(step.footage, examined)
            self._store(step.footage, examined)
        self._previous = Searched(step.series, step.footage, step.pose, scan)
        self._features = examined.features if examined else None
        return self._previous

    def _linked(self, footage: Footage, examined: Examined) -> Scan:
        """Adds what follows from the picture before: matches, tracks, and whether it is frozen."""
        scan, previous, matches = examined.scan, self._previous, np.empty((0, 4))
        if previous and self._features and examined.features:
            matches = match_features(self._features, examined.features)
            scan.matches = matches.astype("<f4").tobytes()
            scan.matched_with = previous.footage.identity
        if examined.frame and scan.looks:
            self._monitor.check_for_repeats(examined.frame, scan.time_s)
            scan.problem = joined(scan.problem, self._monitor.degraded)
        if footage.is_tracked:
            tracks = previous.scan.open_tracks if previous else []
            scan.open_tracks, is_better = follow_boxes(
                tracks, matches, scan.detections, scan.time_s
            )
            scan.rows = [(*r[:3], t.id) for r, t in zip(scan.rows, scan.open_tracks, strict=False)]
            scan.pictures = [
                p if b else None for p, b in zip(scan.pictures, is_better, strict=True)
            ]
        return scan

    def _store(self, footage: Footage, examined: Examined) -> None:
        for jpeg, surroundings in zip(examined.scan.pictures, examined.surroundings, strict=False):
            if jpeg:
                save_wide_picture(self._folder, jpeg, *surroundings)
        if examined.features or footage.fps:  # a photo that couldn't be read is tried again
            self._journal.add(footage.identity, self._method(footage), examined.scan)

    def _method(self, footage: Footage) -> str:
        return f"{self._detectors.method} {footage.rotation_deg} {footage.fps:.1f}"
