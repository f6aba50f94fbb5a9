"""Decides which tiles of a frame the model looks at, in the time that there is."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edge_perception.imaging.boxes import intersections
from edge_perception.imaging.frame import Frame
from edge_perception.imaging.tiling import WHOLE, ObservedTiles, TileGrid
from edge_perception.inference.bundle import Input
from edge_perception.inference.runner import Runner
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.exit_policy import (
    ExitPolicy,
    ExitReason,
    InferenceJob,
    InferenceResult,
)

# A tile with tracks is visited this much more often. The others age, so they are still visited.
_TRACKED_URGENCY = 4


def grid_for(frame: Frame, spec: Input, settings: DetectorSettings) -> TileGrid:
    width, height = (round(side * settings.tile_scale) for side in (spec.width, spec.height))
    tile = (height, width) if frame.rotation_deg % 180 else (width, height)
    return TileGrid(frame.size, tile, settings.tile_overlap)


def view_of(frame: Frame, grid: TileGrid, view: int) -> Frame:
    if view == WHOLE:
        return frame
    left, top, right, bottom = grid.regions[view].tolist()
    return dataclasses.replace(frame, picture=frame.picture.crop(left, top, right, bottom))


class TilePolicy(ExitPolicy):
    """Runs the tiles that have waited longest, with the whole frame as one more view."""

    def __init__(
        self, runner: Runner, clock: Callable[[], float], settings: DetectorSettings
    ) -> None:
        super().__init__(runner, clock)
        self._settings = settings
        self._grid: TileGrid | None = None
        self._seen_at = self._final_exit_at = np.zeros(0)

    def run(self, job: InferenceJob) -> Iterator[InferenceResult]:
        """Yields one result in time for the frame, and another if the next frame is far off."""
        if self._grid is None or (job.epoch, job.frame.size) != (self._epoch, self._grid.size):
            self._grid = grid_for(job.frame, self.runner.bundle.input, self._settings)
            self._epoch = job.epoch
            self._seen_at = np.full(len(self._grid), job.arrival - 1e-3)
            self._final_exit_at = np.full(len(self._grid), -math.inf)
        grid, due = self._grid, math.inf if job.due is None else job.due
        waiting = self._by_urgency(job, grid)
        results: dict[int, InferenceResult] = {}
        while waiting:
            tiles = [view for view in waiting if view != WHOLE][: self.runner.batch]
            views = [WHOLE] if waiting[0] == WHOLE else tiles
            waiting = [view for view in waiting if view not in views]
            results.update(zip(views, self._run_views(job, grid, views, due), strict=True))
            next_ends = self.clock() + self.timer.expected_whole()
            if next_ends > job.next_arrival:
                break
            if next_ends > due and waiting:
                yield _merged_result(job, grid, results)
                results, due = {}, math.inf
        yield _merged_result(job, grid, results)

    def _by_urgency(self, job: InferenceJob, grid: TileGrid) -> list[int]:
        tracked = intersections(grid.regions, job.tracked.boxes).sum(axis=1) > 0
        tracked[WHOLE] = True
        urgency = (job.arrival - self._seen_at) * np.where(tracked, _TRACKED_URGENCY, 1)
        return np.argsort(-urgency, kind="stable").tolist()

    def _run_views(
        self, job: InferenceJob, grid: TileGrid, views: Sequence[int], due: float
    ) -> list[InferenceResult]:
        run_to_final = job.arrival - self._final_exit_at[views].min() >= job.final_exit_interval
        run_to_final |= job.effort.always_final
        frames = [view_of(job.frame, grid, view) for view in views]
        exits = self.runner.batch_exits(frames, job.threshold, job.classes)
        for results in self.timer.timed(exits):
            narrowed = (result.with_narrower_doubt(job.effort.doubt_share) for result in results)
            if results[0].final:
                self._final_exit_at[views] = job.arrival
                reason = ExitReason.of_final_exit(results[0], run_to_final)
            elif not (run_to_final or any(r.has_uncertain_detections for r in narrowed)):
                reason = ExitReason.SURE
                break
            elif not run_to_final and self.clock() + self.timer.expected_after(results[0]) > due:
                reason = ExitReason.DEADLINE
                break
        self._seen_at[views] = job.arrival
        return [InferenceResult(job, result, reason) for result in results]


def _merged_result(
    job: InferenceJob, grid: TileGrid, parts: dict[int, InferenceResult]
) -> InferenceResult:
    shallowest = min(parts.values(), key=lambda part: part.result.depth)
    found = grid.merged({view: part.result.detections for view, part in parts.items()})
    result = dataclasses.replace(shallowest.result, detections=found)
    return InferenceResult(job, result, shallowest.reason, ObservedTiles(grid, list(parts)))
