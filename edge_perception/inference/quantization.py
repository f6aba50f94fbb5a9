"""Writes a bundle's INT8 variants, calibrated on the user's own pictures."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from edge_perception.errors import UserError
from edge_perception.imaging.frame import Frame
from edge_perception.inference.agreement import Agreement, detect_for_comparison, measure_agreement
from edge_perception.inference.backends import CPU_BACKENDS
from edge_perception.inference.backends.onnxruntime import plain_session
from edge_perception.inference.bundle import Bundle, write_bundle
from edge_perception.inference.graphs import qdq
from edge_perception.inference.graphs.editing import operators, opset
from edge_perception.inference.graphs.storage import with_whole_kernels
from edge_perception.inference.preprocessing import model_input
from edge_perception.inference.selection import available_engines, open_engine
from edge_perception.system.threads import usable_cpus

Layer = tuple[int, str]  # its stage, and its name there
_GROUPS = 16
_RANKING_FRAMES = 8


def measure_ranges(
    models: Sequence[onnx.ModelProto], name: str, batches: Iterable[np.ndarray]
) -> list[qdq.Ranges]:
    """Measures, for each stage, the extremes that its activations reach in a typical picture."""
    probes = [qdq.probe_ranges(model) for model in models]
    sessions = [plain_session(model) for model, _ in probes]
    seen: list[dict[str, list[list[float]]]] = [defaultdict(list) for _ in models]
    for batch in batches:
        tensors = {name: batch}
        for session, (_, ports), extremes in zip(sessions, probes, seen, strict=True):
            tensors.update(session.run(tensors))
            for activation, pair in ports.items():
                extremes[activation].append([float(tensors[port]) for port in pair])
    return [{n: np.median(pairs, axis=0).tolist() for n, pairs in stage.items()} for stage in seen]


class Quantizer:
    def __init__(self, bundle: Bundle, frames: Sequence[Frame], say: Callable[[str], None]) -> None:
        self._bundle = bundle
        self._frames = frames
        self._say = say
        paths = [bundle.verified_file(stage, "fp32") for stage in bundle.stages]
        self._models = [with_whole_kernels(onnx.load(path)) for path in paths]
        if any("QuantizeLinear" in operators(model) for model in self._models):
            raise UserError(f"{bundle.name} was exported in INT8; start from its float export")
        if min(map(opset, self._models)) < qdq.MIN_OPSET:
            fix = f"export {bundle.name} again"
            raise UserError(f"INT8 needs opset {qdq.MIN_OPSET} or newer; {fix}")
        self.layers = [(n, name) for n, m in enumerate(self._models) for name in qdq.layers_of(m)]
        self.convolutions = sum(n.op_type == "Conv" for m in self._models for n in m.graph.node)
        if not self.layers:
            raise UserError(f"{bundle.name} has no convolution that could be quantised")
        say(f"calibrating {len(self.layers)} layers on {len(frames)} pictures")
        batches = (model_input(bundle.input, frame) for frame in frames)
        self._ranges = measure_ranges(self._models, bundle.input.name, batches)
        self._threads = len(usable_cpus())
        engine = available_engines(bundle, CPU_BACKENDS, "fp32")[0]
        self._expected = detect_for_comparison(open_engine(bundle, engine, self._threads), frames)
        if not any(len(found.filtered(bundle.threshold)) for found in self._expected):
            raise UserError(
                f"{bundle.name} finds nothing in these pictures, so INT8 can't be judged; "
                "use footage that shows what it is meant to find"
            )

    def choose_layers(self, variant: str, wanted: float) -> list[Layer]:
        """Picks the layers to quantise, so that the `wanted` share of the boxes still agrees.

        The most sensitive layers stay in float, up to half of them.
        """
        best, result = self.layers, self._try(variant, self.layers)
        self._say(f"{variant}: {result}")
        if result.share >= wanted:
            return best
        size = -(-len(self.layers) // _GROUPS)
        groups = [self.layers[start : start + size] for start in range(0, len(self.layers), size)]
        self._say(f"{variant}: trying {len(groups)} groups of layers for the sensitive ones")
        groups.sort(key=lambda group: -self._try(variant, group, _RANKING_FRAMES).disagreement)
        for count in range(1, len(groups) // 2 + 1):
            layers = [layer for group in groups[count:] for layer in group]
            attempt = self._try(variant, layers)
            self._say(f"{variant}, with {len(self.layers) - len(layers)} more in float: {attempt}")
            if attempt.share > result.share:
                best, result = layers, attempt
            if result.share >= wanted:
                break
        return best

    def write(self, folder: Path, layers: Mapping[str, Collection[Layer]]) -> Bundle:
        """Writes the original bundle, with a variant added for each entry of `layers`."""
        stages = []
        for depth, entry in enumerate(self._bundle.manifest["stages"]):
            files = {"fp32": f"stage{depth}.fp32.onnx"}
            shutil.copyfile(self._bundle.folder / entry["files"]["fp32"], folder / files["fp32"])
            for variant, chosen in layers.items():
                names = {name for stage, name in chosen if stage == depth}
                files[variant] = f"stage{depth}.{variant}.onnx"
                model = qdq.quantise(self._models[depth], self._ranges[depth], names, variant)
                onnx.save(model, folder / files[variant])
            stages.append({**entry, "files": files})
        self._bundle.copy_windows_to(folder)  # as `distill` quantised them
        return write_bundle(folder, {**self._bundle.manifest, "stages": stages})

    def _try(self, variant: str, layers: Collection[Layer], count: int | None = None) -> Agreement:
        """Quantises `layers`, and compares on the `count` pictures that have the most boxes."""
        rows = np.argsort([-len(found) for found in self._expected], kind="stable")[:count]
        with TemporaryDirectory() as folder:
            trial = self.write(Path(folder), {variant: layers})
            engine = available_engines(trial, CPU_BACKENDS, "int8")[0]
            runner = open_engine(trial, engine, self._threads, cache=False)
            found = detect_for_comparison(runner, [self._frames[row] for row in rows])
        return measure_agreement([self._expected[row] for row in rows], found, trial.threshold)
