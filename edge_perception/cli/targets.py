from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli.ros import run_then_exit
from edge_perception.errors import UserError
from edge_perception.system.files import written_atomically
from edge_perception.system.terminal import say, warn

if TYPE_CHECKING:
    from edge_perception.mapping.fusion import Target
    from edge_perception.mapping.store import MissionStore
    from edge_perception.mapping.synchronizer import MapSynchronizer

app = typer.Typer(
    help="The swarm's map. A command that changes it takes: --ros-args -p key_file:=...",
    no_args_is_help=True,
)
Ids = Annotated[list[str], typer.Argument(help="Ids of targets, or their aliases.")]
Folder = Annotated[str, typer.Option(help="A targets_folder, or one member's folder in it.")]
MissionName = Annotated[str, typer.Option(help="Its id, number or name; by default the current.")]
Pictures = Annotated[Path | None, typer.Option(help="A folder to write their pictures to.")]


def run_map_client(arguments: Sequence[str], change: Callable[[MapSynchronizer], str]) -> None:
    with run_then_exit() as stop:
        from edge_perception.agent.operator import MapClient
        from edge_perception.ros.member_process import run_operator

        run_operator(partial(MapClient, change), arguments, stop)


@app.command()
def confirm(context: typer.Context, ids: Ids) -> None:
    """Tell the swarm that these targets are real."""
    run_map_client(context.obj, partial(_decide, ids, "confirmed"))


@app.command()
def dismiss(context: typer.Context, ids: Ids) -> None:
    """Take these targets off the swarm's map. New evidence, or `confirm`, brings one back."""
    run_map_client(context.obj, partial(_decide, ids, "dismissed"))


@app.command()
def new_mission(context: typer.Context, name: Annotated[str, typer.Argument()] = "") -> None:
    """Start the swarm on an empty map. The old one stays on each member's disk."""

    def change(synchronizer: MapSynchronizer) -> str:
        synchronizer.start_mission(name)
        return f"started mission {synchronizer.store.mission.id}"

    run_map_client(context.obj, change)


@app.command()
def resume(
    context: typer.Context,
    mission: Annotated[str, typer.Argument(help="Its id, number or name.")],
    folder: Folder = "",
) -> None:
    """Take the swarm back to a mission that is stored on this machine."""
    chosen = _find_mission(mission, folder).mission

    def change(synchronizer: MapSynchronizer) -> str:
        synchronizer.resume_mission(chosen)
        return f"resumed mission {chosen.id} {chosen.name}".rstrip()

    run_map_client(context.obj, change)


@app.command()
def missions(folder: Folder = "") -> None:
    """List the missions that are stored on this machine."""
    from edge_perception.mapping.fusion import fuse_targets

    logs, current = _logs_by_mission(folder), _current_mission(folder)
    for id_, paths in logs.items():
        store = _read_mission(paths)
        print(f"{id_}  {len(fuse_targets(store)):4} targets  {store.mission.name}".rstrip())
    if current != max(logs):
        print(f"the current one is {current}")


@app.command("list")
def list_candidates(
    mission: MissionName = "",
    folder: Folder = "",
    pictures: Pictures = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 for all.")] = 50,
) -> None:
    """List a stored mission's candidates, best first, also glimpses and those with no position."""
    from edge_perception.mapping.fusion import fuse_candidates, in_review_order

    candidates = in_review_order(fuse_candidates(_find_mission(mission, folder)))
    listed = candidates[: limit or None]
    for target in listed:
        print(_describe(target))
    if len(listed) < len(candidates) or not listed:
        print(f"{len(listed)} of {len(candidates)} candidates; --limit 0 lists all")
    _write_pictures(listed, pictures)


@app.command()
def export(
    out: Annotated[list[Path], typer.Argument(help="Files: .geojson, .kml, .csv or .png.")],
    mission: MissionName = "",
    folder: Folder = "",
    pictures: Pictures = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also glimpses, and candidates with no position.")
    ] = False,
) -> None:
    """Write a stored mission's targets. It needs no ROS."""
    from edge_perception.mapping.export import WRITERS
    from edge_perception.mapping.fusion import fuse_candidates

    if unknown := [path for path in out if path.suffix.lower() not in WRITERS]:
        raise UserError(f"{unknown[0]}: its name must end in {', '.join(WRITERS)}")
    store = _find_mission(mission, folder)
    candidates = fuse_candidates(store)
    targets = [target for target in candidates if everything or target.is_mapped]
    for path in out:
        with written_atomically(path) as draft:
            draft.write_bytes(WRITERS[path.suffix.lower()](targets))
        print(f"{path}: {len(targets)} targets of mission {store.mission.id}")
    if left_out := len(candidates) - len(targets):
        print(f"{left_out} more were only glimpsed, or have no position; --all adds them")
    _write_pictures(targets, pictures)


def _decide(ids: Sequence[str], status: str, synchronizer: MapSynchronizer) -> str:
    targets = [synchronizer.find(id_) for id_ in ids]
    for target in targets:
        say(_describe(target))  # what the decision covers, which may be more than the page showed
        synchronizer.decide(target, status)
    return f"{status} {', '.join(id_.strip().lower() for id_ in ids)}"


def _describe(target: Target) -> str:
    from edge_perception.mapping.export import last_seen

    place = "no position"
    if target.has_position:
        place = f"{target.latitude:.6f}, {target.longitude:.6f} within {target.uncertainty_m:.1f} m"
    notes = [
        f"{target.label} {target.score:.0%}",
        f"by {' '.join(target.seen_by)}",
        "only glimpsed" if target.brief else "",
        f"near dismissed {target.near_dismissed}" if target.near_dismissed else "",
    ]
    start = f"{target.id:14} {target.status:9}  rank {target.rank * 100:3.0f}  {place:38}"
    return f"{start}  {last_seen(target)}  {', '.join(filter(None, notes))}"


def _write_pictures(targets: Sequence[Target], folder: Path | None) -> None:
    from edge_perception.mapping.export import picture_files

    if folder:
        files = {name: jpeg for target in targets for name, jpeg in picture_files(target).items()}
        folder.mkdir(parents=True, exist_ok=True)
        for name, jpeg in files.items():
            (folder / name).write_bytes(jpeg)
        print(f"{folder}: {len(files)} pictures, named by id")


def _logs_by_mission(folder: str) -> dict[str, list[Path]]:
    """Groups the logs by mission, oldest first. Several members may have run on one machine."""
    from edge_perception.mapping.mission_log import logs_in, targets_folder

    missions: dict[str, list[Path]] = {}
    for path in logs_in(targets_folder(folder)):
        missions.setdefault(path.stem, []).append(path)
    if not missions:
        raise UserError(f"no mission is stored in {targets_folder(folder)}; see --folder")
    return missions


def _current_mission(folder: str) -> str:
    from edge_perception.mapping.mission_log import current_log, targets_folder

    return path.stem if (path := current_log(targets_folder(folder))) else ""


def _find_mission(wanted: str, folder: str) -> MissionStore:
    """Reads the mission with that id or number, or else the last with that name."""
    logs, wanted = _logs_by_mission(folder), wanted or _current_mission(folder)
    for id_ in reversed(logs):
        if wanted.strip().lower() in (id_, id_[:4], str(int(id_[:4]))):
            return _read_mission(logs[id_])
    for store in map(_read_mission, reversed(logs.values())):
        if store.mission.name == wanted:
            return store
    raise UserError(f"no mission is called {wanted!r}; `targets missions` lists them")


def _read_mission(paths: Sequence[Path]) -> MissionStore:
    from edge_perception.mapping.mission_log import read_log

    store = read_log(paths[0], time.monotonic(), warn)
    for path in paths[1:]:
        read_log(path, time.monotonic(), warn, store)
    return store
