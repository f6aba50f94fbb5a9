"""The commands that record an operator's decisions and notes."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli.targets.shared import MissionName, Offline, change_map, describe
from edge_perception.system.terminal import say

if TYPE_CHECKING:
    from edge_perception.mapping.candidates import CandidateMap


Ids = Annotated[list[str], typer.Argument(help="Ids of targets, or their aliases.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="A target's id, or an alias.")]
By = Annotated[str, typer.Option(help="Your name, to store with it.")]


def decision_command(decision: str) -> Callable[..., None]:
    def command(
        context: typer.Context,
        ids: Ids,
        by: By = "",
        folder: Offline = "",
        mission: MissionName = "",
    ) -> None:
        def change(candidates: CandidateMap) -> str:
            for target in [candidates.find(id_) for id_ in ids]:
                say(describe(target))  # what it covers, which may be more than the page showed
                candidates.decide(target, decision, time.monotonic(), by)
            return f"{decision} {', '.join(id_.strip().lower() for id_ in ids)}"

        change_map(context, folder, mission, change)

    return command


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

    change_map(context, folder, mission, change)


def undo(
    context: typer.Context, id_: Id, by: By = "", folder: Offline = "", mission: MissionName = ""
) -> None:
    """Take back the latest decision on a target, so that the one before it holds again."""

    def change(candidates: CandidateMap) -> str:
        return candidates.undo_decision(id_, time.monotonic(), by)

    change_map(context, folder, mission, change)
