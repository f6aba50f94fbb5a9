"""The runtimes that execute a bundle's ONNX files, behind one small interface.

Each backend is a module with `VERSION` and `precisions()`, which gives its precisions on this
machine, best guess first, or raises UserError if it can't run. A CPU backend also has
`open_session`, and the GPU's has `open_network`.
"""

import importlib
import os
import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np

from edge_perception.errors import UserError
from edge_perception.inference.backends.chain import SessionChain
from edge_perception.inference.bundle import Bundle

GPU_BACKEND = "tensorrt"
CPU_BACKENDS = ("openvino", "onnxruntime")  # in order of preference
BACKENDS = (GPU_BACKEND, *CPU_BACKENDS)
_INSTALL_TENSORRT = "install NVIDIA's TensorRT; on a Jetson, JetPack has it (see docs/jetson.md)"

# Both runtimes report to their vendors unless told otherwise before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


class Engine(NamedTuple):
    """A backend at one precision, such as `openvino int8`."""

    backend: str
    precision: str

    def variant(self, bundle: Bundle) -> str | None:
        """The variant of the bundle's files that it runs, or None if there is no suitable one."""
        if self.precision != "int8":
            suitable = ["fp32"]
        else:
            suitable = ["int8"] if self.backend == GPU_BACKEND else ["uint8", "int8"]
        return next((variant for variant in suitable if variant in bundle.variants), None)

    def __str__(self) -> str:
        return f"{self.backend} {self.precision}"


class Network(Protocol):
    """All of a bundle's stages, ready to run."""

    batch: int
    windows: np.ndarray  # the input of the window network, if there is one; it has a fixed length

    def input(self, shape: tuple[int, ...]) -> np.ndarray:
        """A buffer to write the next input pictures into."""

    def run(self, pictures: np.ndarray, background: bool) -> Iterator[list[np.ndarray]]:
        """Yields each exit's tensors, which stay valid until the next run. Releases the GIL."""

    def run_windows(self, background: bool) -> np.ndarray:
        """Runs the window network on `windows`. The result stays valid until the next call."""

    def close(self) -> None: ...


def load_backend(name: str) -> ModuleType:
    """Imports a backend. Raises UserError, which says what is missing, if it can't run here."""
    try:
        backend = importlib.import_module(f"{__name__}.{name}")
    except (ImportError, OSError) as error:
        fix = _INSTALL_TENSORRT if name == GPU_BACKEND else f"pip install {name}"
        raise UserError(f"{name} can't be imported ({error}): {fix}") from error
    backend.precisions()
    return backend


def open_network(bundle: Bundle, engine: Engine, threads: int, cache: bool, batch: int) -> Network:
    backend = load_backend(engine.backend)
    if engine.backend == GPU_BACKEND:
        return backend.open_network(bundle, engine, batch)
    open_session = partial(backend.open_session, engine.precision, threads)
    return SessionChain(bundle, engine.variant(bundle), cache, open_session)
