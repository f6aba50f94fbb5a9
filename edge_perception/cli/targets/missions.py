"""The commands that start, name, resume and list missions."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli.targets.shared import (
    Folder,
    MissionName,
    Offline,
    change_map,
    open_stored,
    run_map_client,
)

if TYPE_CHECKING:
    from edge_perception.mapping.candidates import CandidateMap
    from edge_perception.mapping.synchronizer import MapSynchronizer


def new_mission(context: typer.Context, name: Annotated[str, typer.Argument()] = "") -> None:
    """Start the swarm on an empty map. The old one stays on each member's disk."""

    def change(synchronizer: MapSynchronizer) -> str:
        synchronizer.start_mission(name)
        return f"started mission {synchronizer.store.mission.id}"

    run_map_client(context.obj, change)


def rename_mission(
    context: typer.Context, name: str, folder: Offline = "", mission: MissionName = ""
) -> None:
    """Give the mission another name."""

    def change(candidates: CandidateMap) -> str:
        candidates.rename_mission(name, time.monotonic())
        return "renamed the mission"

    change_map(context, folder, mission, change)


def resume(
    context: typer.Context,
    mission: Annotated[str, typer.Argument(help="Its id, number or name.")],
    folder: Folder = "",
) -> None:
    """Take the swarm back to a mission that is stored on this machine."""
    chosen = open_stored(folder, mission).store.mission

    def change(synchronizer: MapSynchronizer) -> str:
        synchronizer.resume_mission(chosen)
        return f"resumed mission {chosen.id} {chosen.name}".rstrip()

    run_map_client(context.obj, change)


def show_missions(folder: Folder = "") -> None:
    """List the missions that are stored on this machine."""
    from edge_perception.mapping.stored_missions import list_missions

    current = open_stored(folder, "")
    ids = [listing.mission.id for listing in list_missions(current.folder)]
    for id_ in ids:
        stored = current if id_ == current.store.mission.id else open_stored(folder, id_)
        count = len(stored.contents().targets)
        print(f"{id_}  {count:4} targets  {stored.store.mission.name}".rstrip())
    if current.store.mission.id != ids[-1]:
        print(f"the current one is {current.store.mission.id}")
