import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli.targets import run_map_client
from edge_perception.errors import UserError
from edge_perception.system.terminal import say, warn

if TYPE_CHECKING:
    from edge_perception.mesh.keys import Fleet

app = typer.Typer(
    help="Keys, with which a fleet encrypts its mesh and admits no others.", no_args_is_help=True
)
Folder = Annotated[Path, typer.Argument(help="The fleet's folder, which stays with the operator.")]
Names = Annotated[list[str], typer.Argument(help="The drone_id of each drone or station.")]


def with_key_file(arguments: Sequence[str], file: Path) -> list[str]:
    key_file = json.dumps(str(file), ensure_ascii=False)
    return [*arguments, "--ros-args", "-p", f"key_file:={key_file}"]


def _open_fleet(folder: Path) -> "Fleet":
    from edge_perception.mesh.keys import UNENCRYPTED, Fleet

    if not (fleet := Fleet(folder)).encrypts:
        warn(UNENCRYPTED)
    return fleet


@app.command()
def init(folder: Folder, names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Make a fleet key, and an identity for the operator and for each name."""
    from edge_perception.mesh.keys import OPERATOR, Fleet

    print(*Fleet.create(folder).add([OPERATOR]))
    say(f"keep {folder} secret, and copy to each member only its own file")
    add(folder, names or [])


@app.command()
def add(folder: Folder, names: Names) -> None:
    """Make an identity for each name: the file that its key_file parameter names."""
    for file in _open_fleet(folder).add(names):
        print(file)


@app.command()
def upgrade(folder: Folder) -> None:
    """Make a fleet encrypt. Its members' files are rewritten, with every revocation so far."""
    from edge_perception.mesh.keys import Fleet

    for file in Fleet(folder).upgrade():
        print(file)
    say("copy each member its new file, and restart it; old and new files can't talk to each other")


@app.command()
def revoke(
    context: typer.Context,
    folder: Folder,
    names: Names,
    announce: Annotated[bool, typer.Option(help="Tell the swarm now, which needs ROS.")] = True,
) -> None:
    """Revoke members' keys for good. Members relay that, and change their own keys."""
    from edge_perception.mesh.keys import OPERATOR, Revocations, revocations_file

    fleet = _open_fleet(folder)
    if unknown := [name for name in names if not fleet.file_of(name).exists()]:
        raise UserError(f"{unknown[0]} is not a member of {folder}")
    for name in names:
        fleet.revoke(name)
    if OPERATOR in names:
        fleet.add([OPERATOR])
    # Where every member that runs on this machine looks for them.
    local = Revocations(fleet.public, revocations_file(fleet.public))
    local.add(fleet.revocations.packed())
    local.save()
    done = f"revoked {', '.join(names)}"
    if announce:
        run_map_client(with_key_file(context.obj, fleet.file_of(OPERATOR)), lambda _: done)
    print(f"{done}; the next member that starts on this machine tells the swarm")
