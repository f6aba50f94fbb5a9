"""Puts an autopilot's stamps on this computer's clock."""

import math
from collections import deque

_WINDOW_S = 5.0  # short enough for drift not to count, and for a step of our clock to pass soon
_STEP_S = 1.0
_SYNCHRONISED_WITHIN_S = 0.1


class RemoteClock:
    """Estimates the offset from the quickest recent message, so a delay's jitter drops out.

    The link's least delay remains. With `may_be_ours`, stamps that nearly fit are left as they are.
    """

    def __init__(self, may_be_ours: bool = False) -> None:
        self._may_be_ours = may_be_ours
        self._quickest: deque[tuple[float, float]] = deque()  # arrivals, with rising offsets
        self._last = -math.inf, -math.inf
        self.restarts = 0  # how often the remote clock has gone back

    def observe(self, remote_s: float, arrival_s: float) -> float:
        """Learns from a message's stamp, and returns it on our clock."""
        if not remote_s:  # the sender has left it out
            return arrival_s
        has_restarted = remote_s < self._last[0] - _WINDOW_S  # less is only a late message
        self.restarts += has_restarted
        if has_restarted or arrival_s < self._last[1] - _STEP_S:
            self._quickest.clear()
        self._last, offset = (remote_s, arrival_s), arrival_s - remote_s
        while self._quickest and self._quickest[-1][1] >= offset:
            self._quickest.pop()
        self._quickest.append((arrival_s, offset))
        while self._quickest[0][0] < arrival_s - _WINDOW_S:
            self._quickest.popleft()
        return self.convert(remote_s, arrival_s)

    def convert(self, remote_s: float, arrival_s: float) -> float:
        """Returns a stamp on our clock, or the arrival if the stamp must be of another clock."""
        offset = self._quickest[0][1] if self._quickest else 0.0
        if self._may_be_ours and abs(offset) < _SYNCHRONISED_WITHIN_S:
            offset = 0.0
        stamp = remote_s + offset
        return stamp if -_SYNCHRONISED_WITHIN_S < arrival_s - stamp < _WINDOW_S else arrival_s
