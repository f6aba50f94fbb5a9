"""Compares a newly built GPU engine with the CPU, on a picture that needs no download."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.pictures import Interleaved
from edge_perception.inference.agreement import measure_agreement
from edge_perception.inference.backends import Engine
from edge_perception.inference.runner import Runner, StagedRunner

_PICTURE = Path(__file__).with_name("rendered_people.jpg")  # drawn by tools/training/synthetic
_LOWEST_SCORE = 0.002
_NEAR_BEST = 0.7  # of the CPU's best score: boxes from there up count, even below the threshold
# They leave room for INT8, which the CPU runs in another quantisation.
_MIN_SHARE, _MIN_OVERLAP, _MAX_SCORE_ERROR = 0.85, 0.8, 0.1


def difference_from_cpu(runner: Runner) -> str:
    """Says how a runner's boxes differ from ONNX Runtime's, at any exit. Empty if they agree.

    A model that knows nothing in the picture is compared on its faint boxes.
    """
    bundle = runner.bundle
    picture = cv2.imdecode(np.fromfile(_PICTURE, np.uint8), cv2.IMREAD_COLOR)
    assert picture is not None
    frames = [Frame.of(Interleaved(each), Header()) for each in (picture, cv2.flip(picture, 1))]
    precision = "int8" if runner.engine.precision == "int8" else "fp32"
    cpu = StagedRunner(bundle, Engine("onnxruntime", precision), threads=1, cache=False)
    expected = _boxes_by_exit(cpu, frames)
    cpu.close()
    try:
        found = _boxes_by_exit(runner, frames)
    except UserError as error:  # NaN, or a class that doesn't exist
        return str(error)
    for stage, on_cpu, on_gpu in zip(bundle.stages, expected, found, strict=True):
        best = max(float(boxes.scores.max(initial=0)) for boxes in on_cpu)
        threshold = max(min(stage.exit.threshold, _NEAR_BEST * best), 2 * _LOWEST_SCORE)
        on_cpu, on_gpu = ([b.filtered(threshold / 2) for b in side] for side in (on_cpu, on_gpu))
        result = measure_agreement(on_cpu, on_gpu, threshold)
        is_close = result.overlap >= _MIN_OVERLAP and result.score_error <= _MAX_SCORE_ERROR
        if result.boxes and not (result.share >= _MIN_SHARE and is_close):
            return f"against the CPU, {result}"
    return ""


def _boxes_by_exit(runner: Runner, frames: Sequence[Frame]) -> list[list[Detections]]:
    by_exit: list[list[Detections]] = [[] for _ in runner.bundle.stages]
    for start in range(0, len(frames), runner.batch):
        for results in runner.batch_exits(frames[start : start + runner.batch], _LOWEST_SCORE, ()):
            by_exit[results[0].depth] += [result.detections for result in results]
    return by_exit
