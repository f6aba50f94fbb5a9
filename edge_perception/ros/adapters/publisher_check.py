"""Notices when several cameras send on one topic, whose frames must not share tracks."""

import math
from collections.abc import Sequence
from typing import Any

_MIXED_FOR_S = 2.0  # after the last sign of a second sender


class PublisherCheck:
    """A publisher that is only advertised, such as one that has crashed, mixes nothing."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._sequence: int | None = None
        self._mixed_at = -math.inf

    def set_publishers(self, publishers: Sequence[Any]) -> None:
        self.names = sorted(f"{p.node_namespace.rstrip('/')}/{p.node_name}" for p in publishers)

    def note(self, sequence: int | None, now: float) -> int:
        """Takes a message's publication number, which Humble lacks. Returns how many were lost."""
        previous, self._sequence = self._sequence, sequence
        gap = sequence - previous - 1 if sequence and previous else None
        if len(self.names) > 1 and (not sequence or (gap is not None and gap < 0)):
            self._mixed_at = now
        return max(0, gap or 0) if len(self.names) == 1 else 0

    def restart(self) -> None:
        """Call it for a new subscription, which may repeat what the old one has delivered."""
        self._sequence = None

    def is_mixed(self, now: float) -> bool:
        return len(self.names) > 1 and now - self._mixed_at < _MIXED_FOR_S

    def problem(self, topic: str) -> str:
        if len(self.names) < 2:
            return ""
        names = ", ".join(self.names[:4])
        return f"{len(self.names)} publishers on {topic} ({names}); give each camera its own topic"
