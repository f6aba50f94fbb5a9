"""The execution path, on the stand-in GPU."""

import pickle
import sys

import cv2
import numpy as np
import onnx
import pytest

from edge_perception.errors import UserError
from edge_perception.inference.backends import Engine
from edge_perception.inference.catalog import find_bundle
from edge_perception.inference.selection import is_built, open_engine, open_runner
from support.commands import json_lines, run
from support.exports import Export
from support.scenes import FAINT_RED, FIRST_WALKERS, GREEN, RED, frame_of, overlaps, scene
from support.spotter import HEIGHT, WIDTH

FLOAT16 = onnx.TensorProto.FLOAT16
FP16 = Engine("tensorrt", "fp16")
BOX = (100, 60, 180, 200)
FRAME = frame_of(scene((BOX, FAINT_RED)))


@pytest.fixture(params=["cuda-bindings", "pycuda"])
def binding(request, gpu, monkeypatch):
    if request.param == "pycuda":
        from stand_in_driver import plug_in

        plug_in()
        pytest.importorskip("pycuda")
        monkeypatch.setitem(sys.modules, "cuda.bindings", None)


def test_frames_are_uploaded_as_bytes_and_features_stay_on_the_gpu(gpu, binding, spotter):
    gpu.build_in_process()
    runner = open_runner(spotter, "auto", "auto", 1, print)
    assert runner.engine == FP16
    driver = gpu.driver
    driver.calls.clear()
    driver.bytes_up = driver.bytes_down = 0
    early, final = runner.exits(FRAME)
    assert (len(early.detections), early.has_uncertain_detections) == (0, True)
    assert overlaps([BOX], final.detections.boxes) > 0.9
    assert driver.bytes_up == WIDTH * HEIGHT * 3
    assert driver.bytes_down == 2 * (2 * 3 + 2 * 4) * 4  # each exit's logits and boxes
    assert not [name for name in driver.calls if "Alloc" in name or "Create" in name]
    runner.close()
    assert driver.device == driver.pinned == driver.streams == driver.events == {}


def test_stopping_early_skips_the_second_stage(gpu, spotter):
    gpu.build_in_process()
    runner = open_engine(spotter, FP16, 1)
    gpu.driver.calls.clear()
    next(runner.exits(FRAME))
    assert gpu.driver.calls["cuEventSynchronize"] == 1


def test_background_work_gets_the_lower_priority(gpu, spotter):
    gpu.build_in_process()
    runner = open_engine(spotter, FP16, 1)
    assert list(gpu.driver.priorities.values()) == [-5]
    runner.background = True
    assert len(runner.detect(FRAME)) == 1
    assert list(gpu.driver.priorities.values()) == [0]


def test_a_batch_gives_what_single_frames_do(gpu, binding, spotter):
    gpu.build_in_process()
    runner = open_engine(spotter, FP16, 1, batch=4)
    frames = [frame_of(scene((BOX, colour))) for colour in (RED, GREEN, FAINT_RED)]
    *_, together = runner.batch_exits(frames, None, ())
    for frame, result in zip(frames, together, strict=True):
        assert list(result.detections.rows()) == list(runner.detect(frame).rows()) != []


def test_a_model_of_any_size_follows_the_frames(gpu, tmp_path):
    gpu.build_in_process()
    path = Export("yolov8", side=256, dynamic=True).save(tmp_path / "best.onnx")
    runner = open_engine(find_bundle(str(path), print), FP16, 1, batch=4)
    assert runner.batch == 1
    for size in ((320, 240), (200, 900), (2000, 210), (320, 240)):
        assert overlaps([BOX], runner.detect(frame_of(scene((BOX, RED), size=size))).boxes) > 0.8


@pytest.mark.parametrize(("version", "precision"), [("11.4.0", "fp16"), ("10.3.0", "int8")])
def test_detr_finds_the_walkers(detr, footage, gpu, version, precision):
    gpu.set("version", version)
    gpu.build_in_process()
    runner = open_engine(detr, Engine("tensorrt", precision), 1)
    found = runner.detect(frame_of(footage[0]), 0.9, ["person"])
    assert overlaps(FIRST_WALKERS, found.boxes).min() > 0.6
    assert gpu.lines("builds") == [precision]


def test_engines_are_cached_and_built_again_when_stale_or_damaged(gpu, spotter, empty_cache):
    def builds(engine=FP16, batch=1):
        before = len(gpu.lines("builds"))
        assert len(open_engine(spotter, engine, 1, batch=batch).detect(FRAME)) == 1
        return len(gpu.lines("builds")) - before

    gpu.build_in_process()
    assert (builds(), builds()) == (2, 0)
    plan = next(path for path in (empty_cache / "compiled").iterdir() if not path.suffix)
    plan.write_bytes(plan.read_bytes()[:-1])
    assert builds() == 1
    gpu.set("stale")
    assert builds() == 1
    assert builds(Engine("tensorrt", "fp32")) == builds(batch=2) == 2
    for switch, value in (("version", "8.6.1"), ("name", "Another")):
        gpu.set(switch, value)
        assert (builds(), builds()) == (2, 0)


@pytest.mark.parametrize("version", ["8.6.1", "10.3.0"])
def test_boxes_are_decoded_in_fp32_on_every_version(gpu, aerial, version):
    gpu.set("version", version)
    from edge_perception.inference.backends.tensorrt.builder import build_stage

    _, model, _, precision = pickle.loads(build_stage(aerial, 0, "fp16", 1))
    typed = onnx.shape_inference.infer_shapes(onnx.load_from_string(model)).graph
    halves = {t.name for t in typed.value_info if t.type.tensor_type.elem_type == FLOAT16}
    typed_fp32 = [node.op_type for node in typed.node if halves.isdisjoint(node.output)]
    in_fp32 = typed_fp32 if halves else gpu.lines("kept_in_fp32")
    assert (precision, "Concat" in in_fp32, "Conv" in in_fp32) == ("fp16", True, False)


@pytest.mark.parametrize("fault", ["inexact", "overflow"])
def test_each_new_engine_is_compared_with_the_cpu_once(gpu, spotter, fault):
    gpu.build_in_process()
    gpu.set(fault, "fp16 fp32")
    with pytest.raises(UserError, match=r"fp16 gives wrong results.*fp32 gives wrong results"):
        open_runner(spotter, "tensorrt", "auto", 1, print)
    gpu.driver.calls.clear()
    assert open_runner(spotter, "auto", "auto", 1, print).engine.backend != "tensorrt"
    assert not gpu.driver.calls["cuEventSynchronize"]
    assert gpu.lines("builds") == ["fp16", "fp16", "fp32", "fp32"]


def test_fp32_replaces_an_engine_that_is_wrong(gpu, spotter):
    gpu.build_in_process()
    assert open_runner(spotter, "auto", "auto", 1, print).engine == FP16
    gpu.set("stale")
    gpu.set("inexact", "fp16")
    said = []
    assert open_runner(spotter, "auto", "auto", 1, said.append).engine.precision == "fp32"
    assert "fp16 gives wrong results for spotter: against the CPU" in said[0]
    assert is_built(spotter, FP16, 1)


def test_a_build_that_dies_leaves_nothing_behind(gpu, spotter, empty_cache):
    gpu.set("crash")
    with pytest.raises(UserError, match="builder failed: it got signal 9"):
        open_runner(spotter, "tensorrt", "auto", 1, print)
    assert list((empty_cache / "compiled").iterdir()) == []


@pytest.mark.parametrize(
    ("switch", "text", "cause"),
    [
        ("absent", "", "no NVIDIA GPU with a working driver.*NO_DEVICE"),
        ("version", "8.5.2", "8.5.2 is too old"),
        ("reject", "", "can't take early.onnx: an operator is unknown"),
    ],
)
def test_a_gpu_problem_fails_backend_tensorrt_and_makes_auto_use_the_cpu(
    gpu, spotter, switch, text, cause
):
    gpu.set(switch, text)
    with pytest.raises(UserError, match=cause) as failure:
        open_runner(spotter, "tensorrt", "auto", 1, print)
    said = []
    assert open_runner(spotter, "auto", "auto", 1, said.append).engine.backend != "tensorrt"
    assert str(failure.value) in "\n".join(said)


def test_without_a_binding_it_says_what_to_install(gpu, spotter, monkeypatch):
    for name in ("cuda.bindings", "pycuda"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(UserError, match="pip install cuda-bindings, or pycuda"):
        open_runner(spotter, "tensorrt", "auto", 1, print)


def test_the_stand_in_catches_misuse(gpu, spotter, monkeypatch):
    from edge_perception.inference.backends.tensorrt.cuda import CudaBindings

    gpu.build_in_process()
    runner = open_engine(spotter, FP16, 1)
    with monkeypatch.context() as patch:
        patch.setattr(CudaBindings, "synchronise", lambda _: None)
        with pytest.raises(UserError, match="NaN"):
            runner.detect(FRAME)
    runner.close()
    cuda = CudaBindings()
    with pytest.raises(RuntimeError):
        cuda.allocate(16)
    with cuda.current():
        cuda.stream(background=False)
        pinned, address = cuda.allocate_pinned(32), cuda.allocate(16)
        for target, source in ((address, pinned), (address + 1, pinned[:4]), (address, np.ones(1))):
            with pytest.raises(RuntimeError):
                cuda.upload(target, source)
    cuda.close()
    words = ["no context", "overrun", "not device memory", "not pinned"]
    assert all(word in fault for word, fault in zip(words, gpu.lines("faults"), strict=True))
    gpu.clear("faults")


def test_build_then_verify_then_detect(gpu, spotter, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "a.png"), scene((BOX, RED)))
    assert "on tensorrt fp16" in run("model", "build", spotter.folder).stdout
    assert gpu.lines("builds") == ["fp16"] * 2
    done = run("detect", photo, "--model", spotter.folder)
    assert "runs on tensorrt fp16" in done.stderr
    assert len(json_lines(done.stdout)[0]["detections"]) == 1
    assert len(gpu.lines("builds")) == 2
    report = run("model", "verify", spotter.folder, photo).stdout
    assert [line.count("100.0%") for line in report.splitlines() if "tensorrt" in line] == [1, 1]
    gpu.set("overflow")
    assert "tensorrt fp16" in run("model", "verify", spotter.folder, photo, status=1).stderr
