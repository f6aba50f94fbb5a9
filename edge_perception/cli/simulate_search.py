from __future__ import annotations

import json
import math
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_perception.cli.options import DEFAULTS, Model
from edge_perception.errors import UserError
from edge_perception.system.files import write_atomically
from edge_perception.system.terminal import say, warn

if TYPE_CHECKING:
    from edge_perception.tools.missions.scene import Ground

GroundOption = Annotated[
    str, typer.Option(help="Pictures of empty ground, from above: an image, a folder or a video.")
]
GroundScale = Annotated[
    float, typer.Option(min=0.2, max=100, help="The ground under one pixel of --ground, in cm.")
]
_ASPECT = 4 / 3


def open_ground(name: str, centimetres: float) -> Ground:
    """The user's ground, or else the sample."""
    from edge_perception.recordings.sources import open_recording
    from edge_perception.tools import sample_ground
    from edge_perception.tools.missions.scene import Ground

    if math.isnan(centimetres):
        raise UserError("--ground-cm must be a number")
    if name:
        return Ground(open_recording(name, warn), centimetres / 100)
    source = open_recording(str(sample_ground.sample_ground(say)), warn)
    say(f"ground: {sample_ground.CREDIT}")
    return Ground(source, sample_ground.METRES_PER_PIXEL)


def simulate_search(
    drones: Annotated[int, typer.Option(min=1, max=250)] = 3,
    hectares: Annotated[float, typer.Option(min=0.1, max=9999, help="A rectangle's size.")] = 3.0,
    area: Annotated[Path | None, typer.Option(help="A GeoJSON or KML file, instead.")] = None,
    people: Annotated[int, typer.Option(min=0, max=2000)] = 20,
    model: Model = DEFAULTS.model,
    ground: GroundOption = "",
    ground_cm: GroundScale = 5.0,
    drawn: Annotated[
        bool, typer.Option("--drawn", help="Draw detections from the model's measured rates.")
    ] = False,
    set_: Annotated[
        list[str] | None, typer.Option("--set", help="A parameter, such as speed_m_s=5.")
    ] = None,
    against: Annotated[
        list[str] | None, typer.Option(help="Compare with this change, such as model=best.onnx.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="How many searches to run.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The first of them.")] = 0,
    json_: Annotated[Path | None, typer.Option("--json", help="For each seed's figures.")] = None,
) -> None:
    """Simulate a search for rendered people, with the real detector, map and planner."""
    from edge_perception.mapping.planning.area_files import read_area
    from edge_perception.tools.missions.comparison import prepare_searches, table
    from edge_perception.tools.missions.scenario import Settings, rectangle

    if math.isnan(hectares):
        raise UserError("--hectares must be a number")
    if drawn and ground:
        raise UserError("--drawn runs no model, so it has no use for --ground")
    if seeds > 1 and not find_spec("scipy"):
        raise UserError("intervals over several seeds need SciPy: pip install scipy")
    arms = {"as given": Settings().changed([f"drones={drones}", f"model={model}", *(set_ or ())])}
    if against:
        arms[" ".join(against)] = arms["as given"].changed(against)
    north_m = math.sqrt(hectares * 1e4 / _ASPECT)
    searched = read_area(area) if area else rectangle(north_m * _ASPECT, north_m)
    pictures = None if drawn else open_ground(ground, ground_cm)
    runs = {name: prepare_searches(arm, searched, people, pictures) for name, arm in arms.items()}
    outcomes = {name: list(map(run, range(seed, seed + seeds))) for name, run in runs.items()}

    how = "drawn from the measured rates" if drawn else "by the model, on real ground"
    print(f"SIMULATED: {people} synthetic people in {searched.shape.area / 1e4:.1f} ha")
    print(f"detections {how}; " + (f"{seeds} seeds, ± 95%" if seeds > 1 else "one seed"))
    print("\n".join(table(outcomes)))
    if json_:
        rows = {
            name: [{k: None if math.isnan(v) else v for k, v in o._asdict().items()} for o in each]
            for name, each in outcomes.items()
        }
        write_atomically(json_, json.dumps({"version": 1, "outcomes": rows}, indent=1).encode())
