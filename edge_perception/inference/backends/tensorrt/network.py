"""Executes a bundle's engines. Only the pictures and the exits' tensors are copied."""

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorrt as trt

from edge_perception.errors import UserError
from edge_perception.inference.backends.tensorrt.cuda import Cuda, open_cuda
from edge_perception.inference.backends.tensorrt.logger import LOGGER
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.preprocessing import size_range

Shape = tuple[int, ...]
_DTYPES = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "UINT8": "u1", "INT32": "i4", "INT64": "i8"}


class StalePlanError(UserError):
    """TensorRT refuses the cached engine of the stage at `depth`."""

    def __init__(self, depth: int) -> None:
        super().__init__(LOGGER.explain("TensorRT can't load its engine"))
        self.depth = depth


class _Stage:
    def __init__(self, runtime: trt.Runtime, plan: Path, depth: int) -> None:
        self._runtime = runtime  # it must outlive the engine
        self._engine = engine = runtime.deserialize_cuda_engine(plan.read_bytes())
        if engine is None:
            raise StalePlanError(depth)
        self._context = engine.create_execution_context()
        _check(self._context is not None, "making an execution context")
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self.dtypes = {n: np.dtype(_DTYPES[engine.get_tensor_dtype(n).name]) for n in names}
        self._inputs = [n for n in names if engine.get_tensor_mode(n) == trt.TensorIOMode.INPUT]

    def reshape(self, shapes: dict[str, Shape]) -> None:
        """Takes its inputs' shapes from `shapes`, and adds its outputs'."""
        for name in self._inputs:
            dims = trt.Dims(list(shapes[name]))
            _check(self._context.set_input_shape(name, dims), f"shaping {name} as {shapes[name]}")
        for name in self.dtypes.keys() - self._inputs:
            dims = self._context.get_tensor_shape(name)
            shapes[name] = tuple(dims[axis] for axis in range(len(dims)))
            if min(shapes[name]) < 0:
                raise UserError(f"the size of {name} depends on the picture; export without NMS")

    def bind(self, addresses: dict[str, int]) -> None:
        for name in self.dtypes:
            _check(self._context.set_tensor_address(name, addresses[name]), f"binding {name}")

    def enqueue(self, stream: int) -> None:
        _check(self._context.execute_async_v3(stream), "inference")

    def close(self) -> None:
        del self._context, self._engine, self._runtime


class GpuNetwork:
    """A bundle's stages on the GPU. All memory is allocated up front, for the largest input."""

    windows: np.ndarray

    def __init__(self, bundle: Bundle, plans: Sequence[Path], batch: int) -> None:
        self.batch = batch
        self._bundle = bundle
        self._cuda = open_cuda()
        self._stages: list[_Stage] = []
        self._shapes: dict[str, Shape] = {}
        self._window_shape = {spec.input: spec.shape} if (spec := bundle.windows) else {}
        self._outputs = [stage.exit.outputs for stage in bundle.stages]
        self._outputs += [(spec.output,)] if spec else []
        self._finalizer = weakref.finalize(self, _close, self._cuda, self._stages)
        try:
            with self._cuda.current():
                self._cuda.stream(background=False)
                runtime = trt.Runtime(LOGGER)
                for depth, plan in enumerate(plans):
                    self._stages.append(_Stage(runtime, plan, depth))
                self._allocate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._finalizer()

    def input(self, shape: Shape) -> np.ndarray:
        return self._on_host(self._bundle.input.name, shape)

    def run(self, pictures: np.ndarray, background: bool) -> Iterator[list[np.ndarray]]:
        with self._cuda.current():
            self._reshape(pictures.shape)
        for depth in range(len(self._bundle.stages)):
            inputs = {} if depth else {self._bundle.input.name: pictures}
            yield self._run_stage(depth, inputs, background)

    def run_windows(self, background: bool) -> np.ndarray:
        return self._run_stage(-1, dict.fromkeys(self._window_shape, self.windows), background)[0]

    def _run_stage(
        self, depth: int, inputs: dict[str, np.ndarray], background: bool
    ) -> list[np.ndarray]:
        cuda = self._cuda
        self._finalizer.atexit = False  # if the GPU hangs, freeing its memory would hang the exit
        with cuda.current():
            stream = cuda.stream(background)
            for name, tensor in inputs.items():
                cuda.upload(self._addresses[name], tensor)
            self._stages[depth].enqueue(stream)
            names = self._outputs[depth]
            outputs = [self._on_host(name, self._shapes[name]) for name in names]
            for name, output in zip(names, outputs, strict=True):
                cuda.download(output, self._addresses[name])
            cuda.synchronise()
        self._finalizer.atexit = True
        return outputs

    def _allocate(self) -> None:
        _, (width, height) = size_range(self._bundle.input)
        self._reshape((self.batch, height, width, 3))
        self._dtypes = {n: dtype for stage in self._stages for n, dtype in stage.dtypes.items()}
        sizes = {n: math.prod(self._shapes[n]) * kind.itemsize for n, kind in self._dtypes.items()}
        self._addresses = {name: self._cuda.allocate(size) for name, size in sizes.items()}
        exits = [name for names in self._outputs for name in names]
        on_host = {self._bundle.input.name, *self._window_shape, *exits}
        self._pinned = {name: self._cuda.allocate_pinned(sizes[name]) for name in on_host}
        for name, shape in self._window_shape.items():
            self.windows = self._on_host(name, shape)
        for stage in self._stages:
            stage.bind(self._addresses)

    def _reshape(self, shape: Shape) -> None:
        if self._shapes.get(self._bundle.input.name) != shape:
            shapes, self._shapes = {self._bundle.input.name: shape, **self._window_shape}, {}
            for stage in self._stages:
                stage.reshape(shapes)
            self._shapes = shapes

    def _on_host(self, name: str, shape: Shape) -> np.ndarray:
        return np.ndarray(shape, self._dtypes[name], self._pinned[name])


def _check(succeeded: bool, what: str) -> None:
    if not succeeded:
        raise RuntimeError(LOGGER.explain(f"{what} failed"))


def _close(cuda: Cuda, stages: list[_Stage]) -> None:
    with suppress(Exception), cuda.current():
        with suppress(Exception):
            cuda.synchronise()  # a failure may have left copies under way
        while stages:
            stages.pop().close()
    cuda.close()
