from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli.ros import run_then_exit
from edge_perception.errors import UserError
from edge_perception.system.terminal import say

if TYPE_CHECKING:
    from edge_perception.mapping.candidates import CandidateMap
    from edge_perception.mapping.fusion import Target
    from edge_perception.mapping.stored_missions import StoredMission
    from edge_perception.mapping.synchronizer import MapSynchronizer

app = typer.Typer(
    help="The swarm's map. A command that changes it takes: --ros-args -p key_file:=...",
    no_args_is_help=True,
)
Ids = Annotated[list[str], typer.Argument(help="Ids of targets, or their aliases.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="A target's id, or an alias.")]
Folder = Annotated[
    str, typer.Option(help="A targets_folder, a member's folder in it, or what `search` wrote.")
]
Offline = Annotated[
    str, typer.Option("--folder", help="Change the mission stored there, with no mesh and no ROS.")
]
MissionName = Annotated[str, typer.Option(help="Its id, number or name; by default the current.")]
By = Annotated[str, typer.Option(help="Your name, to store with it.")]
Pictures = Annotated[Path | None, typer.Option(help="A folder to write their pictures to.")]
_DECISIONS = {  # by command: the decision, and the help
    "confirm": ("confirmed", "Tell the swarm that these targets are real."),
    "dismiss": (
        "dismissed",
        "Take these targets off the swarm's map. New evidence, or `confirm`, brings one back.",
    ),
    "unsure": ("unsure", "Mark these targets as reviewed, but in doubt. They stay on the map."),
}


def run_map_client(arguments: Sequence[str], change: Callable[[MapSynchronizer], str]) -> None:
    with run_then_exit() as stop:
        from edge_perception.agent.operator import MapClient
        from edge_perception.ros.member_process import run_operator

        run_operator(partial(MapClient, change), arguments, stop)


def _decision_command(decision: str) -> Callable[..., None]:
    def command(
        context: typer.Context,
        ids: Ids,
        by: By = "",
        folder: Offline = "",
        mission: MissionName = "",
    ) -> None:
        def change(candidates: CandidateMap) -> str:
            for target in [candidates.find(id_) for id_ in ids]:
                say(_describe(target))  # what it covers, which may be more than the page showed
                candidates.decide(target, decision, time.monotonic(), by)
            return f"{decision} {', '.join(id_.strip().lower() for id_ in ids)}"

        _change_map(context, folder, mission, change)

    return command


for _name, (_decision, _help) in _DECISIONS.items():
    app.command(_name, help=_help)(_decision_command(_decision))


@app.command()
def note(
    context: typer.Context,
    id_: Id,
    text: Annotated[str, typer.Argument(help='It replaces the last one, and "" removes that.')],
    by: By = "",
    folder: Offline = "",
    mission: MissionName = "",
) -> None:
    """Write a note on a target."""

    def change(candidates: CandidateMap) -> str:
        candidates.set_note(target := candidates.find(id_), text, time.monotonic(), by)
        return f"{'wrote' if text.strip() else 'removed'} the note on {target.id}"

    _change_map(context, folder, mission, change)


@app.command()
def undo(
    context: typer.Context, id_: Id, by: By = "", folder: Offline = "", mission: MissionName = ""
) -> None:
    """Take back the latest decision on a target, so that the one before it holds again."""

    def change(candidates: CandidateMap) -> str:
        return candidates.undo_decision(id_, time.monotonic(), by)

    _change_map(context, folder, mission, change)


@app.command()
def new_mission(context: typer.Context, name: Annotated[str, typer.Argument()] = "") -> None:
    """Start the swarm on an empty map. The old one stays on each member's disk."""

    def change(synchronizer: MapSynchronizer) -> str:
        synchronizer.start_mission(name)
        return f"started mission {synchronizer.store.mission.id}"

    run_map_client(context.obj, change)


@app.command()
def rename_mission(
    context: typer.Context, name: str, folder: Offline = "", mission: MissionName = ""
) -> None:
    """Give the mission another name."""

    def change(candidates: CandidateMap) -> str:
        candidates.rename_mission(name, time.monotonic())
        return "renamed the mission"

    _change_map(context, folder, mission, change)


@app.command()
def resume(
    context: typer.Context,
    mission: Annotated[str, typer.Argument(help="Its id, number or name.")],
    folder: Folder = "",
) -> None:
    """Take the swarm back to a mission that is stored on this machine."""
    chosen = _open(folder, mission).store.mission

    def change(synchronizer: MapSynchronizer) -> str:
        synchronizer.resume_mission(chosen)
        return f"resumed mission {chosen.id} {chosen.name}".rstrip()

    run_map_client(context.obj, change)


@app.command()
def missions(folder: Folder = "") -> None:
    """List the missions that are stored on this machine."""
    from edge_perception.mapping.stored_missions import list_missions

    current = _open(folder, "")
    ids = [listing.mission.id for listing in list_missions(current.folder)]
    for id_ in ids:
        stored = current if id_ == current.store.mission.id else _open(folder, id_)
        count = len(stored.contents().targets)
        print(f"{id_}  {count:4} targets  {stored.store.mission.name}".rstrip())
    if current.store.mission.id != ids[-1]:
        print(f"the current one is {current.store.mission.id}")


@app.command("list")
def list_candidates(
    mission: MissionName = "",
    folder: Folder = "",
    pictures: Pictures = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 for all.")] = 50,
) -> None:
    """List a stored mission's candidates, best first, also glimpses and those with no position."""
    from edge_perception.mapping.fusion import in_review_order

    candidates = in_review_order(_open(folder, mission).map.all())
    listed = candidates[: limit or None]
    for target in listed:
        print(_describe(target))
    if len(listed) < len(candidates) or not listed:
        print(f"{len(listed)} of {len(candidates)} candidates; --limit 0 lists all")
    _write_pictures(listed, pictures)


@app.command()
def export(
    out: Annotated[
        list[Path],
        typer.Argument(help="Files: .geojson, .kml, .kmz, .gpx, .csv, .png, .html or .plan."),
    ],
    mission: MissionName = "",
    folder: Folder = "",
    pictures: Pictures = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also glimpses, and candidates with no position.")
    ] = False,
    area: Annotated[
        Path | None, typer.Option(help="A GeoJSON or KML search area, in place of the mission's.")
    ] = None,
    height: Annotated[float, typer.Option(help="A .plan's metres above the take-off point.")] = 40,
    spacing: Annotated[float, typer.Option(help="The metres between a .plan's lanes.")] = 30,
) -> None:
    """Write a stored mission's targets, a report, or a plan for the gaps. It needs no ROS."""
    from edge_perception.mapping.export import format_of, write_export
    from edge_perception.mapping.planning.area_files import read_area

    formats = list(map(format_of, out))
    contents = _open(folder, mission).contents()
    contents = contents._replace(
        area=read_area(area) if area else contents.area,
        everything=everything,
        height_m=height,
        spacing_m=spacing,
    )
    for path, format_ in zip(out, formats, strict=True):
        write_export(path, contents)
        print(f"{path}: {format_.summary(contents)} of mission {contents.mission.id}")
    if left_out := len(contents.candidates) - len(contents.targets):
        print(f"{left_out} more were only glimpsed, or have no position; --all adds them")
    _write_pictures(contents.targets, pictures)


def _open(folder: str, mission: str) -> StoredMission:
    from edge_perception.mapping.mission_log import targets_folder
    from edge_perception.mapping.stored_missions import StoredMission

    return StoredMission(targets_folder(folder), mission)


def _change_map(
    context: typer.Context, folder: str, mission: str, change: Callable[[CandidateMap], str]
) -> None:
    """Changes the swarm's map or, if a folder or a mission is named, a stored one."""
    if not (folder or mission):
        run_map_client(context.obj, lambda synchronizer: change(synchronizer.map))
    elif context.obj:
        raise UserError("--folder and --mission change a stored mission; leave out --ros-args")
    else:
        summary = change((stored := _open(folder, mission)).map)
        stored.save()
        print(f"{summary}; stored in {stored.folder}, and not sent to the swarm")


def _describe(target: Target) -> str:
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


def _write_pictures(targets: Sequence[Target], folder: Path | None) -> None:
    from edge_perception.mapping.export.fields import picture_files

    if folder:
        files = {name: jpeg for target in targets for name, jpeg in picture_files(target).items()}
        folder.mkdir(parents=True, exist_ok=True)
        for name, jpeg in files.items():
            (folder / name).write_bytes(jpeg)
        print(f"{folder}: {len(files)} pictures, named by id")
