"""Tells a stream's buffered frames from fresh ones, by their timestamps and their arrival.

A frame's delay is known up to a constant: its arrival, less its timestamp. Buffered frames come
faster than they were taken, so their delay falls. Timestamps can be wrong, so no rule here holds
frames back for long.
"""

import math

_STALL_S = 0.3  # a rise in delay, from one frame to the next, after which frames are buffered
_JITTER_S = 0.03
_SETTLED_AFTER_S, _MAX_CATCH_UP_S = 0.2, 3.0
_MAX_CREEP_S = 0.5
_BUSY_SHARE = 0.3  # of a core; a decoder that can't keep up gets that much even under load


class Backlog:
    """Follows one connection, which begins with the frames that were buffered while it opened."""

    def __init__(self) -> None:
        self.is_decoder_behind = False
        self._delay = -math.inf  # the previous frame's
        self._usual_delay = -math.inf  # before the stall
        self._stalled_at: float | None = None
        self._least = math.inf, 0.0, 0.0  # a recent low of the delay, its time and its CPU time

    def is_old(self, timestamp_s: float, now: float, cpu_s: float) -> bool:
        """Takes each decoded frame's timestamp, and the time and the decoder's CPU time by then."""
        previous, delay = self._delay, now - timestamp_s
        self._delay = delay
        if delay - previous > _STALL_S and self._stalled_at is None:
            self._usual_delay, self._stalled_at = previous, now
            self._least = delay, now, cpu_s
        least, least_at, least_cpu_s = self._least
        if self._stalled_at is not None:
            if delay < least - _JITTER_S:
                self._least, least_at = (delay, now, cpu_s), now
            has_caught_up = (
                delay < self._usual_delay + _JITTER_S or now - least_at > _SETTLED_AFTER_S
            )
            if not has_caught_up and now - self._stalled_at < _MAX_CATCH_UP_S:
                return True
            self._stalled_at, self._least = None, (delay, now, cpu_s)
        elif delay < least + _JITTER_S:
            self._least = min(delay, least), now, cpu_s
        elif delay > least + _MAX_CREEP_S:
            # With an idle decoder, it is the camera's clock that is slow.
            self.is_decoder_behind = cpu_s - least_cpu_s > _BUSY_SHARE * (now - least_at)
            self._least = delay, now, cpu_s
        return False
