"""Judges the inputs that a drone reports, and whether they add up to positions.

A value `input.NAME` begins with "ok" or "unused". Anything else is a problem, with its fix.
"""

import re
from collections.abc import Iterator, Mapping

from edge_perception.checks.finding import FAIL, NOTE, OK, WARN, Finding

_LOOKS_FORWARD = "ok: fixed, with camera_pitch_deg 0"
_TOO_LOW = re.compile(r"the camera is (-?[\d.]+) m above the ground")
_ON_THE_GROUND_M = 3.0  # a barometer drifts by that much
_OTHER_TIME = re.compile(r"\d s (older|newer)")
_CLOCK_FIX = (
    "stamp frames, poses and fixes by one clock, and send poses at 10 Hz or more; "
    "see use_sim_time and camera_time_offset_ms"
)


def check_inputs(values: Mapping[str, object]) -> Iterator[Finding]:
    for key, value in values.items():
        name, (state, _, detail) = key.removeprefix("input."), str(value).partition(": ")
        if value == _LOOKS_FORWARD:
            yield Finding(WARN, name, "it looks straight ahead; if not, set camera_pitch_deg")
        elif name != key:
            level = {"ok": OK, "unused": NOTE}.get(state, FAIL)
            yield Finding(level, name, (detail or state) if level == OK else str(value))


def check_positions(state: str) -> Finding:
    """Takes the value `positions`. A drone that hasn't taken off has none, and is still ready."""
    if state == "ok":
        return Finding(OK, "positions", "what it detects is put on the map")
    if (low := _TOO_LOW.search(state)) and abs(float(low[1])) <= _ON_THE_GROUND_M:
        return Finding(OK, "positions", f"they begin after take-off: {low[0]}")
    fix = f": {_CLOCK_FIX}" if _OTHER_TIME.search(state) else ""
    return Finding(FAIL, "positions", state + fix)
