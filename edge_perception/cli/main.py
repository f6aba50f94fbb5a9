"""Assembles the commands, and turns errors into messages."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from edge_perception import __version__
from edge_perception.api import log
from edge_perception.cli import keys, model, targets
from edge_perception.cli.area import area
from edge_perception.cli.bench import STUDIES_HELP, bench
from edge_perception.cli.console import console
from edge_perception.cli.demo import demo
from edge_perception.cli.detect import detect
from edge_perception.cli.distill import distill
from edge_perception.cli.doctor import doctor
from edge_perception.cli.learn import federate, learn
from edge_perception.cli.nodes import ground_station, mesh, onboard, play
from edge_perception.cli.rollout import rollout
from edge_perception.cli.search import search
from edge_perception.cli.simulate import simulate
from edge_perception.cli.simulate_search import simulate_search
from edge_perception.errors import UserError
from edge_perception.system.terminal import report_error, say, warn

app = typer.Typer(
    help="Onboard object detection that answers every camera frame before its deadline.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(area)
app.command(epilog=STUDIES_HELP)(bench)
for command in (
    console,
    demo,
    detect,
    distill,
    doctor,
    federate,
    ground_station,
    learn,
    mesh,
    onboard,
    play,
    rollout,
    search,
    simulate,
    simulate_search,
):
    app.command()(command)
app.add_typer(keys.app, name="keys")
app.add_typer(model.app, name="model")
app.add_typer(targets.app, name="targets")


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else say)(record.getMessage())


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Everything from --ros-args on is for rcl, whose grammar isn't Typer's.
    split = words.index("--ros-args") if "--ros-args" in words else len(words)
    # OpenCV and FFmpeg would print their own versions of errors that we explain.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may lie outside the locale's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    log.setLevel(logging.INFO)  # the public API reports through this logger
    log.addHandler(handler := _TerminalHandler())
    try:
        app(words[:split], prog_name="edge-perception", obj=words[split:])
    except (UserError, OSError) as error:
        report_error(error)
        sys.exit(1)
    finally:
        log.removeHandler(handler)
