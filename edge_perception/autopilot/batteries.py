"""Picks the flight battery among those that share a topic or a link."""

import re
from collections import deque
from itertools import pairwise
from typing import NamedTuple

_GONE_AFTER_S, _RECENT_S = 10.0, 3.0
_MAX_READINGS = 200
_ANOTHER_BATTERY = 0.1  # one battery's charge doesn't go back and forth by this much


class _Reading(NamedTuple):
    at: float
    name: str
    charge: float
    is_present: bool


class Batteries:
    """Follows the battery `wanted`, or else the lowest number, or else the emptiest."""

    def __init__(self, wanted: str = "") -> None:
        self._wanted = wanted
        self._readings: deque[_Reading] = deque(maxlen=_MAX_READINGS)
        self.name = ""  # of the one that is followed
        self.charge: float | None = None  # from 0 to 1; the last known
        self.problem = ""

    def add(self, now: float, name: str, charge: float, is_present: bool = True) -> None:
        """A charge outside 0 to 1 is unknown."""
        if not 0 <= charge <= 1:
            return
        self._readings.append(_Reading(now, name, charge, is_present))
        live = [each for each in self._readings if 0 <= now - each.at < _GONE_AFTER_S]
        # Many drivers never set `present`, but ArduPilot clears it and leaves another's charge.
        live = [each for each in live if each.is_present] or live
        charges = {each.name: each.charge for each in live}
        names = ", ".join(f"{each!r:.30}" for each in sorted(charges))
        if (chosen := self._choose(charges)) is None:
            self.problem = f"no battery is called {self._wanted}: set battery_id to one of {names}"
            return
        self.name, self.charge, self.problem = chosen, charges[chosen], ""
        recent = [each.charge for each in live if each.name == chosen and now - each.at < _RECENT_S]
        if _alternates(recent):
            self.charge = min(recent)
            self.problem = (
                "two batteries report under one name, so the emptier counts: give each its own "
                "location or topic"
            )
        elif len(charges) > 1 and not self._wanted:
            self.problem = (
                f"several batteries report ({names}), and {chosen!r:.30} counts: set battery_id "
                "to the one that flies the drone"
            )

    def _choose(self, charges: dict[str, float]) -> str | None:
        numbers = {name: found[0] for name in charges if (found := re.findall(r"\d{1,9}", name))}
        if self._wanted:
            return next((n for n in charges if self._wanted in (n, numbers.get(n))), None)
        if len(numbers) == len(charges):
            return min(numbers, key=lambda name: int(numbers[name]))
        return min(charges, key=charges.__getitem__)


def _alternates(charges: list[float]) -> bool:
    steps = [after - before for before, after in pairwise(charges)]
    return bool(steps) and min(max(steps), -min(steps)) > _ANOTHER_BATTERY
