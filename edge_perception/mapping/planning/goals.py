"""What the planner is told, and what it advises."""

import math
from typing import NamedTuple

from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.planning.sweep import Sweep
from edge_perception.mapping.terrain.model import Ground

# SearchStatus.msg explains the states.
TRANSIT, SWEEP, CLOSER_LOOK = "transit", "sweep", "closer_look"
WAITING, LOW_BATTERY, DONE = "waiting", "low_battery", "done"
MAX_DISTANCE_M = 20_000  # to any goal
_STALLED_AFTER_S, _PROGRESS_M = 30.0, 10.0


class Situation(NamedTuple):
    now: float
    place: Place
    height: float  # above the ground
    sweep: Sweep
    looked_at: float  # when the camera last added to the coverage, or could have
    ground: Ground | None = None  # None where it is taken to be flat


class Goal(NamedTuple):
    place: Place
    height: float  # above the ground
    heading: float  # in radians, anticlockwise from east

    @classmethod
    def to_see(cls, place: Place, height: float, heading: float, sweep: Sweep) -> "Goal":
        """Where to fly so that `place` is in the middle of the view."""
        forward, left = (share * height for share in sweep.centre)
        cosine, sine = math.cos(heading), math.sin(heading)
        behind = sine * left - cosine * forward, -sine * forward - cosine * left
        latitude, longitude = Plane(place).to_degrees(*behind)
        return cls((float(latitude), float(longitude)), height, heading)


class Plan(NamedTuple):
    state: str
    reason: str
    goal: Goal | None = None
    target_id: str = ""


class StallDetector:
    """Notices a drone that doesn't follow its goals, since it has landed or a pilot flies it."""

    def __init__(self) -> None:
        self.is_stalled = False
        self._goal: Place | None = None
        self._nearest = self._waited_s = self._noted_at = 0.0

    def note(self, situation: Situation, goal: Goal | None) -> bool:
        """Returns True each time that the drone has come no nearer for too long."""
        passed, self._noted_at = situation.now - self._noted_at, situation.now
        last, self._goal = self._goal, goal.place if goal else None
        if goal is None:
            return False
        distance = metres_between(situation.place, goal.place)
        self._waited_s += passed if last else 0
        if last != goal.place:
            self._nearest = distance
        if distance < self._nearest - _PROGRESS_M:
            self.is_stalled, self._nearest, self._waited_s = False, distance, 0.0
        if self._waited_s < _STALLED_AFTER_S:
            return False
        self.is_stalled, self._waited_s = True, 0.0
        return True


def metres_between(first: Place, second: Place) -> float:
    return math.hypot(*Plane(first).to_metres(*second))
