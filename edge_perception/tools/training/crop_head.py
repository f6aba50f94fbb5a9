"""Fits the crop classifier's head to a detector's right and wrong boxes."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from edge_perception.imaging.boxes import iou
from edge_perception.inference.crop_classifier import CropEncoder, Head
from edge_perception.system.terminal import with_progress
from edge_perception.tools.training.window_sampler import WindowSampler

_PER_PICTURE = 3  # right boxes, and wrong ones
_FITTING_IOU = 0.5  # a box on a person that fits less is neither
_PENALTY = 1000.0  # on the squared weights of standardised features
_NEWTON_STEPS = 12


def fit_head(
    sampler: WindowSampler, encoder: CropEncoder, person_class: int, count: int, seed: int
) -> Head:
    crops = islice(_crops(sampler, encoder, person_class, np.random.default_rng(seed)), count)
    features, is_person = map(np.array, zip(*with_progress(crops, "crops", count), strict=True))
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-6
    *weights, bias = logistic_regression((features - mean) / deviation, is_person)
    unscaled = weights / deviation
    return Head(1, tuple(unscaled.round(6).tolist()), round(float(bias - unscaled @ mean), 6))


def logistic_regression(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the weights, and then the bias, by Newton's method."""
    rows = np.column_stack([features, np.ones(len(features))])
    penalties = np.append(np.full(features.shape[1], _PENALTY), 1e-3)
    solution = np.zeros(rows.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = 0.5 + 0.5 * np.tanh(rows @ solution / 2)
        gradient = rows.T @ (chances - labels) + penalties * solution
        hessian = (rows.T * chances * (1 - chances)) @ rows + np.diag(penalties)
        solution -= np.linalg.solve(hessian, gradient)
    return solution


def _crops(
    sampler: WindowSampler, encoder: CropEncoder, person_class: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, bool]]:
    while True:
        picture, boxes, objects, classes = sampler.proposals(random)
        fits = (classes == person_class) & (iou(boxes, objects).diagonal() >= _FITTING_IOU)
        for is_person, rows in ((True, fits), (False, classes != person_class)):
            chosen = boxes[rows][:_PER_PICTURE]
            yield from ((row, is_person) for row in encoder.features(picture, chosen))
