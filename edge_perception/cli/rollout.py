import math
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from edge_perception.cli.keys import with_key_file
from edge_perception.cli.options import FleetFolder, Topic
from edge_perception.cli.ros import require_ros, run_then_exit
from edge_perception.errors import UserError
from edge_perception.inference.known_models import DETR
from edge_perception.system.terminal import say, warn

_REFERENCE = "Reference frames, on which each drone validates the model"
_Fraction = partial(typer.Option, min=0, max=1, rich_help_panel=_REFERENCE)
_Reference = partial(typer.Option, rich_help_panel=_REFERENCE)
_LATENCY_HELP = "The limit for a run to the final exit. 0: what the drone has time for."
_FOOTAGE_HELP = "Footage with people. By default they are rendered on --ground."
_GROUND_HELP = "Footage with nobody in it. Without --reference, a sample from the air by default."
_FALSE_HELP = "The limit for false boxes on empty ground, over the present model's. 0: none."


def rollout(
    context: typer.Context,
    bundle: Annotated[Path | None, typer.Argument(help="A signed bundle's folder.")] = None,
    canary: Annotated[str, typer.Option(help="How many drones try it first, or names.")] = "1",
    back: Annotated[bool, typer.Option("--back", help="Undo the last rollout.")] = False,
    status: Annotated[bool, typer.Option("--status", help="Show each drone's state.")] = False,
    fleet: FleetFolder = Path("fleet"),
    max_latency_ms: Annotated[float, typer.Option(min=0, max=60_000, help=_LATENCY_HELP)] = 0,
    rate_mbit: Annotated[float, typer.Option(min=0.05, max=20, help="Mbit/s, at most.")] = 2,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to follow it for.")] = 900,
    reference: Annotated[str, _Reference(help=_FOOTAGE_HELP)] = "",
    labels: Annotated[Path | None, _Reference(help="Its labels, as for `model evaluate`.")] = None,
    teacher: Annotated[str, _Reference(help="The model that labels it otherwise.")] = DETR,
    frames: Annotated[int, _Reference(min=1, max=200, help="How many are sent.")] = 12,
    topic: Topic = "",
    min_recall: Annotated[float, _Fraction(help="The recall that it must reach.")] = 0.5,
    min_precision: Annotated[float, _Fraction(help="The precision that it must reach.")] = 0.5,
    ground: Annotated[str, _Reference(help=_GROUND_HELP)] = "",
    ground_frames: Annotated[
        int, _Reference(min=1, max=200, help="How many are cut from it.")
    ] = 24,
    max_false_ratio: Annotated[float, _Reference(min=0, max=1000, help=_FALSE_HELP)] = 1,
) -> None:
    """Give every drone a new model, canaries first. The mesh's parameters follow --ros-args."""
    from edge_perception.agent.operator import RolloutClient
    from edge_perception.inference.bundle import read_bundle
    from edge_perception.inference.catalog import bundle_folder
    from edge_perception.mesh.keys import OPERATOR, Fleet
    from edge_perception.rollout import coordinator
    from edge_perception.rollout.manifest import RolloutManifest
    from edge_perception.rollout.signing import verify_signature

    if sum((bundle is not None, back, status)) != 1:
        raise UserError("give a bundle, --back or --status, and only one of them")
    if not canary.strip("0, "):
        raise UserError("--canary needs at least one drone")
    if not math.isfinite(max_latency_ms + rate_mbit + min_recall + min_precision + max_false_ratio):
        raise UserError("a limit can't be NaN")
    keys = Fleet(fleet)
    require_ros()
    from edge_perception.ros.member_process import run_operator

    start = partial(coordinator.take_back, fleet=keys)
    if bundle is not None:
        from edge_perception.tools.evaluation.aerial_reference import (
            empty_frames,
            frames_with_people,
        )
        from edge_perception.tools.evaluation.reference_frames import read_frames, reference_files

        model = verify_signature(read_bundle(bundle_folder(str(bundle))), keys.public)
        # Labels or a teacher without footage are for the sample clip.
        if has_footage := bool(reference or labels or teacher != DETR):
            labelled = read_frames(reference, topic, frames, labels, teacher, model)
        else:
            labelled = frames_with_people(ground, topic, frames, model)
        if max_false_ratio and (ground or not has_footage):
            labelled = chain(labelled, empty_frames(ground, topic, ground_frames, model))
        files = coordinator.bundle_files(model) | reference_files(labelled, model)
        limits = max_latency_ms, min_recall, min_precision, rate_mbit * 1e6 / 8
        draft = RolloutManifest(
            0, model.name, model.hash, 0, (), *limits, max_false_ratio=max_false_ratio
        )
        draft, package = coordinator.pack_files(draft, files)
        if max_false_ratio and not draft.compares_false_boxes:
            warn("no reference frame shows empty ground, to compare false boxes on; see --ground")
        say(f"{len(package) / 1e6:.1f} MB to send; looking for the swarm")
        start = partial(
            coordinator.start_rollout, fleet=keys, draft=draft, package=package, canaries=canary
        )
    step = coordinator.print_status if status else coordinator.RolloutMonitor(start, timeout).step
    arguments = with_key_file(context.obj, keys.file_of(OPERATOR))
    with run_then_exit() as stop:
        run_operator(partial(RolloutClient, step), arguments, stop)
