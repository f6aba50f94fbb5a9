import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_perception.cli import options
from edge_perception.cli.model_recall import recall
from edge_perception.cli.options import DEFAULTS
from edge_perception.errors import UserError
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.kinds import Choice
from edge_perception.system.files import written_atomically
from edge_perception.system.terminal import printable, say, warn, with_progress
from edge_perception.system.threads import usable_cpus

if TYPE_CHECKING:
    from edge_perception.inference.bundle import Bundle, Stage, Windows

app = typer.Typer(
    help="Import, inspect, quantise, build, check and sign models.", no_args_is_help=True
)
app.command()(recall)
_HELD_OUT_EVERY = 4
_MIN_AGREEMENT = {"fp32": 0.99, "fp16": 0.95, "bf16": 0.95, "int8": 0.85}


@app.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(help="A detector, exported to ONNX.")],
    out: Annotated[Path | None, typer.Option(help="A new folder; NAME_bundle by default.")] = None,
    family: Annotated[
        str | None, typer.Option(help="yolov5, yolov8, nms-free, yolox or rtdetr, if unclear.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(help="Class names: a text, YAML or JSON file, or coco.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(help="Fix the size of a model that takes any: 640, or 960x544.")
    ] = None,
    licence: Annotated[str | None, typer.Option("--licence", "--license")] = None,
) -> None:
    """Make a bundle of a YOLO, YOLOX, RT-DETR or D-FINE model."""
    from edge_perception.inference.backends import Engine
    from edge_perception.inference.bundle import read_bundle
    from edge_perception.inference.importing.families import FAMILIES
    from edge_perception.inference.importing.importer import ImportOptions, import_onnx
    from edge_perception.inference.selection import open_engine

    families = Choice(*FAMILIES)
    try:
        family = family and families.parse(family)
    except ValueError:
        raise UserError(f"--family must be {families.describe()}, not {family!r}") from None
    given = ImportOptions(family, labels, options.parse_size(size) if size else None, licence)
    out = out or Path(f"{file.stem}_bundle")
    options.check_new_folder(out)
    with written_atomically(out) as draft:
        bundle = import_onnx(file.expanduser(), draft, given, say)
        open_engine(bundle, Engine("onnxruntime", "fp32"), threads=1, cache=False)
    _print_bundle(read_bundle(out))


@app.command()
def inspect(model: options.ModelArgument = DEFAULTS.model) -> None:
    """Show a bundle, and check its files against their hashes."""
    from edge_perception.inference.catalog import find_bundle

    _print_bundle(find_bundle(model, say))


@app.command()
def quantize(
    model: options.ModelArgument,
    source: options.SourceArgument,
    out: Annotated[Path | None, typer.Option(help="A new folder; NAME_int8 by default.")] = None,
    frames: Annotated[int, typer.Option(min=2, max=1000, help="How many pictures to use.")] = 100,
    agreement: Annotated[
        float, typer.Option(min=0, max=1, help="The share of boxes that INT8 should keep.")
    ] = 0.97,
    topic: options.Topic = "",
    tiles: options.Tiles = False,
    tile_scale: options.TileScale = DEFAULTS.tile_scale,
) -> None:
    """Add INT8 to a model, calibrated on footage like that which it will see."""
    from edge_perception.inference.backends import CPU_BACKENDS
    from edge_perception.inference.bundle import read_bundle
    from edge_perception.inference.catalog import find_bundle
    from edge_perception.inference.graphs.qdq import VARIANTS
    from edge_perception.inference.quantization import Quantizer
    from edge_perception.inference.selection import available_engines
    from edge_perception.recordings.sources import open_frame_source
    from edge_perception.tools.evaluation.comparison import compare_engines, sample_frames

    settings = updated(DEFAULTS, {"tiles": tiles, "tile_scale": tile_scale})
    footage = open_frame_source(source, warn, topic)
    bundle = find_bundle(model, say)
    out = out or Path(f"{Path(bundle.name).name}_int8")
    options.check_new_folder(out)
    samples = sample_frames(footage, frames, bundle.input, settings)
    held_out = samples[1::_HELD_OUT_EVERY] or samples
    quantizer = Quantizer(bundle, [f for f in samples if f not in held_out] or samples, say)
    layers = {variant: quantizer.choose_layers(variant, agreement) for variant in VARIANTS}
    with written_atomically(out) as draft:
        draft.mkdir()
        quantizer.write(draft, layers)
    print(
        f"wrote {out}; of {quantizer.convolutions} convolutions, {len(layers['uint8'])} are INT8 "
        f"on a CPU and {len(layers['int8'])} on TensorRT"
    )

    bundle = read_bundle(out)
    engines = available_engines(bundle, CPU_BACKENDS)
    results = compare_engines(bundle, engines, held_out, cache=False)
    shares = [r.share for engine, r in results.items() if r and engine.precision == "int8"]
    if min(shares, default=0) < agreement:
        warn(
            f"INT8 agrees on less than {agreement:.0%} of the boxes; compare the precisions with "
            "`model evaluate` before you use it"
        )


@app.command()
def evaluate(
    model: options.ModelArgument,
    source: options.SourceArgument,
    labels: Annotated[
        Path, typer.Option(help="COCO's JSON, YOLO's folder, MOT's gt.txt, or what `detect` wrote.")
    ],
    names: Annotated[str | None, typer.Option(help="The class names of YOLO labels.")] = None,
    same: options.ClassAliases = None,
    classes: options.Classes = "all",
    threshold: Annotated[str, typer.Option(help="The lowest score that is ranked.")] = "0.01",
    max_boxes: Annotated[int, typer.Option(min=1, help="For each class in a picture.")] = 100,
    topic: options.Topic = "",
    backend: options.Backend = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    tiles: options.Tiles = False,
    tile_scale: options.TileScale = DEFAULTS.tile_scale,
    tile_overlap: options.TileOverlap = DEFAULTS.tile_overlap,
    second_opinion: options.SecondOpinion = False,
) -> None:
    """Give a model's COCO average precision on labelled pictures, with no tracking."""
    from edge_perception import Detector
    from edge_perception import evaluate as score
    from edge_perception.recordings.sources import open_recording

    aliases = options.parse_aliases(same)
    scoring: dict[str, Any] = {"classes": classes, "names": names, "aliases": aliases}
    recording = open_recording(source, warn, topic)
    recording.progress = with_progress
    settings: dict[str, Any] = {"threshold": threshold, "backend": backend, "precision": precision}
    settings |= {"tiles": tiles, "tile_scale": tile_scale, "tile_overlap": tile_overlap}
    result = score(
        Detector(model, second_opinion=second_opinion, **settings),
        recording,
        labels,
        max_boxes=max_boxes,
        **scoring,
    )
    print(printable(str(result)))


@app.command()
def build(
    model: options.ModelArgument = DEFAULTS.model,
    backend: options.Backend = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    batch: Annotated[
        int, typer.Option(min=1, max=64, help="TensorRT's largest batch; tile_batch for tiles.")
    ] = 1,
    threads: Annotated[str, typer.Option(help="As the inference_threads parameter.")] = "auto",
) -> None:
    """Do every download and build now, so that a launch in the field starts at once, offline."""
    from edge_perception.inference import selection
    from edge_perception.inference.backends import GPU_BACKEND, load_backend
    from edge_perception.inference.catalog import find_bundle
    from edge_perception.perception.loading import thread_count

    given = {"backend": backend, "precision": precision, "inference_threads": threads}
    settings = updated(DEFAULTS, given)
    backend, precision = settings.backend, settings.precision
    if backend != "auto":
        load_backend(backend)
    bundle, count = find_bundle(model, say), thread_count(settings.inference_threads, usable_cpus())
    if selection.gpu_engine(bundle, backend, precision, lambda _: None):
        backend = GPU_BACKEND  # so that a build which fails is an error
        selection.open_cpu_fallback(bundle, precision, count, say).close()
    runner = selection.open_runner(bundle, backend, precision, count, say, batch)
    ms = selection.time_run_ms(runner)
    print(f"{bundle.name} is ready, and takes {ms:.1f} ms on {runner.engine}")


@app.command()
def verify(
    model: options.ModelArgument = DEFAULTS.model,
    source: Annotated[
        str | None,
        typer.Argument(help="Footage in which it finds things; the sample clip by default."),
    ] = None,
    frames: Annotated[int, typer.Option(min=1, max=1000, help="How many pictures to use.")] = 20,
    topic: options.Topic = "",
) -> None:
    """Compare every backend on this machine with ONNX Runtime, on boxes and on speed."""
    from edge_perception.inference.backends import BACKENDS, load_backend
    from edge_perception.inference.catalog import find_bundle
    from edge_perception.inference.selection import available_engines
    from edge_perception.recordings.sources import open_frame_source
    from edge_perception.tools.evaluation.comparison import compare_engines, sample_frames
    from edge_perception.tools.sample_clip import sample_clip

    footage = open_frame_source(source or str(sample_clip(say)), warn, topic)
    bundle = find_bundle(model, say)
    for name in BACKENDS:
        try:
            load_backend(name)
        except UserError as error:
            print(f"not checked: {error}")
    samples = sample_frames(footage, frames, bundle.input, DEFAULTS)
    results = compare_engines(bundle, available_engines(bundle, BACKENDS), samples)
    failed = [str(e) for e, r in results.items() if not r or r.share < _MIN_AGREEMENT[e.precision]]
    if failed:
        raise UserError(f"{bundle.name} fails or gives wrong results on {', '.join(failed)}")
    if not any(result and result.boxes for result in results.values()):
        raise UserError(f"{bundle.name} finds nothing in {footage.name}; give other footage")
    print("all of those agree")


@app.command()
def sign(
    model: options.ModelArgument,
    fleet: options.FleetFolder = Path("fleet"),
    out: Annotated[Path | None, typer.Option(help="Sign a copy in this new folder.")] = None,
) -> None:
    """Sign a bundle with the fleet's key, so that its drones will load it."""
    from edge_perception.inference.bundle import read_bundle
    from edge_perception.inference.catalog import bundle_folder, find_bundle, is_known
    from edge_perception.mesh.keys import Fleet
    from edge_perception.rollout import signing

    keys = Fleet(fleet)
    if out:
        options.check_new_folder(out)
    elif is_known(model) or bundle_folder(model).is_file():
        raise UserError(f"{model} is not a bundle's folder; name a folder for a copy with --out")
    bundle = find_bundle(model, say)
    if out:
        with written_atomically(out) as draft:
            shutil.copytree(bundle.folder, draft)
            signing.sign(read_bundle(draft), keys)
    else:
        signing.sign(bundle, keys)
    print(printable(f"signed {out or bundle.folder}: {bundle.name} {bundle.hash[:8]}"))


def _file_rows(bundle: "Bundle", part: "Stage | Windows") -> list[tuple[str, str]]:
    paths = {variant: bundle.verified_file(part, variant) for variant in part.files}
    return [
        (f"  {v}", f"{path.name}, {path.stat().st_size / 1e6:.1f} MB") for v, path in paths.items()
    ]


def _print_bundle(bundle: "Bundle") -> None:
    spec, labels = bundle.input, [label for label in bundle.labels if label]
    input_text = f"{spec.width}x{spec.height}, {spec.resize}"
    input_text += f", any multiple of {spec.multiple}" if spec.multiple > 1 else ""
    input_text += ", in batches" if spec.batched else ""
    rows = [
        ("name", bundle.name),
        *((key, bundle.manifest[key]) for key in ("family", "source") if key in bundle.manifest),
        ("folder", bundle.folder.resolve()),
        ("licence", bundle.licence),
        ("hash", bundle.hash),
        ("input", input_text),
        ("labels", f"{len(labels)}: {', '.join(labels)}"),
    ]
    for stage in bundle.stages:
        exit_spec = stage.exit
        text = f"{stage.name}: decoder {exit_spec.decoder}, threshold {exit_spec.threshold:g}"
        text += f", NMS at IoU {exit_spec.nms_iou:g}" if exit_spec.nms_iou is not None else ""
        if stage is not bundle.stages[-1]:
            text += ", doubt {:g} to {:g}".format(*exit_spec.doubt)
        rows += [("stage", text), *_file_rows(bundle, stage)]
    if windows := bundle.windows:
        text = f"up to {windows.limit}, around boxes of up to {windows.max_box} pixels"
        rows += [("windows", text), *_file_rows(bundle, windows)]
    if measured := bundle.recall:
        pairs = zip(measured.overall, measured.sizes, strict=True)
        rows.append(("recall", ", ".join(f"{share:.0%} at {size:g} px" for share, size in pairs)))
    for name, value in rows:
        print(printable(f"{name:<9}{value}"))
