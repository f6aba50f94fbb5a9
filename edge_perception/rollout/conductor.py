"""The operator's side: starts a rollout or takes one back, and follows it to its end."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from edge_perception.errors import UserError
from edge_perception.inference.bundle import MANIFEST, Bundle
from edge_perception.rollout.changeover import CHECKING, FLYING, TAKEN_BACK, TRYING, WAITING
from edge_perception.rollout.decree import BUNDLE, PASS, Decree, check_files, next_serial, number_of
from edge_perception.rollout.reports import Report
from edge_perception.rollout.shelf import Shelf, packed
from edge_perception.rollout.signing import SIGNATURE
from edge_perception.rollout.spread import Spread
from edge_perception.swarm.keys import Fleet
from edge_perception.system.console import aligned
from edge_perception.system.files import written_atomically


def bundle_files(bundle: Bundle) -> dict[str, bytes]:
    paths = [bundle.folder / MANIFEST, bundle.folder / SIGNATURE, *bundle.verify_files()]
    files = {f"{BUNDLE}/{path.name}": path for path in paths}
    check_files(tuple((name, path.stat().st_size) for name, path in files.items()))
    return {name: path.read_bytes() for name, path in files.items()}


def with_files(draft: Decree, files: Mapping[str, bytes]) -> tuple[Decree, bytes]:
    """The decree, and its package."""
    listed = tuple((name, len(data)) for name, data in files.items())
    check_files(listed)
    package, hashes = packed(files)
    return dataclasses.replace(draft, files=listed, hashes=hashes), package


def begin(
    spread: Spread, shelf: Shelf, fleet: Fleet, draft: Decree, package: bytes, canaries: str
) -> None:
    """The same rollout again goes on where it was, until its canaries have decided."""
    draft = dataclasses.replace(draft, canaries=_chosen(spread, canaries), serial=spread.serial)
    if draft != spread.decree or spread.decision or spread.missing:
        decree = dataclasses.replace(draft, serial=next_serial(spread.serial))
        with written_atomically(shelf.package(decree).path) as file:
            file.write_bytes(package)
        _issue(spread, fleet, decree)


def take_back(spread: Spread, fleet: Fleet) -> None:
    if (last := spread.decree) is None:
        raise UserError("there has been no rollout to take back")
    if not last.takes_back:
        back = Decree(next_serial(last.serial), last.model, last.model_hash, last.serial)
        _issue(spread, fleet, back)


class Follower:
    """Tells each change, until every drone that is known has come to an end."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._told = say, dict[str, str]()

    def is_over(self, spread: Spread) -> bool:
        reports = _reports(spread)
        news = {each.name: f"{each.name}: {each.state}; {each.detail}" for each in reports}
        adverts = (advert for _, advert in spread.neighbours.values())
        chunks = spread.decree.chunks if spread.decree else 0
        if any((advert.serial, advert.have) == (spread.serial, chunks) for advert in adverts):
            news[""] = "the swarm has all of it, and goes on even if this command is ended"
        for name, text in news.items():
            if text != self._told.get(name):
                self._told[name] = text
                self._say(text.rstrip("; "))
        return bool(reports) and all(r.state not in (WAITING, CHECKING, TRYING) for r in reports)


def shortfall(spread: Spread) -> str:
    """Why the rollout in force hasn't wholly succeeded; empty if it has."""
    assert spread.decree
    decree, decision = spread.decree, spread.decision
    if not decree.takes_back and decision != PASS:
        return (
            f"the canaries' verdict is {decision}"
            if decision
            else "the canaries have no verdict yet"
        )
    wanted = TAKEN_BACK if decree.takes_back else FLYING
    others = [each.name for each in _reports(spread) if each.state != wanted]
    return f"not {wanted}: {', '.join(others)}" if others else ""


def status(spread: Spread) -> str:
    lines, decree = ["there has been no rollout"], spread.decree
    if decree and decree.takes_back:
        lines = [f"rollout {number_of(decree.serial)} takes back {decree.model}"]
    elif decree:
        verdict = spread.decision or "none yet"
        about = f"{decree.model} {decree.model_hash[:8]}; the canaries' verdict: {verdict}"
        lines = [f"rollout {number_of(decree.serial)}: {about}"]
    near, rows = _in_reach(spread), [("drone", "in reach", "model", "state", "verdict", "")]
    for each in _reports(spread):
        name = each.name + " (canary)" * bool(decree and each.name in decree.canaries)
        model = f"{each.model} {each.model_hash[:8]}"
        reach = "yes" if each.name in near else "no"
        rows.append((name, reach, model, each.state, each.verdict, each.detail))
    return "\n".join([*lines, *aligned(rows)])


def _issue(spread: Spread, fleet: Fleet, decree: Decree) -> None:
    spread.adopt(decree.signed(fleet))
    if spread.problem:
        raise UserError(spread.problem)


def _reports(spread: Spread) -> list[Report]:
    """One that is of an earlier rollout hasn't heard of this one."""
    unaware = {"state": WAITING, "verdict": "", "detail": "it hasn't heard of it yet"}
    return [
        each if each.serial == spread.serial else each._replace(**unaware)  # type: ignore[arg-type]
        for each in sorted(spread.reports.believed())
    ]


def _in_reach(spread: Spread) -> set[str]:
    return {advert.name for _, advert in spread.neighbours.values()}


def _chosen(spread: Spread, canaries: str) -> tuple[str, ...]:
    """By number, with those in reach first; or by name."""
    near = _in_reach(spread)
    drones: Sequence[str] = [each.name for each in _reports(spread) if each.model]
    known = f"the drones whose detector has a key_file: {', '.join(drones) or 'none'}"
    if canaries.isdecimal():
        if int(canaries) > len(drones):
            raise UserError(f"--canary {canaries} is more than {known}")
        return tuple(sorted(drones, key=lambda name: name not in near)[: int(canaries)])
    names = tuple(dict.fromkeys(canaries.replace(",", " ").split()))
    if unknown := [name for name in names if name not in drones]:
        raise UserError(f"--canary: {unknown[0]} is not among {known}")
    return names
