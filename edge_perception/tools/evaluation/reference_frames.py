"""Makes the reference frames that a rollout carries; rollout/reference.py reads them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.frame import Frame
from edge_perception.imaging.labels import matching_index
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.preprocessing import layout_of
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.loading import load_model
from edge_perception.recordings.sources import open_recording
from edge_perception.rollout.manifest import EMPTY, REFERENCE
from edge_perception.rollout.reference import ANSWERS
from edge_perception.system.terminal import say, warn, with_progress
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.evaluation import annotations
from edge_perception.tools.evaluation.annotations import Annotation
from edge_perception.tools.sample_clip import sample_clip

_MIN_OBJECTS = 10
_JPEG = cv2.IMWRITE_JPEG_QUALITY, 85


def read_frames(
    footage: str, topic: str, count: int, labels: Path | None, teacher: str, bundle: Bundle
) -> Iterator[tuple[Frame, list[Annotation]]]:
    """Yields evenly spaced frames, annotated from `labels` or else by the teacher model."""
    source = open_recording(footage or str(sample_clip(say)), warn, topic)
    source.progress = with_progress
    if labels:
        labelled = annotations.read_labels(labels, None, bundle.labels, say)
        for number, name, frame in source.spread_frames(count):
            if (truths := labelled.of(number, name, frame.size)) is not None:
                yield frame, truths
        return
    runner = load_model(DetectorSettings(teacher), usable_cpus(), say)
    if runner.bundle.hash == bundle.hash:
        raise UserError("a model can't be its own --teacher, since it would agree with itself")
    say(f"the reference frames are model-labelled, by {runner.bundle.name}")
    # A box near the teacher's threshold counts as neither right nor wrong.
    uncertain, certain = annotations.uncertain_score_range(runner.bundle.threshold)
    for *_, frame in source.spread_frames(count):
        yield frame, annotations.annotations_from(runner.detect(frame, uncertain), certain)


def reference_files(
    labelled: Iterable[tuple[Frame, Sequence[Annotation]]], bundle: Bundle
) -> dict[str, bytes]:
    """Encodes frames at the model's input size, with the labels of the classes that it knows.

    A frame without such a label is empty ground.
    """
    known = [label for label in bundle.labels if label]
    files, answers = {}, {}
    for number, (frame, truths) in enumerate(labelled):
        layout = layout_of(bundle.input, frame)
        pixels = frame.picture.bgr(np.empty((layout.rows, layout.columns, 3), np.uint8))
        scale = np.tile(np.divide(pixels.shape[1::-1], frame.size), 2)
        rows = [
            [known[index], (scale * (x, y, x + width, y + height)).tolist(), crowd]
            for label, (x, y, width, height), crowd, *_ in truths
            if (index := matching_index(label, known)) >= 0
        ]
        name = f"{number}.jpg" if rows else f"{EMPTY}{number}.jpg"
        files[f"{REFERENCE}/{name}"] = cv2.imencode(".jpg", pixels, _JPEG)[1].tobytes()
        if rows:
            answers[name] = rows
    if (count := sum(not crowd for rows in answers.values() for *_, crowd in rows)) < _MIN_OBJECTS:
        raise UserError(
            f"the reference frames show {count} objects of {bundle.name}'s classes, and "
            f"{_MIN_OBJECTS} are needed to check that it detects them; see --reference"
        )
    return files | {f"{REFERENCE}/{ANSWERS}": json.dumps(answers).encode()}
