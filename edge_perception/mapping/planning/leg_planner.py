"""Takes a drone from one leg of the search area to the next."""

import math

import numpy as np
import shapely

from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.goals import (
    DONE,
    MAX_DISTANCE_M,
    SWEEP,
    TRANSIT,
    WAITING,
    Goal,
    Plan,
    Situation,
    metres_between,
)
from edge_perception.mapping.planning.lanes import Claim, Lanes, Leg
from edge_perception.mapping.planning.progress import AreaProgress
from edge_perception.mapping.planning.roster import PeerState, Roster
from edge_perception.mapping.planning.sweep import Sweep

_MIN_SPACING_M, _RESPACE_BEYOND = 5.0, 0.1
_ENOUGH_SHARE = 0.5  # of the planned chance: ground with less is searched again
_MIN_ARRIVAL_M, _ARRIVAL_SHARE = 3.0, 0.1  # of the lanes' spacing
_RETRY_S, _BLIND_AFTER_S = 2.0, 10.0
_TAKE_OVER_MARGIN_M = 50.0
_BETWEEN_LEGS = Plan(WAITING, "choosing the next leg")


class LegPlanner:
    """Claims one leg at a time. Of two drones that claim the same ground, the nearer keeps it."""

    def __init__(self, roster: Roster) -> None:
        self.claim: Claim | None = None
        self.distance = 0.0  # that it has yet to fly to the leg
        self.is_blind = False  # it has swept for a while, and covered nothing
        self._roster = roster
        self._lanes: Lanes | None = None
        self._leg: Leg | None = None
        self._sweep: Sweep | None = None  # as it was when the leg was claimed
        self._sweeping_since = math.inf
        self._idle, self._retry_at = _BETWEEN_LEGS, -math.inf

    def release(self) -> None:
        self._leg, self.claim, self._sweeping_since = None, None, math.inf

    def plan(self, situation: Situation, progress: AreaProgress, overlap: float) -> Plan:
        self.is_blind &= situation.now - situation.looked_at > _BLIND_AFTER_S
        if self._lanes and self._lanes.progress is not progress:
            self._lanes = None
            self.release()
        if self._lanes and self._leg:
            self._lanes.update()
            if self._is_still_ours(self._lanes, self._leg):
                if plan := self._follow(situation, self._lanes, self._leg):
                    return plan
                if not self.is_blind:
                    self._lanes.note_flown(self._leg)
            self.release()
        if situation.now >= self._retry_at:
            self._claim_next(situation, progress, overlap)
        if self._lanes and self._leg:
            return self._follow(situation, self._lanes, self._leg) or self._idle
        return self._idle

    def _is_still_ours(self, lanes: Lanes, leg: Leg) -> bool:
        better = [peer.leg for peer in self._roster.ahead_of(self.distance) if peer.leg]
        return lanes.unclaimed_share(leg, better) > 0.5

    def _claim_next(self, situation: Situation, progress: AreaProgress, overlap: float) -> None:
        area, self._retry_at = progress.area, situation.now + _RETRY_S
        away = area.shape.distance(shapely.Point(area.plane.to_metres(*situation.place)))
        if away > MAX_DISTANCE_M:
            hint = "is it the right one, with longitudes first?"
            self._idle = Plan(WAITING, f"the search area is {away / 1e3:.0f} km away; {hint}")
            return
        lanes = self._lanes = self._lanes_for(situation.sweep, progress, overlap)
        lanes.update()
        peers, at = self._peers(), lanes.position_of(situation.place)
        claims = [peer.leg for peer in peers if peer.leg]
        self._leg = lanes.choose(at, claims, *self._rank_among(peers, lanes, situation))
        if self._leg is None:  # it may be much nearer to a leg than the drone that is on its way
            kept = [p.leg for p in peers if p.leg and not _is_much_nearer(situation.place, p)]
            self._leg = lanes.choose(at, kept, 0, 1) if len(kept) < len(claims) else None
        if self._leg:
            self.claim, self._sweep = lanes.claim_of(self._leg), situation.sweep
            self._idle, self._retry_at = _BETWEEN_LEGS, -math.inf
        elif lanes.has_work():
            self._idle = Plan(WAITING, "other drones have claimed all the ground that is left")
        else:
            self._idle = Plan(DONE, "no ground is left that this drone can search")

    def _lanes_for(self, sweep: Sweep, progress: AreaProgress, overlap: float) -> Lanes:
        spacing = max(_MIN_SPACING_M, sweep.width * (1 - overlap))
        enough, lanes = max(1, round(100 * _ENOUGH_SHARE * sweep.chance)), self._lanes
        if lanes:
            changes = np.divide((spacing, enough), (lanes.max_spacing, lanes.enough)) - 1
            if np.abs(changes).max() < _RESPACE_BEYOND:
                return lanes
        return Lanes(progress, spacing, enough)

    def _rank_among(
        self, peers: list[PeerState], lanes: Lanes, situation: Situation
    ) -> tuple[int, int]:
        """Orders the drones across the lanes, by the places that all have heard. Counts them."""
        own = self._roster.announced
        drones = [(own.place or situation.place, own.name)]
        drones += [(peer.place, peer.name) for peer in peers if peer.searches and peer.place]
        across = lanes.position_of(np.array([place for place, _ in drones]))[:, 1] // lanes.spacing
        order = [(lane, name) for lane, (_, name) in zip(across.tolist(), drones, strict=True)]
        return sum(other < order[0] for other in order), len(order)

    def _follow(self, situation: Situation, lanes: Lanes, leg: Leg) -> Plan | None:
        """Returns None at the leg's end."""
        assert self._sweep
        heading = math.remainder(lanes.heading + (math.pi if leg.direction < 0 else 0), math.tau)
        start, end = (
            Goal.to_see(lanes.place_of(position), self._sweep.height, heading, self._sweep)
            for position in lanes.ends_of(leg)
        )
        at, *ends = lanes.position_of(np.array([situation.place, start.place, end.place]))
        past_start, past_end = ((at[0] - position[0]) * leg.direction for position in ends)
        near = max(_MIN_ARRIVAL_M, _ARRIVAL_SHARE * lanes.spacing)
        if abs(at[1] - ends[0][1]) <= near and past_start <= near:
            self._sweeping_since = min(self._sweeping_since, situation.now)
        if self._sweeping_since == math.inf:
            self.distance = round(math.dist(at, ends[0]), 1)
            return Plan(TRANSIT, f"to lane {leg.lane + 1}", start)
        self.distance, is_over = 0.0, past_end >= -near
        if situation.now - situation.looked_at > _BLIND_AFTER_S:
            self.is_blind |= is_over or situation.now - self._sweeping_since > _BLIND_AFTER_S
        return None if is_over else Plan(SWEEP, f"along lane {leg.lane + 1}", end)

    def _peers(self) -> list[PeerState]:
        return [peer for _, peer in self._roster.peers.values()]


def _is_much_nearer(place: Place, peer: PeerState) -> bool:
    assert peer.leg
    return 2 * metres_between(place, peer.leg[:2]) + _TAKE_OVER_MARGIN_M < peer.distance
