"""Sends one drone, the nearest that is free, for a closer look at a candidate."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge_perception.mapping.fusion import Target
from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.planning.closer_looks import SAME_PLACE_M, CloserLooks
from edge_perception.mapping.planning.goals import (
    CLOSER_LOOK,
    DONE,
    MAX_DISTANCE_M,
    Goal,
    Plan,
    Situation,
    metres_between,
)
from edge_perception.mapping.planning.roster import PeerState, Roster

_HEIGHT_SHARE = 0.6  # of the height for sweeping
_ARRIVAL_M, _ARRIVAL_HEIGHT_SHARE = 4.0, 0.2
_DWELL_S, _MAX_DESCENT_S, _BLIND_AFTER_S = 3.0, 15.0, 1.5
_CHOOSE_PERIOD_S = 1.0
# For looks that no operator has asked for, so that false candidates can't stop the search.
_SHARE_OF_TIME, _MAX_CREDIT_S = 0.15, 30.0
_MAX_DETOUR_M, _MAX_IDLE_DETOUR_M = 60.0, 1000.0

# Lists those that deserve a look, best first, without the ones that have these ids.
StrongCandidates = Callable[[Collection[str]], Sequence[Target]]


@dataclass
class _Look:
    place: Place
    goal: Goal
    target_id: str  # empty for an operator's request
    arrived_at: float = math.inf
    seeing_since: float = math.inf


class LookPlanner:
    """`share` is called with the key of each block that records a finished look."""

    def __init__(self, roster: Roster, looks: CloserLooks, share: Callable[[int], None]) -> None:
        self.distance = 0.0  # from the place, when it was claimed
        self._roster, self._looks, self._share = roster, looks, share
        self._look: _Look | None = None
        self._looked_at_ids: set[str] = set()
        self._credit_s, self._planned_at, self._chosen_at = 0.0, math.inf, -math.inf

    @property
    def claim(self) -> Place | None:
        return self._look.place if self._look else None

    @property
    def has_time(self) -> bool:
        return self._credit_s > 0 or self._is_idle

    @property
    def _is_idle(self) -> bool:
        return self._roster.own.state == DONE

    def release(self) -> None:
        self._look = None

    def plan(
        self, situation: Situation, strong: StrongCandidates, min_height: float
    ) -> Plan | None:
        passed, self._planned_at = max(0.0, situation.now - self._planned_at), situation.now
        spent = passed if self._look and self._look.target_id else 0
        self._credit_s = min(self._credit_s + _SHARE_OF_TIME * passed - spent, _MAX_CREDIT_S)
        if self._look and self._is_over(self._look, situation):
            self._look = None
        if not self._look and situation.now - self._chosen_at >= _CHOOSE_PERIOD_S:
            self._chosen_at, self._look = situation.now, self._choose(situation, strong, min_height)
        if not (look := self._look):
            return None
        reason = "a strong candidate" if look.target_id else "an operator has asked for it"
        return Plan(CLOSER_LOOK, reason, look.goal, look.target_id)

    def _is_over(self, look: _Look, situation: Situation) -> bool:
        now, better = situation.now, [peer.look for peer in self._roster.ahead_of(self.distance)]
        if not self._is_wanted(look) or _is_among(look.place, better):
            return True
        if metres_between(situation.place, look.goal.place) <= _ARRIVAL_M:
            look.arrived_at = min(look.arrived_at, now)
        is_low = situation.height <= look.goal.height * (1 + _ARRIVAL_HEIGHT_SHARE)
        is_there = now - look.arrived_at >= (0 if is_low else _MAX_DESCENT_S)
        is_seeing = is_there and now - situation.looked_at < _BLIND_AFTER_S
        look.seeing_since = min(look.seeing_since, now) if is_seeing else math.inf
        if now - look.seeing_since < _DWELL_S:
            return False
        self._share(self._looks.finish(look.place))
        self._looked_at_ids.add(look.target_id)
        return True

    def _is_wanted(self, look: _Look) -> bool:
        if not look.target_id:
            return look.place in self._looks.requested()
        return not self._looks.was_taken(look.place)

    def _choose(
        self, situation: Situation, strong: StrongCandidates, min_height: float
    ) -> _Look | None:
        height = max(min_height, _HEIGHT_SHARE * situation.sweep.height)
        here, peers = Plane(situation.place), [peer for _, peer in self._roster.peers.values()]
        wanted = _within(MAX_DISTANCE_M, here, [(place, "") for place in self._looks.requested()])
        if self.has_time and height < situation.sweep.height * (1 - _ARRIVAL_HEIGHT_SHARE):
            places = [((t.latitude, t.longitude), t.id) for t in strong(self._looked_at_ids)]
            wanted += _within(_MAX_IDLE_DETOUR_M if self._is_idle else _MAX_DETOUR_M, here, places)
        for place, target_id in wanted:
            east, north = here.to_metres(*place)
            self.distance = round(math.hypot(east, north), 1)
            if target_id and self._looks.was_taken(place):
                self._looked_at_ids.add(target_id)
            elif self._is_ours(place, peers, is_requested=not target_id):
                goal = Goal.to_see(place, height, math.atan2(north, east), situation.sweep)
                return _Look(place, goal, target_id)
        return None

    def _is_ours(self, place: Place, peers: Sequence[PeerState], is_requested: bool) -> bool:
        """Whether nobody has claimed it, and no free drone is nearer."""
        free = [p for p in peers if p.searches and not p.look and (is_requested or p.can_look)]
        # Of two that are about as near, both go, until one hears the other's claim.
        nearer = _within(
            self.distance - _ARRIVAL_M, Plane(place), [(p.place, p.name) for p in free if p.place]
        )
        return not (nearer or _is_among(place, [peer.look for peer in peers]))


def _within(metres: float, plane: Plane, named: list[tuple[Place, str]]) -> list[tuple[Place, str]]:
    if not named:
        return []
    distances = np.hypot(*plane.to_metres(*np.array([place for place, _ in named]).T))
    return list(itertools.compress(named, distances < metres))


def _is_among(place: Place, others: Sequence[Place | None]) -> bool:
    return bool(_within(SAME_PLACE_M, Plane(place), [(other, "") for other in others if other]))
