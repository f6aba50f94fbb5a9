"""Checks our calls against NVIDIA's bindings, which import over empty placeholder libraries."""

import ast
import os
import re
import subprocess
import sys

import pytest

from support.commands import ROOT
from support.nvidia import as_tensorrt, installed

BACKEND = ROOT / "edge_perception/inference/backends/tensorrt"
FLAGS = """
from edge_perception.inference.backends.tensorrt import builder, network
import tensorrt as trt
print(builder.network_flags(), *(flag.name for flag in builder.builder_flags("fp16")))
if not builder.is_strongly_typed():
    assert builder.builder_flags("int8")
    assert trt.ILayer.precision.fset and trt.ILayer.set_output_type
assert network._DTYPES.keys() - trt.DataType.__members__.keys() <= {"INT64"}  # which 8.6 lacks
builder.LOGGER.log(trt.ILogger.Severity.ERROR, "kept")
builder.LOGGER.log(trt.ILogger.Severity.WARNING, "dropped")
assert builder.LOGGER.explain("x") == "x: kept"
"""
WRONG = """
import tensorrt as trt
def run(context: trt.IExecutionContext) -> None:
    context.execute_async_v3([0], 0)
"""


def output(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def build_placeholder_libraries(folder, library):
    needed = re.findall(r"\[(libnv\S+)\]", output("readelf", "-d", library).stdout)
    symbols = re.findall(
        r" U (\w*(?:create|Plugin|Onnx|parser)\w*)$", output("nm", "-Du", library).stdout, re.M
    )
    source = "".join(f"void {name}(void) {{}}\n" for name in symbols if "Py" not in name)
    for name in needed:
        output("cc", "-shared", "-fPIC", "-xc", "-o", folder / name, "-", input=source, check=True)


def valid_python(stub):
    """A few signatures that we don't use have keywords, or C++, for names."""

    def repair(match):
        try:
            ast.parse(f"{match[2]} ...")
        except SyntaxError:
            return f"{match[1]}def {match[3]}(*arguments):"
        return match[0]

    return re.sub(r"^( *)(def (\w+)\(.*:)$", repair, stub, flags=re.M)


@pytest.mark.parametrize(
    ("version", "flags"), [("8", "1 FP16 PREFER_PRECISION_CONSTRAINTS"), ("10", "2"), ("11", "1")]
)
def test_our_calls_fit(tmp_path, version, flags):
    bindings = installed(version)
    build_placeholder_libraries(tmp_path, bindings / "tensorrt_bindings/tensorrt.so")
    path = as_tensorrt(tmp_path, "tensorrt_bindings", bindings, installed("stubgen"))
    real = {"env": {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": path}}
    done = output(sys.executable, "-c", FLAGS, **real)
    assert (done.stdout.strip(), done.stderr) == (flags, "")

    stubgen = ["pybind11_stubgen", "tensorrt_bindings.tensorrt", "--ignore-all-errors"]
    output(sys.executable, "-m", *stubgen, "-o", tmp_path, check=True, **real)
    stub = valid_python((tmp_path / "tensorrt_bindings/tensorrt.pyi").read_text())
    (stubs := tmp_path / "stubs").mkdir()
    (stubs / "tensorrt.pyi").write_text(f"{stub}\n__version__: str\n")
    (tmp_path / "wrong.py").write_text(WRONG)
    mypy = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}/mypy"]
    files = [*BACKEND.glob("*.py"), tmp_path / "wrong.py"]
    report = output(*mypy, *files, cwd=ROOT, env={**os.environ, "MYPYPATH": str(stubs)}).stdout
    faults = [line for line in report.splitlines() if ": error:" in line and ".pyi:" not in line]
    assert any("wrong.py" in line for line in faults), report
    assert [line for line in faults if "wrong.py" not in line] == []
