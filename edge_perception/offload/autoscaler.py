"""Decides how many workers to run, from the 95th percentile of the time that requests wait."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from edge_perception.offload.batcher import Batcher

HOLD_S = 30.0  # for which fewer workers must have been enough, before any is retired
_MAX_HOLD_S = 600.0
_PERIOD_S, _MIN_WINDOW_S, _WINDOW_S = 1.0, 2.0, 5.0
_LATE_SHARE = 0.05
_MIN_WAITS = 5  # the percentile of fewer says nothing
# Shares of the time that the workers are busy.
_SATURATED = 0.85  # drones then slow down by themselves, so that waits understate the demand
_MOSTLY_IDLE = 0.4  # long waits then have another cause, such as requests that must stay local
_PLANNED = 0.7
_GROWTH_WHEN_SATURATED = 1.5
_SHRINK_MARGIN = 1.2  # on the request rate


class ScalingBounds(NamedTuple):
    fewest: int
    most: int
    target_wait_s: float


class Autoscaler:
    """Adds and retires one group of a batcher's workers. Not thread-safe.

    Tell `on_wait` what the batcher reports, and call `tick` several times a second. `add` starts a
    worker and returns its number. It counts as running once the batcher has it.
    """

    def __init__(
        self,
        clock: Callable[[], float],
        batcher: Batcher,
        bounds: ScalingBounds,
        add: Callable[[], int],
        retire: Callable[[int], None],
    ) -> None:
        self.bounds, self.wait_p95_s = bounds, 0.0
        self.numbers = [add() for _ in range(bounds.fewest)]  # running or starting
        self._clock, self._batcher, self._add, self._retire = clock, batcher, add, retire
        self._waits: deque[tuple[float, float]] = deque()
        self._busy: deque[tuple[float, float]] = deque()
        self._wishes: deque[tuple[float, float]] = deque()
        self._running_count = 0
        self._decided_at = self._changed_at = clock()
        self._shrunk_at, self._hold_s = -math.inf, HOLD_S

    def running(self) -> list[int]:
        available = self._batcher.available()
        return [number for number in self.numbers if number in available]

    def on_wait(self, seconds: float) -> None:
        self._waits.append((self._clock(), seconds))

    def tick(self) -> None:
        now = self._clock()
        running = [self._batcher.workers[n] for n in self.numbers if n in self._batcher.workers]
        if len(running) != self._running_count:  # what was measured before no longer holds
            self._running_count, self._changed_at = len(running), now
        if running:
            self._busy.append((now, sum(bool(w.running) for w in running) / len(running)))
        window_s = min(now - self._changed_at, _WINDOW_S)
        if now - self._decided_at < _PERIOD_S or window_s < _MIN_WINDOW_S:
            return
        self._decided_at = now
        waits = sorted(_since(self._waits, now - window_s))
        busy = _since(self._busy, now - window_s)
        self.wait_p95_s = waits[int(len(waits) * (1 - _LATE_SHARE))] if waits else 0.0
        wish = len(self.numbers)
        if self.running() and busy:  # else nothing is known of the workers' speed
            wish = self._wish(len(waits), window_s, sum(busy) / len(busy))
        self._follow(min(max(wish, self.bounds.fewest), self.bounds.most), now)

    def _wish(self, requests: int, window_s: float, busy: float) -> int:
        """How many workers the last few seconds called for."""
        running, wanted, rate = len(self.running()), len(self.numbers), requests / window_s
        if busy >= _SATURATED:
            return max(wanted, self._predicted(rate), math.ceil(running * _GROWTH_WHEN_SATURATED))
        if requests >= _MIN_WAITS and self.wait_p95_s > self.bounds.target_wait_s:
            return max(self._predicted(rate), running + 1 if busy > _MOSTLY_IDLE else 0)
        return min(wanted, self._predicted(rate * _SHRINK_MARGIN))

    def _predicted(self, rate: float) -> int:
        """How many workers should meet the target, for what the others leave of `rate`."""
        running, workers = self.running(), self._batcher.workers
        own_capacity = sum(workers[number].capacity() for number in running)
        rate -= _PLANNED * (self._batcher.capacity() - own_capacity)
        return workers_needed(max(rate, 0), len(running) / own_capacity, self.bounds)

    def _follow(self, wish: int, now: float) -> None:
        """Grows at once, and shrinks only to the highest of the recent wishes."""
        self._wishes.append((now, wish))
        count = max(_since(self._wishes, now - self._hold_s))
        if count > len(self.numbers) and now - self._shrunk_at < 2 * self._hold_s:
            self._hold_s, self._shrunk_at = min(2 * self._hold_s, _MAX_HOLD_S), -math.inf
        elif count < len(self.numbers):
            if _MAX_HOLD_S < now - self._shrunk_at < math.inf:  # the last time was no mistake
                self._hold_s = HOLD_S
            self._shrunk_at = now
        while len(self.numbers) < count:
            self.numbers.append(self._add())
        while len(self.numbers) > count:
            running = self.running()  # those that still wait for a machine go first
            self.numbers.remove(number := max(self.numbers, key=lambda n: (n not in running, n)))
            self._retire(number)


def workers_needed(rate: float, service_s: float, bounds: ScalingBounds) -> int:
    """The fewest workers that keep the 95th percentile within the target, by Erlang's C formula."""
    load, blocked = rate * service_s, 1.0
    for count in range(1, bounds.most):
        blocked = load * blocked / (count + load * blocked)  # Erlang's B formula
        if load <= _PLANNED * count:
            queued = blocked / (1 - load / count * (1 - blocked))
            # The formula is for exponential service times. Steady ones halve the waits.
            mean_wait_s = service_s / (count - load) / 2
            if queued * math.exp(-bounds.target_wait_s / mean_wait_s) <= _LATE_SHARE:
                return count
    return bounds.most


def _since(samples: deque[tuple[float, float]], start: float) -> list[float]:
    """Drops the samples before `start`, and returns the values of the others."""
    while samples and samples[0][0] < start:
        samples.popleft()
    return [value for _, value in samples]
