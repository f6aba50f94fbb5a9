"""NVIDIA's real TensorRT, as far as it goes without a GPU. tools/get_tensorrt installs it."""

import json
import os
import platform
import subprocess
import sys

import pytest

from support.commands import ROOT

_BUILD_ALL = """
import json, os, sys
from edge_perception.inference.backends.tensorrt.builder import main
for task in json.loads(sys.argv[1]):
    if status := main(*task):
        os._exit(status)
os._exit(0)
"""
_FP32_LAYERS = """
import json, os, sys, onnx, tensorrt as trt
from edge_perception.inference.backends.tensorrt.builder import LOGGER, fp32_layers, network_flags
from edge_perception.inference.graphs.precision import fp32_results
builder, model = trt.Builder(LOGGER), onnx.load(sys.argv[1])
network = builder.create_network(network_flags())
parser = trt.OnnxParser(network, LOGGER)
assert parser.parse(model.SerializeToString())
layers = fp32_layers(network, fp32_results(model))
print(json.dumps({layer.get_output(0).name: layer.type.name for layer in layers}), flush=True)
os._exit(0)
"""


def installed(name):
    folder = ROOT / ".dev/tensorrt-py{}.{}".format(*sys.version_info) / name
    if not folder.is_dir():
        required = os.getenv("CI") and platform.machine() == "x86_64" and name != "8"
        (pytest.fail if required else pytest.skip)("run: ./dev tools/get_tensorrt")
    return folder


def as_tensorrt(folder, package, *paths):
    """The search path under which `package` is imported as `tensorrt`."""
    source = f"from {package} import *\nfrom {package} import __version__\n"
    (folder / "tensorrt.py").write_text(source)
    return os.pathsep.join(map(str, [folder, *paths, os.getenv("PYTHONPATH", ROOT)]))


def build_with_rtx(folder, bundle, *precisions, batch=1):
    """Builds each stage in each precision, by the builder's own `main`, in one process."""
    search_path = as_tensorrt(folder, "tensorrt_rtx_bindings", installed("rtx"))
    plans = {
        folder / f"{depth}.{precision}.plan": (bundle.folder, depth, precision, batch)
        for precision in precisions
        for depth in range(len(bundle.parts))
    }
    tasks = [list(map(str, (*task, plan))) for plan, task in plans.items()]
    command = [sys.executable, "-c", _BUILD_ALL, json.dumps(tasks)]
    environment = {**os.environ, "PYTHONPATH": search_path}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise BuildError(f"status {done.returncode}: {done.stdout}{done.stderr}")
    for plan in plans:
        assert plan.stat().st_size > 1000
        plan.unlink()


def fp32_layers_with_rtx(folder, model):
    """The kinds of the layers that we would hold to FP32 on TensorRT 8.6, by their outputs."""
    search_path = as_tensorrt(folder, "tensorrt_rtx_bindings", installed("rtx"))
    command = [sys.executable, "-c", _FP32_LAYERS, model]
    printed = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": search_path})
    return json.loads(printed.splitlines()[-1])


class BuildError(Exception):
    pass
