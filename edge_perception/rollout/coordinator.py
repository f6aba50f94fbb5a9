"""The operator's side of a rollout: starts it or takes it back, and follows its progress."""

import dataclasses
import time
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from edge_perception.errors import UserError
from edge_perception.inference.bundle import MANIFEST, Bundle
from edge_perception.mesh.keys import Fleet
from edge_perception.rollout.gossip import RolloutGossip
from edge_perception.rollout.manifest import (
    BUNDLE,
    PASS,
    RolloutManifest,
    check_files,
    rollout_number,
)
from edge_perception.rollout.reports import DroneReport
from edge_perception.rollout.signing import SIGNATURE
from edge_perception.rollout.state import CHECKING, FLYING, TAKEN_BACK, TRYING, WAITING
from edge_perception.rollout.store import chunk_hashes
from edge_perception.system.terminal import format_table, printable, say, warn


def bundle_files(bundle: Bundle) -> dict[str, bytes]:
    """Reads a signed bundle's files, keyed by their paths in a package."""
    paths = [bundle.folder / MANIFEST, bundle.folder / SIGNATURE, *bundle.verify_files()]
    files = {f"{BUNDLE}/{path.name}": path for path in paths}
    check_files(tuple((name, path.stat().st_size) for name, path in files.items()))
    return {name: path.read_bytes() for name, path in files.items()}


def pack_files(draft: RolloutManifest, files: Mapping[str, bytes]) -> tuple[RolloutManifest, bytes]:
    """Returns the manifest with the files listed in it, and the package that holds them."""
    sizes = tuple((name, len(data)) for name, data in files.items())
    check_files(sizes)
    package = b"".join(files.values())
    return dataclasses.replace(draft, files=sizes, hashes=chunk_hashes(package)), package


def start_rollout(
    gossip: RolloutGossip, fleet: Fleet, draft: RolloutManifest, package: bytes, canaries: str
) -> None:
    """Publishes a rollout. An identical one is resumed, unless its canaries have decided."""
    names = _choose_canaries(gossip, canaries)
    if draft.compares_false_boxes and not any(_counts_false_boxes(gossip, name) for name in names):
        warn("the canaries run an earlier release, which doesn't compare false boxes")
    draft = dataclasses.replace(draft, canaries=names, serial=gossip.serial)
    if draft != gossip.manifest or gossip.decision or gossip.missing:
        gossip.publish(draft.with_next_serial().sign(fleet), package)


def take_back(gossip: RolloutGossip, fleet: Fleet) -> None:
    """Publishes a manifest that undoes the last rollout."""
    if (last := gossip.manifest) is None:
        raise UserError("there has been no rollout to take back")
    if not last.takes_back:
        undo = RolloutManifest(last.serial, last.model, last.model_hash, takes_back=last.serial)
        gossip.adopt(undo.with_next_serial().sign(fleet))


class RolloutMonitor:
    """Calls `start`, and then prints each change until every known drone is done or time is up."""

    def __init__(self, start: Callable[[RolloutGossip], None], timeout_s: float) -> None:
        self._start, self._timeout_s = start, timeout_s
        self._deadline: float | None = None
        self._printed: dict[str, str] = {}

    def step(self, gossip: RolloutGossip) -> bool:
        """Returns True once the rollout has succeeded. Raises UserError if it ends otherwise."""
        if self._deadline is None and gossip.is_settled:
            self._deadline = time.monotonic() + self._timeout_s
            gossip.problem = ""  # of an earlier rollout
            self._start(gossip)
        if self._deadline is None or not gossip.is_settled:
            return False
        if gossip.problem and not self._printed:  # so the rollout hasn't been published
            raise UserError(gossip.problem)
        manifest, reports = gossip.manifest, _current_reports(gossip)
        assert manifest
        lines = {r.name: f"{r.name}: {r.state}; {r.detail}".rstrip("; ") for r in reports}
        adverts = (advert for _, advert in gossip.neighbours.values())
        if any(a.serial == manifest.serial and a.have == manifest.chunks for a in adverts):
            lines[""] = "the swarm has all the files, and carries on even if you stop this command"
        for name, line in lines.items():
            if line != self._printed.get(name):
                say(line)
        self._printed |= lines
        is_busy = not reports or any(r.state in (WAITING, CHECKING, TRYING) for r in reports)
        if is_busy and time.monotonic() < self._deadline:
            return False
        print_status(gossip)
        if not manifest.takes_back and gossip.decision != PASS:
            verdict = f"the canaries' verdict is {gossip.decision}"
            raise UserError(verdict if gossip.decision else "the canaries have no verdict yet")
        goal = TAKEN_BACK if manifest.takes_back else FLYING
        if behind := [report.name for report in reports if report.state != goal]:
            raise UserError(f"not {goal}: {', '.join(behind)}")
        return True


def print_status(gossip: RolloutGossip) -> bool:
    """Prints the newest rollout and a table of the drones. Returns True, as a finished step."""
    title, manifest = "there has been no rollout", gossip.manifest
    if manifest and manifest.takes_back:
        title = f"rollout {rollout_number(manifest.serial)} takes back {manifest.model}"
    elif manifest:
        number = rollout_number(manifest.serial)
        title = f"rollout {number}: {manifest.model} {manifest.model_hash[:8]}"
        title += f"; the canaries' verdict: {gossip.decision or 'none yet'}"
    canaries = manifest.canaries if manifest else ()
    rows = [("drone", "in reach", "model", "state", "verdict", "")]
    for report in _current_reports(gossip):
        name = f"{report.name} (canary)" if report.name in canaries else report.name
        in_range = "yes" if _is_neighbour(gossip, report.name) else "no"
        model = f"{report.model} {report.model_hash[:8]}"
        rows.append((name, in_range, model, report.state, report.verdict, report.detail))
    print(printable("\n".join([title, *format_table(rows)])))
    return True


def _current_reports(gossip: RolloutGossip) -> list[DroneReport]:
    """Lists each drone's report. One about an earlier rollout is shown as waiting for this one."""
    unaware = {"state": WAITING, "verdict": "", "detail": "it hasn't received this rollout yet"}
    reports = sorted(gossip.reports.trusted())
    return [r if r.serial == gossip.serial else replace(r, **unaware) for r in reports]


def _is_neighbour(gossip: RolloutGossip, name: str) -> bool:
    return any(advert.name == name for _, advert in gossip.neighbours.values())


def _counts_false_boxes(gossip: RolloutGossip, name: str) -> bool:
    return gossip.reports.by_name[name].counts_false_boxes


def _choose_canaries(gossip: RolloutGossip, canaries: str) -> tuple[str, ...]:
    """Resolves --canary: names, or a count, which prefers this release, then neighbours."""
    drones = [report.name for report in _current_reports(gossip) if report.model]
    known = f"the drones whose detector has a key_file: {', '.join(drones) or 'none'}"
    if canaries.strip().isdecimal():
        if int(canaries) > len(drones):
            raise UserError(f"--canary {canaries} is more than {known}")
        drones.sort(
            key=lambda n: (not _counts_false_boxes(gossip, n), not _is_neighbour(gossip, n))
        )
        return tuple(drones[: int(canaries)])
    names = tuple(dict.fromkeys(canaries.replace(",", " ").split()))
    if unknown := [name for name in names if name not in drones]:
        raise UserError(f"--canary: {unknown[0]} is not among {known}")
    return names
