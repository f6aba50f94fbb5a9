"""Sends one drone, the nearest that is free, for a closer look at a candidate."""

import math
from collections.abc import Callable, Iterator, Sequence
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
from edge_perception.mapping.planning.roster import Roster

_HEIGHT_SHARE = 0.6  # of the height for sweeping
_ARRIVAL_M, _ARRIVAL_HEIGHT_SHARE = 4.0, 0.2
_DWELL_S, _MAX_DESCENT_S, _BLIND_AFTER_S = 3.0, 15.0, 1.5
_CHOOSE_PERIOD_S = 1.0
# For looks that no operator has asked for, so that false candidates can't stop the search.
_SHARE_OF_TIME, _MAX_CREDIT_S = 0.15, 30.0
_MAX_DETOUR_M, _MAX_IDLE_DETOUR_M = 60.0, 1000.0


@dataclass
class _Look:
    place: Place
    goal: Goal
    target_id: str
    is_requested: bool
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
        self, situation: Situation, strong: Callable[[], Sequence[Target]], min_height: float
    ) -> Plan | None:
        """`strong` lists the candidates that deserve a look, best first."""
        passed, self._planned_at = max(0.0, situation.now - self._planned_at), situation.now
        spent = passed if self._look and not self._look.is_requested else 0
        self._credit_s = min(self._credit_s + _SHARE_OF_TIME * passed - spent, _MAX_CREDIT_S)
        if self._look and self._is_over(self._look, situation):
            self._look = None
        if not self._look and situation.now - self._chosen_at >= _CHOOSE_PERIOD_S:
            self._chosen_at, self._look = situation.now, self._choose(situation, strong, min_height)
        if not (look := self._look):
            return None
        reason = "an operator has asked for it" if look.is_requested else "a strong candidate"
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
        return True

    def _is_wanted(self, look: _Look) -> bool:
        if look.is_requested:
            return look.place in self._looks.requested()
        return not self._looks.was_taken(look.place)

    def _choose(
        self, situation: Situation, strong: Callable[[], Sequence[Target]], min_height: float
    ) -> _Look | None:
        height = max(min_height, _HEIGHT_SHARE * situation.sweep.height)
        peers = [peer for _, peer in self._roster.peers.values()]
        is_closer = height < situation.sweep.height * (1 - _ARRIVAL_HEIGHT_SHARE)
        detour = _MAX_IDLE_DETOUR_M if self._is_idle else _MAX_DETOUR_M
        for place, target_id in self._wanted(strong() if self.has_time and is_closer else ()):
            plane, is_requested = Plane(place), not target_id
            east, north = plane.to_metres(*situation.place)
            self.distance = round(math.hypot(east, north), 1)
            if self.distance > (MAX_DISTANCE_M if is_requested else detour):
                continue
            is_nearest = all(
                (self.distance, self._roster.own.name)
                < (math.hypot(*plane.to_metres(*peer.place)), peer.name)
                for peer in peers
                if peer.place
                and peer.searches
                and not peer.look
                and (is_requested or peer.can_look)
            )
            if is_nearest and not _is_among(place, [peer.look for peer in peers]):
                goal = Goal.to_see(place, height, math.atan2(-north, -east), situation.sweep)
                return _Look(place, goal, target_id, is_requested)
        return None

    def _wanted(self, strong: Sequence[Target]) -> Iterator[tuple[Place, str]]:
        """Yields each place with its target's id, which is empty for an operator's request."""
        yield from ((place, "") for place in self._looks.requested())
        for target in strong:
            place = target.latitude, target.longitude
            if target.id in self._looked_at_ids or self._looks.was_taken(place):
                self._looked_at_ids.add(target.id)
            else:
                yield place, target.id


def _is_among(place: Place, others: Sequence[Place | None]) -> bool:
    rows = np.reshape([other for other in others if other], (-1, 2))
    return bool(len(rows) and (np.hypot(*Plane(place).to_metres(*rows.T)) <= SAME_PLACE_M).any())
