"""`edge-perception learn` and `federate`: from operators' decisions to a model for a rollout."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli import options
from edge_perception.cli.options import DEFAULTS
from edge_perception.cli.targets.shared import MissionName, open_stored
from edge_perception.errors import UserError
from edge_perception.system.files import write_atomically
from edge_perception.system.terminal import printable, say, warn

if TYPE_CHECKING:
    from edge_perception.mesh.keys import Fleet
    from edge_perception.tools.learning.job import LearningJob
    from edge_perception.tools.learning.updates import Trust

_DEFAULT_FLEET = Path("fleet")
_FOLDER_HELP = "What `search` wrote, or a targets_folder. By default this machine's own."

Out = Annotated[Path, typer.Option(help="A new folder, for the model and its reference frames.")]
Model = Annotated[str, typer.Option(help="The model to start from: the one that the drones run.")]
FleetFolder = Annotated[
    Path | None, typer.Option(help="Signs the model. By default ./fleet, if that exists.")
]
General = Annotated[
    list[str] | None,
    typer.Option(help="Footage of people whom it must not forget. By default the sample clip."),
]


def learn(
    out: Out,
    folders: Annotated[
        list[str] | None, typer.Argument(metavar="FOLDER...", help=_FOLDER_HELP)
    ] = None,
    mission: MissionName = "",
    model: Model = DEFAULTS.model,
    check: General = None,
    fleet: FleetFolder = None,
    key_file: Annotated[
        Path | None, typer.Option(help="This station's. Also writes an update for `federate`.")
    ] = None,
) -> None:
    """Fit a model to reviewed missions, so that it reports fewer false candidates there."""
    from edge_perception.mesh.keys import Identity
    from edge_perception.tools.learning.updates import encode_update

    options.check_new_folder(out := out.expanduser())
    keys, station = _open_fleet(fleet), key_file and Identity.read(key_file.expanduser())
    job = _open_job(model, folders, mission, check)
    fit = job.fit()
    job.prepare_rollout(fit.weights, out.resolve(), keys)
    if station:
        path = out / f"{Path(station.name).name}.update"
        write_atomically(path, encode_update(fit, job.base, station))
        say(f"{path} holds no image; hand it to the other stations")
    _print_next_steps(out, keys)


def federate(
    updates: Annotated[list[Path], typer.Argument(help="Each station's update, and your own.")],
    out: Out,
    folder: Annotated[
        list[str] | None, typer.Option(help=f"A mission to validate on. {_FOLDER_HELP}")
    ] = None,
    mission: MissionName = "",
    model: Model = DEFAULTS.model,
    check: General = None,
    fleet: FleetFolder = None,
    key_file: Annotated[
        Path | None,
        typer.Option(help="This station's, to verify updates without the fleet folder."),
    ] = None,
) -> None:
    """Average the updates that several stations' `learn` wrote, and validate the result."""
    from edge_perception.inference.catalog import find_bundle
    from edge_perception.tools.learning.correction import WindowEncoder
    from edge_perception.tools.learning.fitting import federated_average
    from edge_perception.tools.learning.updates import read_updates

    options.check_new_folder(out := out.expanduser())
    trust, base = _trust(keys := _open_fleet(fleet), key_file), find_bundle(model, say)
    fits = read_updates(updates, base, WindowEncoder(base).feature_count, trust)
    for station, fit in fits.items():
        say(f"{station} has fitted on {fit.dismissals} dismissals")
    job = _open_job(model, folder, mission, check)
    job.prepare_rollout(federated_average(list(fits.values())), out.resolve(), keys)
    _print_next_steps(out, keys)


def _open_fleet(folder: Path | None) -> Fleet | None:
    from edge_perception.mesh.keys import Fleet

    if folder:
        return Fleet(folder.expanduser())
    return Fleet(_DEFAULT_FLEET) if (_DEFAULT_FLEET / "fleet.key").exists() else None


def _trust(fleet: Fleet | None, key_file: Path | None) -> Trust:
    """Gives the key file's fleet, or else the folder's, with every revocation known here."""
    from edge_perception.mesh.keys import Identity, Revocations, revocations_file
    from edge_perception.tools.learning.updates import Trust

    if key_file:
        station = Identity.read(key_file.expanduser())
        public, revoked = station.fleet, station.revoked
    elif fleet:
        public, revoked = fleet.public, b""
    else:
        raise UserError("updates can't be verified without --fleet or this station's --key-file")
    revocations = Revocations(public, revocations_file(public))
    revocations.add(revoked)
    if fleet and fleet.public == public:
        revocations.add(fleet.revocations.packed())
    return Trust(public, revocations)


def _open_job(
    model: str, folders: list[str] | None, mission: str, check: list[str] | None
) -> LearningJob:
    from edge_perception.inference.catalog import find_bundle
    from edge_perception.recordings.sources import open_recording
    from edge_perception.tools.learning.job import LearningJob
    from edge_perception.tools.sample_clip import sample_clip

    missions = [open_stored(folder, mission) for folder in folders or [""]]
    try:
        footage = check or [str(sample_clip(say))]
    except UserError as error:
        raise UserError(f"{error}\nOr name your own footage of people with --check") from None
    general = [open_recording(name, warn) for name in footage]
    return LearningJob(find_bundle(model, say), missions, general)


def _print_next_steps(out: Path, fleet: Fleet | None) -> None:
    from edge_perception.tools.learning.job import GROUND, MODEL, SHEET

    say(f"check that {out / SHEET} shows nobody, and then roll the model out:")
    rollout = ["edge-perception", "rollout", str(out / MODEL), "--ground", str(out / GROUND)]
    if not fleet:
        print(printable(shlex.join(["edge-perception", "model", "sign", str(out / MODEL)])))
    elif fleet.folder != _DEFAULT_FLEET:
        rollout += ["--fleet", str(fleet.folder)]
    print(printable(shlex.join(rollout)))
