"""Says how a drone is doing, in an operator's words."""

from typing import NamedTuple

from edge_perception.mapping.planning import goals
from edge_perception.mesh.protocol import MemberStatus

OK, WARNING, FAULT = "ok", "warning", "fault"
_SILENT_S, _WEAK_LINK_LOSS = 4.0, 0.2
_ACTIVITIES = {
    goals.TRANSIT: "Flying to its next lane",
    goals.SWEEP: "Searching",
    goals.CLOSER_LOOK: "Taking a closer look",
    goals.WAITING: "Watching, with no lane to fly",
    goals.LOW_BATTERY: "Battery low: it has left the search",
    goals.DONE: "Finished its share",
}


class DroneHealth(NamedTuple):
    level: str
    summary: str  # the worst problem, or else what it is doing
    details: list[str]
    is_silent: bool = False


def drone_health(status: MemberStatus, search_state: str, age_s: float) -> DroneHealth:
    """`search_state` is the planner's, or empty, and `age_s` the time since `status` was heard."""
    problems = _problems(status)
    details = [text for _, text in problems]
    if age_s > _SILENT_S:
        where = ["The map shows where it was last heard."] if status.place else []
        before = [f"Before that: {text}" for text in details]
        return DroneHealth(FAULT, "No contact", where + before, is_silent=True)
    activity = _ACTIVITIES.get(search_state, "Watching")
    if any(level == FAULT for level, _ in problems):
        return DroneHealth(FAULT, details[0], details[1:])
    is_warning = bool(problems) or search_state == goals.LOW_BATTERY
    return DroneHealth(WARNING if is_warning else OK, activity, details)


def _problems(status: MemberStatus) -> list[tuple[str, str]]:
    """Lists the worst first."""
    problems = []
    if not status.rung:
        problems.append((FAULT, "Not looking: no pictures come from its camera or detector"))
    elif status.rung == "none":
        problems.append((FAULT, "Not looking: its detector gives no answers"))
    elif status.no_position:
        problems.append((FAULT, f"Can't locate what it sees: {status.no_position}"))
    causes = filter(None, status.degraded.split("; "))
    repeated = f"no positions: {status.no_position}"
    problems += [(WARNING, text[0].upper() + text[1:]) for text in causes if text not in repeated]
    if status.server and status.loss >= _WEAK_LINK_LOSS:
        problems.append((WARNING, f"Weak radio link: {status.loss:.0%} is lost"))
    return problems
