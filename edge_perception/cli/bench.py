import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from edge_perception.cli.options import DEFAULTS, Model, Topic, check_outputs, parse_size
from edge_perception.cli.ros import require_ros
from edge_perception.errors import UserError
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.kinds import Choice
from edge_perception.parameters.onboard import CameraSettings
from edge_perception.parameters.owners import OWNERS
from edge_perception.system.files import may_replace
from edge_perception.system.terminal import say, warn
from edge_perception.tools.bench.studies import REPLACED, STUDIES

STUDIES_HELP = "\n\n".join(f"{name}: {study.summary}" for name, study in STUDIES.items())
_ENCODINGS = Choice("bgr8", "yuyv", "nv12")
_REQUIRED = "matplotlib", "motmetrics", "pycocotools"


def bench(
    studies: Annotated[
        list[str] | None,
        typer.Argument(help="Those below. By default latency and rate."),
    ] = None,
    source: Annotated[str, typer.Option(help="A video, folder or bag; else the sample clip.")] = "",
    labels: Annotated[Path | None, typer.Option(help="As for `model evaluate`.")] = None,
    topic: Topic = "",
    model: Model = DEFAULTS.model,
    parameter: Annotated[
        list[str] | None, typer.Option("-p", "--parameter", help="For the nodes: NAME:=VALUE")
    ] = None,
    frames: Annotated[
        int | None, typer.Option(min=2, max=10**6, help="A short clip plays back and forth.")
    ] = None,
    size: Annotated[str, typer.Option(help="Such as 1920x1080. By default 640 wide.")] = "",
    encoding: Annotated[str, typer.Option(help=_ENCODINGS.describe())] = "bgr8",
    fps: Annotated[int, typer.Option(min=1, max=1000)] = 30,
    reliable: Annotated[bool, typer.Option("--reliable/--best-effort", help="The camera.")] = True,
    shrink: Annotated[int, typer.Option(min=5, max=100, help="To this percent, on black.")] = 100,
    turn: Annotated[int, typer.Option(help="Rotate clockwise by 90, 180 or 270 degrees.")] = 0,
    crowd: Annotated[int, typer.Option(min=0, max=1000, help="Copies of people per frame.")] = 0,
    seconds: Annotated[
        int | None, typer.Option(min=1, help="Of a soak, rate, load or leg.")
    ] = None,
    also: Annotated[
        list[str] | None, typer.Option(help="Another model to compare, in latency.")
    ] = None,
    clutter: Annotated[str, typer.Option(help="Photos without people: tiles, flyover.")] = "",
    clients: Annotated[int, typer.Option(min=1, max=100, help="For the station study.")] = 20,
    unicast: Annotated[bool, typer.Option("--unicast", help="Peers use mesh_peers.")] = False,
    html: Annotated[Path, typer.Option(help="The report to write.")] = Path("bench.html"),
    json: Annotated[Path, typer.Option(help="The report's numbers.")] = Path("bench.json"),
) -> None:
    """Measure latency and accuracy on this machine, with your footage. Nothing leaves it."""
    chosen = _checked_studies(studies or ["latency", "rate"], bool(labels))
    if missing := [name for name in _REQUIRED if not find_spec(name)]:
        raise UserError(f"bench needs {', '.join(missing)}: pip install {' '.join(missing)}")
    from edge_perception.recordings.sources import open_recording
    from edge_perception.tools.bench.harness import run_studies
    from edge_perception.tools.bench.setup import Setup
    from edge_perception.tools.sample_clip import CREDIT, sample_clip

    if encoding.lower() not in _ENCODINGS.options:
        raise UserError(f"--encoding must be {_ENCODINGS.describe()}, not {encoding!r}")
    rotation = updated(CameraSettings(), {"camera_rotation_deg": turn}).camera_rotation_deg
    footage = open_recording(source or str(sample_clip(say)), warn, topic)
    check_outputs((html, json), source, [*footage.files, *filter(None, [labels])])
    for path, start in (html, b"<"), (json, b'{\n "version"'):
        if not may_replace(path, start):
            raise UserError(f"{path} exists, and isn't a report; name a new file")
    setup = Setup(
        footage,
        labels,
        parameters={"model": model} | _parse_parameters(parameter or []),
        frames=frames,
        size=parse_size(size) if size else None,
        encoding=encoding.lower(),
        fps=fps,
        reliable=reliable,
        shrink=shrink / 100,
        rotation_deg=rotation,
        crowd=crowd,
        seconds=seconds,
        clients=clients,
        unicast=unicast,
        extra_models=tuple(also or ()),
        clutter=open_recording(clutter, warn) if clutter else None,
    )
    if not labels and any(STUDIES[name].uses_footage for name in chosen):
        say("for accuracy, give --labels: `detect --model detr-resnet-50` can make them")
    run_studies(chosen, setup, footage.name if source else CREDIT, html, json)
    say(f"wrote {html} and {json}")


def _checked_studies(names: list[str], has_labels: bool) -> list[str]:
    for name in sorted(REPLACED.keys() & names):
        say(f"the {name} study is retired: running {REPLACED[name]} in its place")
    names = [REPLACED.get(name, name) for name in names]
    for name in names:
        if (study := STUDIES.get(name)) is None:
            known = ", ".join(STUDIES)
            raise UserError(f"{name!r} is not one of {known}. Footage goes as --source")
        if study.needs_labels and not has_labels:
            raise UserError(f"the {name} study needs --labels")
        if study.needs_root and (os.geteuid() or len(names) > 1):
            raise UserError(f"the {name} study makes network namespaces: run it as root, by itself")
        if study.needs_ros:
            require_ros()
    return list(dict.fromkeys(names))


def _parse_parameters(rules: list[str]) -> dict[str, str]:
    parameters = {}
    for rule in rules:
        if not (match := re.fullmatch(r"\s*(\w+)\s*:?=(.*)", rule)) or match[1] not in OWNERS:
            raise UserError(f"-p must be NAME:=VALUE, with a name from docs/nodes.md, not {rule!r}")
        parameters[match[1]] = match[2].strip()
    return parameters
