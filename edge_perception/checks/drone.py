"""Checks running drones, from what their nodes say on /diagnostics."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from edge_perception.checks.finding import FAIL, OK, WARN, Finding
from edge_perception.checks.inputs import check_inputs, check_positions
from edge_perception.system.camera_health import about_camera
from edge_perception.system.health import Health

_PROCESSES = {
    "onboard": ("camera_preprocessor", "detector"),
    "mesh": ("peer_exchange", "offload_selector"),
}
_SUBJECTS = {
    "camera_preprocessor": "camera",
    "detector": "detector",
    "peer_exchange": "map",
    "offload_selector": "mesh",
}
_STATUS_NAME = re.compile(rf"(.*)/({'|'.join(_SUBJECTS)})(?:: (.+))?")
_SUMMARIES = {  # of a node that has these values
    "camera_preprocessor": "{size} from {input}",
    "detector": "{model} takes {model_ms} ms on {backend} {precision}",
    "peer_exchange": "mission {mission}, with {targets} targets",
    "offload_selector": "{drone_id} on domain {mesh_domain_id}; members, with itself: {members}",
}
# What follows from a missing input, and is left out when that is named.
_KNOCK_ON = re.compile(
    r"(no detections: no frames|no positions: .*(no message|no detections|have stopped))$"
)
_FIND_FIX = (
    "start it, and give this shell its ROS_DOMAIN_ID and RMW_IMPLEMENTATION. "
    "If its network address has changed since it started, restart it"
)
_REPORTS_NEEDED = 5  # from each node, a second apart: rates take three seconds to measure


class _Part(NamedTuple):
    node: str
    camera: str  # empty for the node's own status


class DroneReports:
    """Collects statuses, and judges each drone by its newest."""

    def __init__(self, namespace: str | None) -> None:
        """Takes the drone in `namespace`, or with None all that are heard."""
        self._wanted = None if namespace is None else f"/{namespace.strip('/')}".rstrip("/")
        self._drones: dict[str, dict[_Part, list[Health]]] = defaultdict(lambda: defaultdict(list))

    def add(self, name: str, health: Health) -> None:
        if match := _STATUS_NAME.fullmatch(name):
            self._drones[match[1]][_Part(match[2], match[3] or "")].append(health)

    def is_complete(self) -> bool:
        chosen = self._chosen().values()
        counts = (len(parts.get(_Part(node, ""), ())) for parts in chosen for node in _SUBJECTS)
        return min(counts, default=0) >= _REPORTS_NEEDED

    def findings(self) -> Iterator[Finding]:
        if not (chosen := self._chosen()):
            heard = ", ".join(name or "/" for name in sorted(self._drones))
            text = f"none is in {self._wanted or '/'}; there are: {heard}"
            yield Finding(FAIL, "drone", text if heard else f"none is on /diagnostics: {_FIND_FIX}")
        for namespace, parts in sorted(chosen.items()):
            yield Finding(OK, "drone", f"in the namespace {namespace or '/'}")
            yield from _check_drone(parts)

    def _chosen(self) -> dict[str, dict[_Part, list[Health]]]:
        return {name: parts for name, parts in self._drones.items() if self._wanted in (None, name)}


def _check_drone(parts: dict[_Part, list[Health]]) -> Iterator[Finding]:
    for process, nodes in _PROCESSES.items():
        if not any(part.node in nodes for part in parts):
            fix = "read its log for why it has ended, or start both with `ros2 launch`"
            yield Finding(FAIL, process, f"this process isn't running: {fix}")
    findings = list(_check_parts(parts))
    causes = [each for each in findings if not (each.level == FAIL and _KNOCK_ON.search(each.text))]
    yield from causes if any(each.level == FAIL for each in causes) else findings


def _check_parts(parts: dict[_Part, list[Health]]) -> Iterator[Finding]:
    said: list[str] = []
    order = list(_SUBJECTS)
    # Cameras come before their node, whose message repeats theirs.
    for part in sorted(parts, key=lambda part: (order.index(part.node), not part.camera)):
        values = parts[part][-1].values
        findings = list(check_inputs(values))
        reasons = [each.text for each in findings]
        if positions := str(values.get("positions", "")):
            findings.append(check_positions(positions))
            reasons.append(positions)
        findings += _check_node(part.node, parts[part], [*said, *reasons])
        said += [about_camera(part.camera, each.text) for each in findings]
        said += [about_camera(part.camera, parts[part][-1].warning)]
        yield from (each._replace(text=about_camera(part.camera, each.text)) for each in findings)


def _check_node(node: str, reports: list[Health], said: list[str]) -> Iterator[Finding]:
    newest, subject = reports[-1], _SUBJECTS[node]
    problems = [each.error or each.warning for each in reports]
    if problem := _without(problems[-1], said):
        is_silent = "no detections" in problem or problem.startswith(("no frames", "paused"))
        yield Finding(FAIL if newest.error or is_silent else WARN, subject, problem)
    elif not problems[-1] and any(problems):
        yield Finding(WARN, subject, f"a moment ago: {next(filter(None, reversed(problems)))}")
    elif not newest.error:
        with suppress(KeyError):
            yield Finding(OK, subject, _SUMMARIES[node].format_map(newest.values))


def _without(message: str, said: Iterable[str]) -> str:
    """Leaves out the reasons that have been given already."""
    message = f"; {message}; "
    for text in sorted(said, key=len, reverse=True):
        message = message.replace(f"; {text}; ", "; ")
    return message.strip("; ")
