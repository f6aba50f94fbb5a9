"""Tells an operator, for each of the autopilot's inputs, whether it works."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.errors import joined
from edge_perception.system.health import Health

_COUNT_FOR_S = 3.0
_SILENT_AFTER_S = {"pose": 3.0, "fix": 5.0, "range": 3.0, "battery": 15.0}


class Origin(NamedTuple):
    name: str  # a topic or a URL
    fix: str  # what to do if nothing comes
    is_mavlink: bool = False


class InputStatus:
    def __init__(self, inputs: VehicleInputs, origins: Mapping[str, Origin], now: float) -> None:
        """`origins` is by input: pose, fix, range and battery. Times are on a steady clock."""
        self._inputs, self._origins = inputs, origins
        self._counted, self._counted_at = Counter[str](), now
        self._heard_at = dict.fromkeys(origins, now)
        self._rates: dict[str, float] = {}

    def health(self, now: float, is_expected: bool) -> Health:
        """With `is_expected`, a pose or a fix that has never come is a warning too."""
        counts, vehicle = self._inputs.counts, self._inputs.vehicle
        self._count(now)
        values, warnings = dict[str, object](), []
        for name, origin in self._origins.items():
            is_overdue = now - self._heard_at[name] > _SILENT_AFTER_S[name]
            if counts[name] and not is_overdue:
                rate = f"{self._rates[name]:.0f} Hz " if self._rates.get(name, 0) >= 1 else ""
                warnings.append(problem := self._problem(name))
                state = problem or f"ok: {rate}from {origin.name}"
            # A rangefinder may fall silent whenever the ground is too far.
            elif name == "range" or (name == "battery" and not counts[name]):
                self._inputs.report(name, "")
                state = f"unused: none comes from {origin.name}"
            elif name == "pose" and not counts[name] and vehicle.position is not None:
                state = "unused: TF gives it"
            else:
                state = self._silence(name)
                if is_overdue and (is_expected or counts[name]):
                    warnings.append(state)
            values[f"input.{name}"] = state
        warning = joined(*dict.fromkeys([*vehicle.problems.values(), *warnings]))
        return Health(values | self._details(), warning=warning)

    def _count(self, now: float) -> None:
        new = self._inputs.counts - self._counted
        self._heard_at |= dict.fromkeys(new, now)
        if (elapsed := now - self._counted_at) >= _COUNT_FOR_S:
            self._rates = {name: count / elapsed for name, count in new.items()}
            self._counted, self._counted_at = self._inputs.counts.copy(), now

    def _problem(self, name: str) -> str:
        vehicle = self._inputs.vehicle
        refused = {"pose": vehicle.poses.problem, "fix": vehicle.fixes.problem}.get(name)
        return vehicle.problems.get(name, f"the {name} {refused}" if refused else "")

    def _silence(self, name: str) -> str:
        problems, origin = self._inputs.vehicle.problems, self._origins[name]
        link = problems.get("mavlink link") or problems.get("mavlink systems")
        if link and origin.is_mavlink:
            return link
        return f"no {name} comes from {origin.name}: {origin.fix}"

    def _details(self) -> dict[str, object]:
        vehicle = self._inputs.vehicle
        details = {
            "battery": "" if vehicle.charge is None else f"{vehicle.charge:.0%}",
            "mavlink_gimbals": ", ".join(map(str, sorted(vehicle.gimbals))),
            "mavlink_cameras": ", ".join(map(str, sorted(vehicle.fields_of_view))),
        }
        if vehicle.origin_shift.any():
            details["origin_shift_m"] = "{:.0f}, {:.0f}, {:.0f}".format(*vehicle.origin_shift)
        return {name: text for name, text in details.items() if text}
