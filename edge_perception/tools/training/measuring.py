"""Runs a student's bundle as a drone would, to measure its accuracy and latency."""

import statistics
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from edge_perception.imaging.detections import Detections
from edge_perception.inference.backends import CPU_BACKENDS
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.runner import Runner
from edge_perception.inference.selection import available_engines, open_engine
from edge_perception.recordings.base import frame_of
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.evaluation.annotations import annotations_from
from edge_perception.tools.evaluation.scoring import scores
from edge_perception.tools.training.architecture import EXITS
from edge_perception.tools.training.examples import Example

MIN_SCORE = 0.05
_MAX_BOXES = 100
_ROUNDS, _RUNS_PER_ROUND = 8, 5


class StudentTrial(NamedTuple):
    """One held-out picture's ground truth, and each exit's detections."""

    truth: Detections
    ignored: Detections
    exits: Sequence[Detections]  # best first, down to MIN_SCORE


def run_trials(
    bundle: Bundle, precision: str, examples: Iterable[Example], tiles: bool
) -> list[StudentTrial]:
    """Runs the model on each example; with `tiles`, on one tile, at an object if there is one."""
    runner, results = open_cpu_runner(bundle, precision, len(usable_cpus())), []
    for example in examples:
        pixels, boxes = example.pixels(), example.boxes
        if tiles:
            tile = np.minimum((bundle.input.width, bundle.input.height), example.size)
            centre = boxes[0].reshape(2, 2).mean(0) if len(boxes) else np.divide(example.size, 2)
            x, y = (centre - tile / 2).clip(0, example.size - tile).astype(int)
            pixels = np.ascontiguousarray(pixels[y : y + tile[1], x : x + tile[0]])
            boxes = boxes - (x, y, x, y)
        inside = boxes.clip(0, pixels.shape[1::-1] * 2)
        certain = example.certain & (inside == boxes).all(axis=1)
        labels = np.array(bundle.labels, object)[example.classes]
        truth = Detections.of(inside, np.ones(len(boxes)), labels)
        exits = runner.exits(frame_of(pixels), MIN_SCORE)
        found = [result.detections[:_MAX_BOXES] for result in exits]
        results.append(StudentTrial(truth[certain], truth[~certain], found))
    return results


def ap50_by_exit(results: Sequence[StudentTrial], labels: Sequence[str]) -> list[float]:
    """Returns each exit's mean AP50 over the classes that occur; NaN if none does."""
    truths = [annotations_from(t.truth, 0) + annotations_from(t.ignored, np.inf) for t in results]
    means = []
    for depth in range(len(EXITS)):
        by_label = scores(truths, [trial.exits[depth] for trial in results], labels)
        values = [score.ap50 for score in by_label.values() if score.boxes]
        means.append(statistics.mean(values) if values else np.nan)
    return means


def exit_times(models: Sequence[tuple[Bundle, str]]) -> list[list[float]]:
    """Median milliseconds to each exit, on one thread. Runs interleave, since speed drifts."""
    runners = [open_cpu_runner(bundle, precision, 1) for bundle, precision in models]
    times: list[list[list[float]]] = [[] for _ in runners]
    for _ in range(_ROUNDS):
        for runner, runs in zip(runners, times, strict=True):
            frame = runner.blank_frame()
            for _ in range(_RUNS_PER_ROUND):
                start = time.perf_counter()
                runs.append([(time.perf_counter() - start) * 1e3 for _ in runner.exits(frame)])
    return [np.median(runs, axis=0).tolist() for runs in times]


def open_cpu_runner(bundle: Bundle, precision: str, threads: int) -> Runner:
    engine = available_engines(bundle, CPU_BACKENDS, precision)[0]
    return open_engine(bundle, engine, threads, cache=False)
