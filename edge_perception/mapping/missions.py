"""Decides which mission a member is on.

An operator's newest order wins, and spreads to every member. Orders aren't stored, so a spare drone
can't bring an old one along. Without any, a member joins the mission that is longest in use.
"""

import math

from msgspec.structs import replace

from edge_perception.errors import UserError
from edge_perception.mapping.candidates import checked_text
from edge_perception.mapping.store import Mission
from edge_perception.mesh.protocol import MemberStatus

_DEFAULT_ID, _MAX_NUMBER, _MAX_DURATION_S = Mission().id, 9999, 1e6
_STATION_HEAD_START_S = 120.0  # so that drones which start along with it take its mission
_SAME_TIME_S = 1.0  # durations differ by this much through delays alone
_SAME_ORDER_S = 5.0  # within this, serials tell which order is the later one
_JUST_STARTED_S, _COMMAND_LASTS_S = 10.0, 20.0


class MissionSelector:
    def __init__(self, mission: Mission, is_blank: bool, is_station: bool, now: float) -> None:
        self.mission, self.highest = mission, mission.number
        self.is_private = False  # then it neither follows nor leads any other member
        self.began_at = -math.inf  # what this member saw since then belongs to this mission
        self._is_blank, self._is_station, self._started = is_blank, is_station, now
        self._in_use_since = (
            now - _STATION_HEAD_START_S if is_station and not is_blank else math.inf
        )
        self._order, self._ordered_at = 0, -math.inf
        self._has_company = False
        self._brought = {mission.id}  # missions that some member had when it was first heard
        self._met_at: dict[int, float] = {}  # released members

    def order_new(self, name: str, suffix: int, now: float) -> None:
        self.order(mission_after(self.highest, suffix, name), now)

    def order(self, mission: Mission, now: float) -> None:
        self._order, self._ordered_at = self._order + 1, now
        self._follow(mission, now)

    def announce(self, status: MemberStatus, now: float) -> MemberStatus:
        if self.is_private:
            return replace(status, mission=_DEFAULT_ID, held_mission=_DEFAULT_ID)
        # Released members follow any higher id that they hear, even a spare drone's.
        is_safe = self._has_company or self._order or self._is_station
        return replace(
            status,
            mission=self.mission.id if is_safe else _DEFAULT_ID,
            mission_name=self.mission.name,
            held_mission=self.mission.id,
            in_use_s=_duration(self._in_use_since, now),
            order=self._order,
            order_age_s=_duration(self._ordered_at, now) if self._order else 0.0,
            highest_mission=self.highest,
        )

    def on_status(
        self, member: int, status: MemberStatus, previous: MemberStatus | None, now: float
    ) -> None:
        if self.is_private:
            return
        theirs = mission_of(status)
        self.highest = min(max(self.highest, theirs.number, status.highest_mission), _MAX_NUMBER)
        if status.held_mission:
            self._compare(theirs, status, now)
        else:
            self._on_released(member, theirs, status, previous, now)
        if theirs.id == self.mission.id:
            self._has_company = True
            self._in_use_since = min(self._in_use_since, now - status.in_use_s)

    def forget(self, member: int) -> None:
        self._met_at.pop(member, None)

    def _compare(self, theirs: Mission, status: MemberStatus, now: float) -> None:
        if status.order:
            ordered_at = now - status.order_age_s
            is_later = ordered_at > self._ordered_at
            if abs(ordered_at - self._ordered_at) < _SAME_ORDER_S:
                is_later = (status.order, theirs.id) > (self._order, self.mission.id)
            is_same = (status.order, theirs.id) == (self._order, self.mission.id)
            if is_later and not is_same:
                self._order, self._ordered_at = status.order, ordered_at
                self._follow(theirs, ordered_at)
        elif not self._order and theirs.id != self.mission.id:
            lead = status.in_use_s - _duration(self._in_use_since, now)
            # The two margins overlap, so that delays can't leave both members as they are.
            if lead > (-2 * _SAME_TIME_S if theirs.id > self.mission.id else _SAME_TIME_S):
                self._follow(theirs, -math.inf)

    def _on_released(
        self,
        member: int,
        theirs: Mission,
        status: MemberStatus,
        previous: MemberStatus | None,
        now: float,
    ) -> None:
        """A released member says only which mission it has, and follows the highest."""
        is_command = now - self._met_at.setdefault(member, now) < _COMMAND_LASTS_S
        if previous is None:
            self._brought.add(theirs.id)
        if theirs.id == self.mission.id:
            return
        is_next = theirs.number == self.mission.number + 1 and theirs.id not in self._brought
        if is_next and is_command and not status.drone:  # a released `targets new-mission`
            self.order(theirs, now)
        elif theirs.id == _DEFAULT_ID and not status.payload:
            self._has_company = True  # it has nothing, and will follow
        elif not (self._has_company or self._order):
            is_newcomer = now - self._started < _JUST_STARTED_S and theirs.id > self.mission.id
            if self._is_blank or is_newcomer or not self._is_station:
                self._follow(theirs, -math.inf)

    def _follow(self, mission: Mission, began_at: float) -> None:
        if mission.id != self.mission.id:
            self.mission, self.began_at, self._in_use_since = mission, began_at, math.inf
            self.highest = max(self.highest, mission.number)
            self._brought.add(mission.id)


def mission_after(highest: int, suffix: int, name: str) -> Mission:
    if highest >= _MAX_NUMBER:
        raise UserError("mission numbers ran out; give every member an empty targets_folder")
    return Mission.of(f"{highest + 1:04}-{suffix:08x}", checked_text(name, "a mission's name"))


def mission_of(status: MemberStatus) -> Mission:
    return Mission.of(status.held_mission or status.mission, status.mission_name)


def _duration(since: float, now: float) -> float:
    return round(min(max(now - since, 0.0), _MAX_DURATION_S), 1)
