"""Measures a model's recall on rendered people, and its false boxes on empty ground."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.boxes import iou
from edge_perception.imaging.detections import Detections
from edge_perception.inference.bundle import Recall
from edge_perception.mapping.coverage.chance import PERSON_M
from edge_perception.recordings.base import Source
from edge_perception.system.terminal import with_progress
from edge_perception.tools.training.synthetic.poses import POSES
from edge_perception.tools.training.synthetic.scenes import SceneOptions, compose_scene

SIZES = 12, 16, 24, 32, 48, 64, 96  # pixels along a body
FOUND_IOU = 0.25  # enough to lead a searcher to the person
_MAX_PICTURES = 40  # of each source

Detect = Callable[[np.ndarray], Detections]  # gives the people at the threshold


class RecallReport(NamedTuple):
    recall: Recall
    people: dict[str, int]  # by pose, at all sizes together
    false_boxes: dict[str, tuple[int, int]]  # by source: the boxes, and the frames


def measure_recall(
    detect: Detect, grounds: Sequence[Source], size: tuple[int, int], scenes: int
) -> RecallReport:
    """Plants `scenes` pictures for each of SIZES. Everyone of whom anything is in view counts."""
    random, false_boxes, backgrounds = np.random.default_rng(0), {}, []
    for ground in grounds:
        frames = list(_frames_of(ground, size))
        counts = [len(detect(frame)) for frame in with_progress(frames, ground.name, len(frames))]
        false_boxes[ground.name] = sum(counts), len(frames)
        backgrounds.append([frames[row].copy() for row in random.choice(len(frames), scenes)])
    found: dict[tuple[str, int], list[bool]] = defaultdict(list)
    trials = [(length, number) for length in SIZES for number in range(scenes)]
    for length, number in with_progress(trials, "scenes", len(trials)):
        options = SceneOptions(thermal_share=0, animals=True, pixels_per_m=length / PERSON_M)
        background = backgrounds[number % len(backgrounds)][number]
        scene = compose_scene(background, np.zeros((0, 4)), options, random)
        truths = np.array([person.box for person in scene.people], float).reshape(-1, 4)
        overlaps = iou(truths, detect(scene.picture).boxes).max(axis=1, initial=0)
        for person, overlap in zip(scene.people, overlaps.tolist(), strict=True):
            found[person.pose, length].append(overlap >= FOUND_IOU)

    def shares(poses: Sequence[str]) -> tuple[float, ...]:
        by_size = ([hit for pose in poses for hit in found[pose, length]] for length in SIZES)
        return tuple(round(sum(hits) / max(1, len(hits)), 3) for hits in by_size)

    people = {pose: sum(len(found[pose, length]) for length in SIZES) for pose in POSES}
    by_pose = {pose: shares([pose]) for pose in POSES if all(found[pose, n] for n in SIZES)}
    boxes, frame_count = np.sum(list(false_boxes.values()), axis=0).tolist()
    recall = Recall(SIZES, shares(list(POSES)), by_pose, round(boxes / frame_count, 4))
    return RecallReport(recall, people, false_boxes)


def _frames_of(ground: Source, size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Cuts evenly spread pictures into frames of `size`, at their own resolution."""
    (width, height), step = size, -(-(ground.count or 1) // _MAX_PICTURES)
    for frame in ground:
        if frame.number % step:
            continue
        if frame.number >= step * _MAX_PICTURES:
            return
        pixels = frame.decoded.picture.full_bgr()
        if pixels.shape[1] < width or len(pixels) < height:
            raise UserError(f"{frame.name} is smaller than the model's input, {width}x{height}")
        for top in range(0, len(pixels) - height + 1, height):
            for left in range(0, pixels.shape[1] - width + 1, width):
                yield pixels[top : top + height, left : left + width]
