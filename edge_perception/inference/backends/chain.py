"""Runs a bundle on the CPU, with one session for each stage."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from edge_perception.imaging.buffers import scratch
from edge_perception.inference.bundle import Bundle

_CACHE_VERSION = 3  # increase it when a backend compiles differently, to remake cached models


class Session(Protocol):
    """One ONNX file, loaded into a runtime."""

    inputs: Sequence[str]

    def run(self, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Runs on the tensors that it has inputs for. Outputs stay valid until the next call."""


class SessionChain:
    batch = 1  # one picture already keeps a CPU busy

    def __init__(
        self, bundle: Bundle, variant: str | None, cache: bool, open_session: Callable[..., Session]
    ) -> None:
        self._bundle = bundle
        paths = [bundle.verified_file(part, variant) for part in bundle.parts]
        self._sessions = [
            open_session(path, f"{bundle.sha256[path.name]} {_CACHE_VERSION}" if cache else None)
            for path in paths
        ]
        size = bundle.windows.size if bundle.windows else 0
        self.windows = np.zeros((1, size, size, 3), np.uint8)  # larger batches are no faster

    def input(self, shape: tuple[int, ...]) -> np.ndarray:
        return scratch("model input", shape)

    def run(self, pictures: np.ndarray, background: bool) -> Iterator[list[np.ndarray]]:
        tensors = {self._bundle.input.name: pictures}
        for stage, session in zip(self._bundle.stages, self._sessions, strict=False):
            tensors.update(session.run(tensors))
            yield [tensors[name] for name in stage.exit.outputs]

    def run_windows(self, background: bool) -> np.ndarray:
        spec = self._bundle.windows
        assert spec
        return self._sessions[-1].run({spec.input: self.windows})[spec.output]

    def close(self) -> None:
        self._sessions.clear()
