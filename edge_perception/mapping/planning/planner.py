"""Decides where one drone should look next, and what it announces to the others."""

import heapq
import itertools
import math
from collections.abc import Callable, Collection, Iterable
from functools import partial

import numpy as np
import shapely

from edge_perception.mapping.entries import FOUND
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.planning.goals import (
    LOW_BATTERY,
    WAITING,
    Plan,
    Situation,
    StallDetector,
)
from edge_perception.mapping.planning.leg_planner import LegPlanner
from edge_perception.mapping.planning.look_planner import LookPlanner
from edge_perception.mapping.planning.roster import PeerState
from edge_perception.mapping.planning.terrain_following import next_waypoint
from edge_perception.mapping.search import MissionSearch
from edge_perception.mapping.terrain.tiles import TerrainPendingError
from edge_perception.parameters.search import PlannerSettings

_LISTEN_S = 3.0  # before the first claim, so that drones which start together know of each other
_RECHARGED_BY = 0.1  # a battery's reading recovers a little when the load falls
_MAX_CANDIDATES, _MAX_OUTSIDE_M = 100, 30.0

Candidates = Callable[[], Iterable[Target]]


class SearchPlanner:
    """Plans for one mission. A drone that can't search announces no claim, so others take over."""

    def __init__(self, search: MissionSearch, candidates: Candidates) -> None:
        self.plan = Plan(WAITING, "starting")
        self._search, self._candidates, self._roster = search, candidates, search.roster
        self._legs, self._stall = LegPlanner(search.roster), StallDetector()
        self._looks = LookPlanner(search.roster, search.looks, lambda key: search.share([key]))
        self._ready_at = math.inf
        self._is_low = False

    @property
    def problem(self) -> str:
        """Why the other drones don't count on this one, although it has a goal."""
        if self.plan.goal and self._legs.is_blind:
            return "no ground is being covered, so other drones take over this one's"
        if self.plan.goal and self._stall.is_stalled:
            return "search_goal isn't being followed, so other drones take over this one's ground"
        return ""

    def wait(self, reason: str) -> None:
        """Call it instead of `update` while the drone's position or camera is unknown."""
        self._release()
        self.plan = Plan(WAITING, reason)
        self._roster.own = PeerState(self._roster.own.name, state=WAITING)

    def update(self, situation: Situation, charge: float | None, settings: PlannerSettings) -> None:
        if charge is not None:
            self._is_low = charge < settings.return_battery + (_RECHARGED_BY if self._is_low else 0)
        self.plan = self._plan(situation, settings)
        if self._stall.note(situation, self.plan.goal):
            self._release()
        if situation.ground and (goal := self.plan.goal):
            try:
                goal = next_waypoint(goal, situation.place, situation.ground, settings.min_height_m)
                self.plan = self.plan._replace(goal=goal)
            except TerrainPendingError as error:
                self.plan = Plan(WAITING, str(error))
        searches = not (self._is_low or self._legs.is_blind or self._stall.is_stalled)
        look = self._looks.claim if searches else None
        self._roster.own = PeerState(
            self._roster.own.name,
            place=situation.place,
            height=round(situation.height, 1),
            state=self.plan.state,
            searches=searches,
            can_look=self._looks.has_time,
            leg=self._legs.claim if searches else None,
            look=look,
            distance=self._looks.distance if look else self._legs.distance,
        )

    def _plan(self, situation: Situation, settings: PlannerSettings) -> Plan:
        if self._is_low:
            self._release()
            return Plan(LOW_BATTERY, "the charge is below return_battery")
        self._ready_at = min(self._ready_at, situation.now + _LISTEN_S)
        if situation.now < self._ready_at:
            return Plan(WAITING, "listening for other drones")
        progress, strong = self._search.progress, partial(self._strong, settings.closer_look_rank)
        if plan := self._looks.plan(situation, strong, settings.min_height_m):
            self._legs.release()
            return plan
        if progress is None:
            return Plan(WAITING, "there is no search area; give one with `edge-perception area`")
        return self._legs.plan(situation, progress, settings.lane_overlap)

    def _strong(self, min_rank: float, done: Collection[str]) -> list[Target]:
        """Lists the best undecided candidates in the area, or just outside it."""
        if (area := self._search.area) is None:
            return []
        ranked = (t for t in self._candidates() if t.rank > min_rank and t.id not in done)
        undecided = (t for t in ranked if t.status == FOUND and t.has_position)
        best = heapq.nlargest(_MAX_CANDIDATES, undecided, key=lambda target: target.rank)
        places = np.reshape([(target.latitude, target.longitude) for target in best], (-1, 2))
        points = shapely.points(*area.plane.to_metres(*places.T))
        return list(itertools.compress(best, shapely.distance(area.shape, points) < _MAX_OUTSIDE_M))

    def _release(self) -> None:
        self._legs.release()
        self._looks.release()
