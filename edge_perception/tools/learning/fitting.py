"""Fits a correction that lowers the scores of dismissed candidates, and leaves people alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edge_perception.inference.windows import cut_windows, squares_around
from edge_perception.tools.learning.correction import WindowEncoder
from edge_perception.tools.learning.labels import Label
from edge_perception.tools.learning.site_images import Size, rendered_scenes

_SCENES = 150
_WINDOWS_PER_KIND, _COPIES = 1500, (2, 32)  # of each image, turned and shifted
_JITTER = 0.05  # of a square's side
_MIN_PERSON_LOGIT = -3.0  # a rendered person below it is too well hidden to be found anyway
# Where the linear term should reach. It acts only below 0, so people get a margin.
_DISMISSED_TARGET, _PERSON_TARGET = -1.5, 1.5
_RENDERED_WEIGHT, _CONFIRMED_WEIGHT = 20.0, 4.0  # against all the dismissals together
_RIDGE = 1.5e-5  # of the features' mean squared length
_MAX_NEWTON_STEPS = 30


class Fit(NamedTuple):
    weights: np.ndarray
    precision: np.ndarray  # how firmly the examples fix the weights in each direction
    dismissals: int


class _Examples(NamedTuple):
    features: np.ndarray
    target: float
    weight: float  # of all of them together


def fit_correction(
    encoder: WindowEncoder, dismissed: Sequence[Label], confirmed: Sequence[Label], size: Size
) -> Fit:
    random = np.random.default_rng(0)
    kinds = [
        _Examples(_features(encoder, dismissed, random), _DISMISSED_TARGET, 1.0),
        _Examples(_rendered(encoder, dismissed, size, random), _PERSON_TARGET, _RENDERED_WEIGHT),
    ]
    if confirmed:
        people = _features(encoder, confirmed, random)
        kinds.append(_Examples(people, _PERSON_TARGET, _CONFIRMED_WEIGHT))
    return Fit(*_solve(kinds), len(dismissed))


def federated_average(fits: Sequence[Fit]) -> np.ndarray:
    """Averages weights by each fit's dismissals and precision.

    In a plain mean, a station that has never seen a kind of terrain would undo another's fit to it.
    """
    shares = [fit.dismissals * fit.precision for fit in fits]
    weighted = [share @ fit.weights for share, fit in zip(shares, fits, strict=True)]
    return np.linalg.solve(np.sum(shares, axis=0), np.sum(weighted, axis=0))


def person_logits(encoder: WindowEncoder, labels: Sequence[Label]) -> np.ndarray:
    """Gives the window network's own judgement of each label's image."""
    windows = [_windows(encoder, bgr, box[None]) for bgr, box in (x.crop for x in labels)]
    return encoder.encode(np.concatenate(windows))[1]


def _solve(kinds: Sequence[_Examples]) -> tuple[np.ndarray, np.ndarray]:
    """Minimises a squared hinge loss by Newton's method. Returns the weights and the precision."""
    rows, counts = np.vstack([k.features for k in kinds]), [len(k.features) for k in kinds]
    targets = np.repeat([kind.target for kind in kinds], counts)
    shares = np.repeat(np.divide([kind.weight for kind in kinds], counts), counts)
    rows = rows.astype(float)
    ridge = _RIDGE * np.square(rows).sum(axis=1).mean() * np.eye(rows.shape[1])
    short = np.ones(len(rows), bool)  # of their target
    for _ in range(_MAX_NEWTON_STEPS):
        weighted = rows[short].T * shares[short]
        weights = np.linalg.solve(weighted @ rows[short] + ridge, weighted @ targets[short])
        before, short = short, (rows @ weights) / targets < 1
        if (short == before).all():
            break
    return weights, (rows.T * shares) @ rows + ridge


def _features(encoder: WindowEncoder, labels: Sequence[Label], random: Generator) -> np.ndarray:
    copies, features = int(np.clip(_WINDOWS_PER_KIND // len(labels), *_COPIES)), []
    for label in labels:
        windows = _windows(encoder, label.crop.bgr, np.tile(label.crop.box, (copies, 1)), random)
        features.append(encoder.encode(windows)[0])
    return np.vstack(features)


def _rendered(
    encoder: WindowEncoder, labels: Sequence[Label], size: Size, random: Generator
) -> np.ndarray:
    people = []
    for bgr, boxes in rendered_scenes(labels, size, _SCENES, random):
        if len(boxes):
            features, logits = encoder.encode(_windows(encoder, bgr, boxes.repeat(2, 0), random))
            people.append(features[logits >= _MIN_PERSON_LOGIT])
    return np.vstack(people)


def _windows(
    encoder: WindowEncoder, bgr: np.ndarray, boxes: np.ndarray, random: Generator | None = None
) -> np.ndarray:
    """Cuts a window for each box. With `random`, every second is turned, and all are shifted."""
    spec = encoder.spec
    squares = squares_around(boxes, spec.context, spec.margin)
    windows = np.empty((len(boxes), *spec.shape[1:]), np.uint8)
    if random is None:
        return cut_windows(bgr, squares, windows)
    squares += random.normal(0, _JITTER, squares.shape) * squares[:, 2:] * (0.5, 0.5, 1)
    turns = random.integers(8, size=len(boxes)) * (np.arange(len(boxes)) % 2)
    cut = zip(cut_windows(bgr, squares, windows), turns.tolist(), strict=True)
    return np.array([np.rot90(each[::-1] if turn > 3 else each, turn) for each, turn in cut])
