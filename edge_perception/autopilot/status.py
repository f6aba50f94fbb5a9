"""Tells an operator, for each of the autopilot's inputs, whether it works."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.errors import joined
from edge_perception.system.health import Health

_COUNT_FOR_S = 3.0
_OPTIONAL = "range", "battery"


class Origin(NamedTuple):
    name: str  # a topic or a URL
    fix: str  # what to do if nothing comes
    is_mavlink: bool = False


class InputStatus:
    def __init__(self, inputs: VehicleInputs, origins: Mapping[str, Origin], now: float) -> None:
        """`origins` is by input: pose, fix, range and battery. Times are on a steady clock."""
        self._inputs, self._origins = inputs, origins
        self._counted, self._counted_at = Counter[str](), now
        self._rates: dict[str, float] = {}

    def health(self, now: float, is_expected: bool) -> Health:
        """With `is_expected`, a pose or a fix that has never come is a warning too."""
        inputs, vehicle = self._inputs, self._inputs.vehicle
        if (elapsed := now - self._counted_at) >= _COUNT_FOR_S:
            new = inputs.counts - self._counted
            self._rates = {name: new[name] / elapsed for name in self._origins}
            self._counted, self._counted_at = inputs.counts.copy(), now
        values, warnings = dict[str, object](), list(vehicle.problems.values())
        for name, origin in self._origins.items():
            problem, rate = self._problem(name), self._rates.get(name)
            state = f"ok: {rate:.0f} Hz from {origin.name}" if rate else f"ok: from {origin.name}"
            if name in _OPTIONAL and not inputs.counts[name]:
                problem, state = "", f"unused: none has come from {origin.name}"
            elif name == "pose" and not inputs.counts[name] and vehicle.position is not None:
                problem, state = "", "unused: TF gives it"
            values[f"input.{name}"] = problem or state
            if self._rates and (is_expected or inputs.counts[name]) and name != "range":
                warnings.append(problem)
        values["battery"] = "unknown" if vehicle.charge is None else f"{vehicle.charge:.0%}"
        for kind, heard in ("gimbals", vehicle.gimbals), ("cameras", vehicle.fields_of_view):
            if heard:
                values[f"mavlink_{kind}"] = ", ".join(map(str, sorted(heard)))
        return Health(values, warning=joined(*dict.fromkeys(warnings)))

    def _problem(self, name: str) -> str:
        inputs, vehicle, origin = self._inputs, self._inputs.vehicle, self._origins[name]
        rate = self._rates.get(name)
        is_new = inputs.counts[name] > self._counted[name]
        if not inputs.counts[name] or (rate == 0 and not is_new):
            link = vehicle.problems.get("mavlink link") or vehicle.problems.get("mavlink systems")
            if link and origin.is_mavlink:
                return link
            return f"no {name} comes from {origin.name}: {origin.fix}"
        refused = {"pose": vehicle.poses.problem, "fix": vehicle.fixes.problem}.get(name)
        if name in vehicle.problems or refused:
            return vehicle.problems.get(name) or f"the {name} {refused}"
        return ""
