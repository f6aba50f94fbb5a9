"""Checks a new model on the frames that come with it: labelled ones, and ones of empty ground."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_perception.imaging.compressed import Jpeg
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.labels import class_of
from edge_perception.imaging.matching import match_rows, mostly_inside
from edge_perception.inference.runner import Runner
from edge_perception.rollout.manifest import EMPTY, FAIL, INCONCLUSIVE, PASS, RolloutManifest

ANSWERS = "answers.json"
_SIGMAS_95 = 1.645  # one-sided


class Counts(NamedTuple):
    """What a model reports on the reference frames, at its own threshold and final exit."""

    model: str
    hits: int
    objects: int
    false_boxes: int  # in the labelled frames
    on_empty_ground: int
    empty_frames: int


def count_boxes(runner: Runner, folder: Path, with_empty_ground: bool) -> Counts:
    answers = json.loads((folder / ANSWERS).read_bytes())
    wanted = {class_of(label) for rows in answers.values() for label, _, _ in rows}

    def detect(path: Path) -> Detections:
        found = runner.detect(Frame.of(Jpeg(path.read_bytes()), Header()))
        return found[np.array([class_of(label) in wanted for label in found.labels], bool)]

    hits = objects = false_boxes = 0
    for name, rows in answers.items():
        found = detect(folder / name)
        labels, corners = [label for label, _, _ in rows], [box for _, box, _ in rows]
        truths = Detections.of(corners, [not is_crowd for *_, is_crowd in rows], labels)
        certain = truths.scores > 0
        is_hit = match_rows(found, truths[certain]) >= 0
        hits, objects = hits + is_hit.sum(), objects + certain.sum()
        false_boxes += (~is_hit & ~mostly_inside(found.boxes, truths.boxes[~certain])).sum()
    empty = [len(detect(path)) for path in folder.glob(f"{EMPTY}*") if with_empty_ground]
    return Counts(runner.bundle.name, hits, objects, false_boxes, sum(empty), len(empty))


def check_accuracy(counts: Counts, manifest: RolloutManifest) -> tuple[str, str]:
    """Returns a verdict on recall and precision, and its explanation."""
    _, hits, objects, false_boxes, *_ = counts
    recall = _verdict(hits, objects, manifest.min_recall)
    precision = _verdict(hits, hits + false_boxes, manifest.min_precision)
    worst = min(recall, precision, key=(FAIL, INCONCLUSIVE, PASS).index)
    return worst, f"found {hits} of {objects} reference objects, with {false_boxes} false boxes"


def check_false_boxes(new: Counts, old: Counts, max_ratio: float) -> tuple[str, str]:
    """Fails a model that clearly has over `max_ratio` times the old one's boxes on empty ground.

    A model that finds more objects may have more in proportion, or none could replace a blind one.
    An excess that chance explains passes, or one box would stop the successor of a clean model.
    """
    limit = max_ratio * max(1, (new.hits + 1) / (old.hits + 1))
    # At the limit, each box is the new model's with this chance.
    share, total = limit / (1 + limit), new.on_empty_ground + old.on_empty_ground
    excess = new.on_empty_ground - 0.5 - share * total  # the half corrects for whole numbers
    verdict = FAIL if excess > _SIGMAS_95 * math.sqrt(total * share * (1 - share)) else PASS
    return verdict, (
        f"{new.on_empty_ground} false boxes in {new.empty_frames} frames of empty ground, "
        f"where {old.model} has {old.on_empty_ground} and finds {old.hits} objects"
    )


def _verdict(hits: int, count: int, minimum: float) -> str:
    """Compares a ratio with its minimum. A shortfall that chance explains is inconclusive."""
    if hits >= minimum * count:
        return PASS
    sigma = math.sqrt(count * minimum * (1 - minimum))
    return FAIL if hits < minimum * count - _SIGMAS_95 * sigma else INCONCLUSIVE
