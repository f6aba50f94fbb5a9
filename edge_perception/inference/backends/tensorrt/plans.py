"""Builds and caches a bundle's serialised engines, which TensorRT calls plans."""

import sys
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

import tensorrt as trt

from edge_perception.errors import ModelRejectedError, UserError
from edge_perception.inference.backends import Engine
from edge_perception.inference.backends.tensorrt.cuda import gpu_name
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.compiled_cache import CompiledCache

REJECTED_STATUS = 3  # the builder's exit status when TensorRT refuses the model
_BUILDER_VERSION = "2"  # increase it when engines are built differently, to remake cached ones
_build_locks: dict[Path, threading.Lock] = {}  # a model that is loaded again awaits its first build


class PlanCache:
    def __init__(self, bundle: Bundle, engine: Engine, batch: int) -> None:
        self.batch = batch if bundle.input.batched else 1
        self._bundle = bundle
        self._precision = engine.precision
        # By the files' hashes, so that a new threshold or label needs no new engine.
        variant = engine.variant(bundle) or ""
        files = [bundle.sha256[part.files[variant]] for part in bundle.parts]
        key = *files, str(bundle.input), str(engine), trt.__version__, gpu_name(), str(self.batch)
        if bundle.windows:
            key += (str(bundle.windows.shape),)
        key += (_BUILDER_VERSION,)
        self._entries = [CompiledCache(*key, str(depth)) for depth in range(len(files))]
        self._verdict = CompiledCache(*key, "verdict")

    def is_complete(self) -> bool:
        return all(entry.find() for entry in self._entries)

    def verdict(self) -> str | None:
        """How the plans differ from the CPU: "" if they don't, and None until they are compared."""
        return path.read_text() if (path := self._verdict.find()) else None

    def store_verdict(self, difference: str) -> None:
        with suppress(OSError), self._verdict.store() as draft:
            draft.write_text(difference)

    def build(self) -> list[Path]:
        """Builds the plans that are missing or damaged, and returns the paths of all."""
        for depth, entry in enumerate(self._entries):
            with _build_locks.setdefault(entry.path, threading.Lock()):
                if not entry.find():
                    self._verdict.discard()
                    with entry.store() as draft:
                        self._run_builder(depth, draft)
        return [entry.path for entry in self._entries]

    def discard(self, depth: int) -> None:
        self._entries[depth].discard()

    def _run_builder(self, depth: int, out: Path) -> None:
        """Builds one plan in a subprocess, whose GIL, memory or crash can't hold up the frames."""
        task = self._bundle.folder.resolve(), depth, self._precision, self.batch, out
        command = [sys.executable, "-m", f"{__package__}.builder", *map(str, task)]
        with Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT) as builder:
            assert builder.stdout
            lines = builder.stdout.read().decode(errors="replace").strip().splitlines()
            status = builder.wait()
        if status == REJECTED_STATUS:
            raise ModelRejectedError(lines[-1])
        if status:
            reason = lines[-1] if status > 0 and lines else f"it got signal {-status}"
            raise UserError(f"the TensorRT builder failed: {reason}")
