"""What the `targets` commands share: their options, and the ways to reach a map."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli.ros import run_then_exit
from edge_perception.errors import UserError

if TYPE_CHECKING:
    from edge_perception.mapping.candidates import CandidateMap
    from edge_perception.mapping.fusion import Target
    from edge_perception.mapping.stored_missions import StoredMission
    from edge_perception.mapping.synchronizer import MapSynchronizer


Folder = Annotated[
    str, typer.Option(help="A targets_folder, a member's folder in it, or what `search` wrote.")
]
Offline = Annotated[
    str, typer.Option("--folder", help="Change the mission stored there, with no mesh and no ROS.")
]
MissionName = Annotated[str, typer.Option(help="Its id, number or name; by default the current.")]


def run_map_client(arguments: Sequence[str], change: Callable[[MapSynchronizer], str]) -> None:
    with run_then_exit() as stop:
        from edge_perception.agent.operator import MapClient
        from edge_perception.ros.member_process import run_operator

        run_operator(partial(MapClient, change), arguments, stop)


def open_stored(folder: str, mission: str) -> StoredMission:
    from edge_perception.mapping.mission_log import targets_folder
    from edge_perception.mapping.stored_missions import StoredMission

    return StoredMission(targets_folder(folder), mission)


def change_map(
    context: typer.Context, folder: str, mission: str, change: Callable[[CandidateMap], str]
) -> None:
    """Changes the swarm's map or, if a folder or a mission is named, a stored one."""
    if not (folder or mission):
        run_map_client(context.obj, lambda synchronizer: change(synchronizer.map))
    elif context.obj:
        raise UserError("--folder and --mission change a stored mission; leave out --ros-args")
    else:
        summary = change((stored := open_stored(folder, mission)).map)
        stored.save()
        print(f"{summary}; stored in {stored.folder}, and not sent to the swarm")


def describe(target: Target) -> str:
    from edge_perception.mapping.export.fields import last_seen

    place = "no position"
    if target.has_position:
        place = f"{target.latitude:.6f}, {target.longitude:.6f} within {target.uncertainty_m:.1f} m"
    remarks = [
        f"{target.label} {target.score:.0%}",
        f"by {' '.join(target.seen_by)}",
        f"in {target.sources[0]}" if target.sources else "",
        "only glimpsed" if target.brief else "",
        f"near dismissed {target.near_dismissed}" if target.near_dismissed else "",
        f"note: {target.note}" if target.note else "",
    ]
    start = f"{target.id:14} {target.review:9}  rank {target.rank * 100:3.0f}  {place:38}"
    return f"{start}  {last_seen(target)}  {', '.join(filter(None, remarks))}"
