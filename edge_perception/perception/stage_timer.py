"""Times a model's stages, to predict whether the next run will be in time."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from edge_perception.inference.runner import ExitResult, Runner

_RECENT_RUNS, _FULL_RUNS = 16, 60


class StageTimer:
    """One model's recent times, whichever camera the frames came from."""

    def __init__(self, runner: Runner, clock: Callable[[], float]) -> None:
        self.fastest = math.inf  # the first exit's best time: the model's speed when undisturbed
        self.whole_runs: deque[float] = deque(maxlen=_FULL_RUNS)  # seconds to the final exit
        self._runner, self._clock, self._timed_on = runner, clock, runner.engine
        self._recent: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_RECENT_RUNS))
        self._expected: dict[int, float] = {}

    def expected(self, depth: int) -> float:
        """Returns the seconds that one unit of an exit's work will probably stay under."""
        return self._expected.get(depth, 0.0)

    def expected_after(self, result: ExitResult) -> float:
        """Returns the seconds that the next exit will probably need."""
        return self.expected(result.depth + 1) * result.next_work

    def expected_whole(self) -> float:
        return sum(self._expected.values())

    def timed(self, exits: Iterator[list[ExitResult]]) -> Iterator[list[ExitResult]]:
        start, whole, work = self._clock(), 0.0, 1
        for depth, results in enumerate(exits):
            seconds = self._clock() - start
            whole += seconds
            if depth == len(self._runner.bundle.stages) - 1:
                self.whole_runs.append(whole)
            if self._runner.engine != self._timed_on:
                self._timed_on, self.fastest = self._runner.engine, seconds
                self._recent.clear()
            if work:
                recent = self._recent[depth]
                recent.append(seconds / work)
                self._expected[depth] = sorted(recent)[(len(recent) - 1) * 7 // 8]
            if depth == 0:
                self.fastest = min(self.fastest, seconds)
            yield results
            start, work = self._clock(), results[0].next_work
