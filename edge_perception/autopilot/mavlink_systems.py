"""Finds this drone's autopilot among the systems on a MAVLink link."""

from typing import Any

_NOT_AN_AUTOPILOT, _GROUND_STATION, _CAMERA = 8, 6, 30  # MAV_AUTOPILOT and MAV_TYPE
_ALONE_FOR_S = 3.0  # by then every system has sent a few heartbeats


class MavlinkSystems:
    """Takes the system `wanted`, or with 0 the only one whose attitude comes."""

    def __init__(self, wanted: int = 0) -> None:
        self._wanted = wanted
        self._autopilots: dict[int, int] = {}  # each system's component
        self._first_attitude_at: dict[int, float] = {}
        self.cameras: set[int] = set()  # our own system's components
        self.system = 0  # 0 while unknown
        self.problem = ""

    @property
    def component(self) -> int:
        """That of our autopilot, or 0 while unknown."""
        return self._autopilots.get(self.system, 0)

    def note(self, message: Any, arrival: float) -> None:
        kind, system, component = (
            message.get_type(),
            message.get_srcSystem(),
            message.get_srcComponent(),
        )
        if kind == "HEARTBEAT":
            if message.autopilot != _NOT_AN_AUTOPILOT and message.type != _GROUND_STATION:
                # Some gimbals and radios name an autopilot too, under a higher component.
                self._autopilots[system] = min(component, self._autopilots.get(system, component))
                self._choose()
            if message.type == _CAMERA and system == self.system:
                self.cameras.add(component)
        elif kind == "ATTITUDE" and self._autopilots.get(system) == component:
            self._first_attitude_at.setdefault(system, arrival)
            self._choose()

    def _choose(self) -> None:
        heard = f"the link has the autopilots {', '.join(map(str, sorted(self._autopilots)))}"
        fix = "set mavlink_system_id to this drone's"
        first_at = self._first_attitude_at
        candidates = [self._wanted] if self._wanted else list(first_at or self._autopilots)
        self.system, self.problem = candidates[0], ""
        if self.system not in self._autopilots:
            self.problem = f"{heard}, and not {self.system}: {fix}"
        elif len(candidates) > 1:
            if first_at and first_at[candidates[1]] - first_at[self.system] > _ALONE_FOR_S:
                self.problem = f"{heard}, and {self.system} is used since it came first: {fix}"
            else:  # another drone's pose would put every target in the wrong place
                self.system, self.problem = 0, f"{heard}, so none is used: {fix}"
