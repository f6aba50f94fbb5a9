"""Rescores a frame's people with the crop classifier, where no deadline applies."""

import numpy as np

from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.imaging.labels import PERSON, class_of
from edge_perception.inference.crop_classifier import CropClassifier, combined

_MAX_BOXES = 50  # of one frame; the fainter ones keep their scores


def rescored(found: Detections, frame: Frame, classifier: CropClassifier) -> Detections:
    """Returns the same rows with new scores, best first. None is dropped, however low it falls."""
    best_first = (-found.scores).argsort(kind="stable").tolist()
    rows = [row for row in best_first if class_of(found.labels[row]) == PERSON][:_MAX_BOXES]
    if not rows:
        return found
    opinions = classifier.score(frame.picture.full_bgr(), found.boxes[rows])
    found.scores[rows] = combined(found.scores[rows], opinions)
    ranked = found[np.argsort(-found.scores, kind="stable")]
    ranked.degraded = found.degraded
    return ranked
