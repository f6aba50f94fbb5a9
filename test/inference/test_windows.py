"""The window network of the default model, on real footage and on every backend."""

import itertools
import json
import shutil

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from edge_perception.errors import UserError
from edge_perception.inference.backends import Engine
from edge_perception.inference.bundle import read_bundle, write_bundle
from edge_perception.inference.quantization import Quantizer
from edge_perception.inference.resizing import resize_bundle
from edge_perception.inference.runner import StagedRunner
from edge_perception.inference.selection import open_engine
from edge_perception.inference.windows import cut_windows, squares_around
from edge_perception.perception.exit_policy import ExitPolicy, ExitReason, InferenceJob
from edge_perception.tools.bench.clips import Clip, crowded
from edge_perception.tools.evaluation.annotations import Annotation
from support.scenes import FIRST_WALKERS, frame_of, overlaps

CPU = Engine("onnxruntime", "fp32")


@pytest.fixture(scope="module")
def doubtful(aerial, tmp_path_factory):
    """The same model, which gives a window to every box."""
    folder = shutil.copytree(aerial.folder, tmp_path_factory.mktemp("doubtful") / "model")
    early, final = aerial.manifest["stages"]
    early = {**early, "exit": {**early["exit"], "doubt": [0.2, 1]}}
    return write_bundle(folder, {**aerial.manifest, "stages": [early, final]})


@pytest.fixture(scope="module")
def crowd(footage):
    walkers = [Annotation("person", (x, y, r - x, b - y)) for x, y, r, b in FIRST_WALKERS]
    return next(crowded(Clip(footage[:1], [walkers], 10), 100).frames())


def counted_calls(runner):
    calls, run_windows = [], runner.network.run_windows
    runner.network.run_windows = lambda background: calls.append(1) or run_windows(background)
    return calls


@pytest.mark.parametrize("side", [20, 64, 300])
def test_a_window_has_its_box_in_the_middle_and_grey_beyond_the_picture(side):
    picture = np.zeros((400, 400, 3), np.uint8)
    picture[:side, :side] = 255
    squares = squares_around(np.array([[0.0, 0, side, side]]), context=2)
    (window,) = cut_windows(picture, squares, np.empty((1, 64, 64, 3), np.uint8))
    assert (window[18:46, 18:46] == 255).all()
    assert (window[:14] == 114).all()
    assert (window[50:52, 18:52] == 0).all()


def test_a_lawn_costs_no_window_and_no_final_stage(aerial, footage):
    runner = StagedRunner(aerial, CPU, 1, cache=False)
    calls = counted_calls(runner)
    early, final = runner.exits(frame_of(np.tile(footage[0][420:, 160:320], (8, 4, 1))))
    assert (early.next_work, calls, len(final.detections)) == (0, [], 0)


def test_a_crowd_gets_no_more_than_the_limit_and_loses_nobody_by_it(doubtful, crowd):
    runner = StagedRunner(doubtful, CPU, 1, cache=False)
    calls = counted_calls(runner)
    early, final = runner.exits(crowd, 0.2)
    assert len(calls) == doubtful.windows.limit / len(runner.network.windows)
    assert len(final.detections) >= 0.95 * len(early.detections) > 2 * doubtful.windows.limit


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_windows_follow_a_rotated_camera(doubtful, footage, rotation):
    runner = StagedRunner(doubtful, CPU, 1, cache=False)
    square = np.ascontiguousarray(footage[0][:, 160:640])
    upright = runner.detect(frame_of(square))
    mounted = np.ascontiguousarray(np.rot90(square, rotation // 90))
    rotated = runner.detect(frame_of(mounted, rotation_deg=rotation))
    assert len(upright) >= 2
    np.testing.assert_allclose(rotated.scores, upright.scores, atol=1e-4)


def test_the_deadline_counts_the_windows_that_a_frame_needs(doubtful, footage, crowd):
    runner, now = StagedRunner(doubtful, CPU, 1, cache=False), [0.0]
    run_windows = runner.network.run_windows

    def one_millisecond(background):
        now[0] += 1e-3
        return run_windows(background)

    runner.network.run_windows = one_millisecond
    policy, epochs = ExitPolicy(runner, lambda: now[0]), itertools.count()
    few = np.full_like(footage[0], 114)
    few[170:270, 200:260] = footage[0][170:270, 200:260]

    def reasons(frame):
        job = InferenceJob(frame, 0, now[0], now[0] + 0.005, None, (), 10, epoch=next(epochs))
        return [result.reason for result in policy.run(job)]

    assert reasons(frame_of(few)) == [ExitReason.SCHEDULED]
    assert reasons(crowd) == [ExitReason.DEADLINE]
    assert reasons(frame_of(few)) == [ExitReason.DOUBT]


def test_the_gpu_gives_the_cpus_boxes_for_a_batch(gpu, doubtful, footage):
    gpu.build_in_process()
    on_gpu = open_engine(doubtful, Engine("tensorrt", "fp32"), 1, batch=2)
    on_cpu, frames = StagedRunner(doubtful, CPU, 1), [frame_of(picture) for picture in footage[:2]]
    *_, together = on_gpu.batch_exits(frames, None, ())
    for frame, result in zip(frames, together, strict=True):
        np.testing.assert_allclose(result.detections.boxes, on_cpu.detect(frame).boxes, atol=0.05)
    assert overlaps(FIRST_WALKERS, together[0].detections.boxes).min() > 0.6


@pytest.mark.usefixtures("empty_cache")
def test_a_smaller_input_keeps_its_windows(doubtful, footage):
    smaller = resize_bundle(doubtful, 0.75)
    assert (smaller.input.width, smaller.windows) == (480, doubtful.windows)
    found = StagedRunner(smaller, CPU, 1, cache=False).detect(frame_of(footage[0]))
    assert overlaps(FIRST_WALKERS, found.boxes).min() > 0.5


def test_it_keeps_its_windows_when_it_is_quantised_again(aerial, footage, tmp_path):
    quantizer = Quantizer(aerial, [frame_of(footage[0])], print)
    again = quantizer.write(tmp_path, {"uint8": quantizer.layers})
    found = open_engine(again, Engine("onnxruntime", "int8"), 1, False).detect(frame_of(footage[0]))
    assert again.windows == aerial.windows
    assert overlaps(FIRST_WALKERS, found.boxes).min() > 0.6


def test_a_large_uncertain_person_calls_for_the_final_stage(doubtful, footage):
    left, top, right, bottom = map(int, FIRST_WALKERS[0])
    close = cv2.resize(footage[0][top - 20 : top + 100, left - 19 : left + 141], (640, 480))
    runner = StagedRunner(doubtful, CPU, 1, cache=False)
    dense = StagedRunner(replace(doubtful, windows=None), CPU, 1, cache=False)
    found, wanted = runner.detect(frame_of(close)), dense.detect(frame_of(close))
    assert overlaps([(76, 80, 76 + 4 * (right - left), 80 + 4 * (bottom - top))], found.boxes) > 0.5
    assert found[0] == wanted[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m["stages"].pop(), "must have two stages"),
        (lambda m: m["windows"]["files"].update(fp32="../other.onnx"), "own folder"),
        (lambda m: m["windows"].update(limit=10**6), r"windows\.limit"),
        (lambda m: m["recall"]["overall"].pop(), "a share for each size"),
        (lambda m: m["recall"]["sizes"].reverse(), "ascending"),
    ],
)
def test_a_wrong_manifest_is_refused(aerial, tmp_path, damage, message):
    damage(manifest := json.loads((aerial.folder / "manifest.json").read_text()))
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=message):
        read_bundle(tmp_path)
