"""ONNX Runtime on the CPU."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime as ort

from edge_perception.inference.backends.chain import Session
from edge_perception.inference.compiled_cache import CompiledCache
from edge_perception.system.threads import usable_cpus

VERSION = ort.__version__
_ERRORS_ONLY = 3


def precisions() -> Sequence[str]:
    return ("int8", "fp32")


class _Session:
    def __init__(self, model: Path | bytes, options: ort.SessionOptions) -> None:
        def load(unsigned_weights: bool) -> ort.InferenceSession:
            # This acts only on 8-bit weights, and only on a CPU where their sums would overflow.
            entry = "1" if unsigned_weights else "0"
            options.add_session_config_entry("session.x64quantprecision", entry)
            return ort.InferenceSession(model, options, ["CPUExecutionProvider"])

        try:
            self._session = load(unsigned_weights=True)
        except Exception:  # ONNX Runtime's errors share no narrower base class
            # Operators on signed activations take no unsigned weights, and don't overflow.
            self._session = load(unsigned_weights=False)
        self.inputs: Sequence[str] = [port.name for port in self._session.get_inputs()]
        self._outputs = [port.name for port in self._session.get_outputs()]

    def run(self, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        inputs = {name: tensors[name] for name in self.inputs}
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


def plain_session(model: bytes) -> Session:
    """Opens an uncached session for any batch size, to examine a graph outside the frame path."""
    return _Session(model, _options(len(usable_cpus()), any_batch=True))


def open_session(precision: str, threads: int, path: Path, cache_key: str | None) -> Session:
    """Opens one stage. `precision` is ignored, since here the file alone decides it."""
    if cache_key is not None:
        compiled = CompiledCache(cache_key, "onnxruntime", VERSION)
        with suppress(Exception):
            options = _options(threads)
            if optimised := compiled.find():
                options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
                return _Session(optimised, options)
            with compiled.store() as draft:
                options.optimized_model_filepath = str(draft)
                return _Session(path, options)
    return _Session(path, _options(threads))


def _options(threads: int, any_batch: bool = False) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY
    if not any_batch:
        options.add_free_dimension_override_by_name("batch", 1)
    # Idle threads would otherwise go on spinning between runs, on cores that frames need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options
