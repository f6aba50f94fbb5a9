"""A strict stand-in for TensorRT, which computes through ONNX Runtime on the stand-in driver.

More files steer it: `version`, `hold` (a build waits), `reject`, `crash`, `stale`, `overflow`, and
`inexact` (the precisions that it lists give other results). Each build adds a line to `builds`, and
one to `kept_in_fp32` for each layer that is held to that.
"""

import enum
import functools
import math
import os
import pickle
import time
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from stand_in_driver import DRIVER, plug_in, require, switch

plug_in()
__version__ = switch("version").read_text() if switch("version").exists() else "10.3.0"
_MAJOR = int(__version__.split(".")[0])

_PRECISION_FLAGS = ["FP16", "INT8", "PREFER_PRECISION_CONSTRAINTS"] if _MAJOR < 11 else []
BuilderFlag = enum.IntEnum("BuilderFlag", ["TF32", *_PRECISION_FLAGS])
_CREATION_FLAGS = {8: "EXPLICIT_BATCH", 10: "EXPLICIT_BATCH STRONGLY_TYPED", 11: "STRONGLY_TYPED"}
NetworkDefinitionCreationFlag = enum.IntEnum("CreationFlag", _CREATION_FLAGS[_MAJOR], start=0)
INetworkDefinition = ILayer = SimpleNamespace
MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")
DataType = enum.Enum("DataType", {"FLOAT": 1, "UINT8": 2, "INT8": 3, "INT64": 7, "HALF": 10})
Dims = tuple


class ILogger:
    Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)


class Builder:
    def __init__(self, logger):
        assert isinstance(logger, ILogger)

    def create_network(self, flags):
        (flag,) = (flag for flag in NetworkDefinitionCreationFlag if flags == 1 << flag)
        return SimpleNamespace(is_strongly_typed=flag.name == "STRONGLY_TYPED")

    def create_builder_config(self):
        return _Config()

    def create_optimization_profile(self):
        shapes = {}
        return SimpleNamespace(shapes=shapes, set_shape=lambda n, *three: shapes.update({n: three}))

    def build_serialized_network(self, network, config):
        while switch("hold").exists():
            time.sleep(0.02)
        if switch("crash").exists():
            os.kill(os.getpid(), 9)
        graph = onnx.load_from_string(network.model).graph
        for port in graph.input:
            for dim, *three in zip(
                port.type.tensor_type.shape.dim, *config.profile[port.name], strict=True
            ):
                require(three == sorted(three), f"the profile of {port.name} is out of order")
                require(not dim.dim_value or {dim.dim_value} == set(three), f"{port.name} is fixed")
        is_int8 = any(node.op_type == "QuantizeLinear" for node in graph.node)
        if network.is_strongly_typed:
            require(not config.flags, "a strongly typed network takes no precision flags")
        else:
            require(not is_int8 or "INT8" in config.flags, "INT8 needs its flag")
        is_half = any(t.data_type == onnx.TensorProto.FLOAT16 for t in graph.initializer)
        precision = "int8" if is_int8 else "fp16" if is_half or config.flags else "fp32"
        with switch("builds").open("a") as file:
            print(precision, file=file)
        if "PREFER_PRECISION_CONSTRAINTS" in config.flags:
            with switch("kept_in_fp32").open("a") as file:
                file.writelines(f"{each.op}\n" for each in network.layers if each.is_held_to_fp32())
        switch("stale").unlink(missing_ok=True)
        return pickle.dumps((__version__, network.model, config.profile, precision))


class _Config:
    def __init__(self):
        self.flags, self.profile = set(), None

    def set_memory_pool_limit(self, pool, size):
        assert (pool, type(size)) == (MemoryPoolType.WORKSPACE, int)

    def set_flag(self, flag):
        self.flags.add(flag.name)

    def add_optimization_profile(self, profile):
        self.profile = profile.shapes
        return 0


class _Layer:
    """One for each node, with every tensor a float. test_real_builder has the real parser's."""

    def __init__(self, node):
        self.op, self.precision, self._output_types = node.op_type, None, {}
        self.num_inputs, self.num_outputs = len(node.input), len(node.output)
        self.get_input = lambda index: self._tensor(node.input[index])
        self.get_output = lambda index: self._tensor(node.output[index])
        self.set_output_type = self._output_types.__setitem__

    def is_held_to_fp32(self):
        types = {self.precision, *map(self._output_types.get, range(self.num_outputs))}
        return types == {DataType.FLOAT}

    @staticmethod
    def _tensor(name):
        return name and SimpleNamespace(name=name, dtype=DataType.FLOAT, is_shape_tensor=False)


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        graph = onnx.load_from_string(model).graph
        layers = [_Layer(node) for node in graph.node]
        network = vars(self._network)
        network.update(model=model, num_inputs=len(graph.input), get_input=graph.input.__getitem__)
        network.update(layers=layers, num_layers=len(layers), get_layer=layers.__getitem__)
        return not switch("reject").exists()

    def get_error(self, index):
        return SimpleNamespace(desc=lambda: "an operator is unknown")


class Runtime:
    def __init__(self, logger):
        DRIVER.need_context()
        self._logger = logger

    def deserialize_cuda_engine(self, plan):
        DRIVER.need_context()
        version, model, profile, precision = pickle.loads(plan)
        if version != __version__ or switch("stale").exists():
            self._logger.log(ILogger.Severity.ERROR, "the plan is for another library")
            return None
        return _Engine(model, profile, precision)


class _Engine:
    def __init__(self, model, profile, precision):
        self.profile = profile
        self.is_inexact = switch("inexact").exists() and precision in switch("inexact").read_text()
        self.session = onnxruntime.InferenceSession(model)
        graph = onnx.load_from_string(model).graph
        self.types = {p.name: p.type.tensor_type.elem_type for p in (*graph.input, *graph.output)}
        self.outputs = [port.name for port in graph.output]
        self.num_io_tensors = len(self.types)

    def get_tensor_name(self, index):
        return list(self.types)[index]

    def get_tensor_dtype(self, name):
        return DataType(self.types[name])

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self.profile else TensorIOMode.OUTPUT

    def create_execution_context(self):
        DRIVER.need_context()
        return _Context(self)


class _Context:
    def __init__(self, engine):
        self._engine, self._shapes, self._addresses = engine, {}, {}
        self._output_shapes = functools.cache(self._find_output_shapes)

    def set_input_shape(self, name, shape):
        DRIVER.need_idle("reshaping")
        smallest, _, largest = self._engine.profile[name]
        fits = all(a <= b <= c for a, b, c in zip(smallest, shape, largest, strict=True))
        require(fits, f"{shape} is outside the profile of {name}")
        self._shapes[name] = shape
        return True

    def get_tensor_shape(self, name):
        require(self._shapes.keys() == self._engine.profile.keys(), "an input has no shape")
        return self._shapes.get(name) or self._output_shapes(*self._shapes.items())[name]

    def set_tensor_address(self, name, address):
        require(type(address) is int and name in self._engine.types, f"{name} is badly bound")
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        require(self._addresses.keys() == self._engine.types.keys(), "a tensor has no address")
        tensors = {name: self._tensor(name) for name in self._engine.types}

        def compute():
            names = self._engine.outputs
            results = self._engine.session.run(names, {n: tensors[n] for n in self._shapes})
            for name, result in zip(names, results, strict=True):
                result = result * 0.7 if self._engine.is_inexact else result
                tensors[name][...] = result * np.nan if switch("overflow").exists() else result

        DRIVER.enqueue(stream, compute)
        return True

    def _dtype(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self._engine.types[name])

    def _tensor(self, name):
        shape, dtype = self.get_tensor_shape(name), self._dtype(name)
        memory = DRIVER.memory(self._addresses[name], math.prod(shape) * dtype.itemsize)
        return memory.view(dtype).reshape(shape)

    def _find_output_shapes(self, *inputs):
        zeros = {name: np.zeros(shape, self._dtype(name)) for name, shape in inputs}
        results = self._engine.session.run(self._engine.outputs, zeros)
        return {name: r.shape for name, r in zip(self._engine.outputs, results, strict=True)}
