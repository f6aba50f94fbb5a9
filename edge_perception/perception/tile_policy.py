"""Decides which tiles of a frame the model looks at, in the time that there is."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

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
from edge_perception.perception.tile_ranking import TileRanking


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
    """Runs the tiles that TileRanking asks for until the next frame, or offline, all of them."""

    def __init__(
        self, runner: Runner, clock: Callable[[], float], settings: DetectorSettings
    ) -> None:
        super().__init__(runner, clock)
        self._settings = settings
        self._grid: TileGrid | None = None
        self._ranking: TileRanking | None = None
        self._number, self._final_exit_at = 0, np.zeros(0)

    def run(self, job: InferenceJob) -> Iterator[InferenceResult]:
        """Yields one result in time for a frame that waits, and one for the rest of the tiles."""
        grid, due = self._follow(job), math.inf if job.due is None else job.due
        done: list[int] = []
        results: dict[int, InferenceResult] = {}
        while True:
            views = self._next_views(grid, done)
            results.update(zip(views, self._run_views(job, grid, views), strict=True))
            done += views
            next_ends = self.clock() + self.timer.expected_whole()
            # In the background no frame waits for the model, so a tile may run into the next one.
            is_out_of_time = (
                self.clock() if self.runner.background else next_ends
            ) > job.next_arrival
            if len(done) == len(grid) or is_out_of_time:
                break
            if next_ends > due:
                yield self._merged_result(job, grid, results)
                results, due = {}, math.inf
        yield self._merged_result(job, grid, results)

    def _follow(self, job: InferenceJob) -> TileGrid:
        """Moves on to the job's frame, and returns its grid."""
        if self._grid is None or (job.epoch, job.frame.size) != (self._epoch, self._grid.size):
            self._grid = grid_for(job.frame, self.runner.bundle.input, self._settings)
            self._epoch, self._number = job.epoch, job.number
            self._final_exit_at = np.full(len(self._grid), -math.inf)
            must_choose = len(self._grid) > 1 and job.next_arrival < math.inf
            self._ranking = (
                TileRanking(self._grid, self._settings, job.arrival) if must_choose else None
            )
        if self._ranking:
            frames, self._number = job.number - self._number, job.number
            self._ranking.advance(job.motions, frames, job.tracked.boxes, job.arrival)
        return self._grid

    def _next_views(self, grid: TileGrid, done: Sequence[int]) -> list[int]:
        if self._ranking:
            return self._ranking.take(self.runner.batch, done)
        return list(range(len(done), len(grid)))[: self.runner.batch] if done else [WHOLE]

    def _run_views(
        self, job: InferenceJob, grid: TileGrid, views: Sequence[int]
    ) -> list[InferenceResult]:
        """An uncertain tile goes on even if it will be late, since its next turn may be far off."""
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
        return [InferenceResult(job, result, reason) for result in results]

    def _merged_result(
        self, job: InferenceJob, grid: TileGrid, parts: dict[int, InferenceResult]
    ) -> InferenceResult:
        shallowest = min(parts.values(), key=lambda part: part.result.depth)
        found = grid.merged({view: part.result.detections for view, part in parts.items()})
        return dataclasses.replace(
            shallowest,
            result=dataclasses.replace(shallowest.result, detections=found),
            tiles=ObservedTiles(grid, list(parts)),
            ground=self._ranking.status() if self._ranking else None,
        )
