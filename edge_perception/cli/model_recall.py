import shutil
from pathlib import Path
from typing import Annotated

import typer

from edge_perception.cli import options
from edge_perception.cli.options import DEFAULTS
from edge_perception.system.files import written_atomically
from edge_perception.system.terminal import format_table, printable, say, warn


def recall(
    model: options.ModelArgument,
    ground: Annotated[
        list[str],
        typer.Argument(metavar="GROUND...", help="Footage from the air with nobody in it."),
    ],
    out: Annotated[
        Path | None, typer.Option(help="A new folder, for a copy that carries the result.")
    ] = None,
    scenes: Annotated[int, typer.Option(min=1, max=1000, help="Pictures for each size.")] = 100,
    backend: options.Backend = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
) -> None:
    """Measure recall by size and pose, on people rendered into your ground, and false boxes."""
    from edge_perception import Detector
    from edge_perception.inference.bundle import write_bundle
    from edge_perception.inference.catalog import find_bundle
    from edge_perception.recordings.sources import open_recording
    from edge_perception.rollout.signing import SIGNATURE
    from edge_perception.tools.evaluation.recall import measure_recall

    sources = [open_recording(name, warn) for name in ground]
    if out:
        options.check_new_folder(out)
    bundle = find_bundle(model, say)
    detector = Detector(model, classes="person", backend=backend, precision=precision)
    size = bundle.input.width, bundle.input.height
    measured, people, false_boxes = measure_recall(detector.detect, sources, size, scenes)
    rows = [["pixels along a body", *map(str, measured.sizes), "people"]]
    counts = people | {"all": sum(people.values())}
    for pose, shares in {**measured.by_pose, "all": measured.overall}.items():
        rows.append([pose, *(f"{share:.0%}" for share in shares), str(counts[pose])])
    print("\n".join(format_table(rows, numbers=True)))
    for name, (boxes, frames) in false_boxes.items():
        print(printable(f"{name}: {boxes} false boxes in {frames} frames of {size[0]}x{size[1]}"))
    say("the people are rendered; real ones may be harder or easier to find")
    if out:
        with written_atomically(out) as draft:
            # A signature is for the old manifest.
            shutil.copytree(bundle.folder, draft, ignore=shutil.ignore_patterns(SIGNATURE))
            write_bundle(draft, {**bundle.manifest, "recall": measured})
        say(f"wrote {out}")
