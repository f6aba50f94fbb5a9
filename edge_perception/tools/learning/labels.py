"""Turns operators' decisions into labels, and leaves out each dismissal that may be of a person."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_perception.errors import BadFrameError
from edge_perception.imaging.labels import PERSON, class_of
from edge_perception.mapping.entries import CONFIRMED, DISMISSED
from edge_perception.mapping.fusion import Target, in_order_found
from edge_perception.mapping.pictures import decode_picture, subject_of
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.stored_missions import StoredMission
from edge_perception.mapping.wide_pictures import read_wide_picture

_DUPLICATE_M = 15.0  # at most; a recorded flight without a heading has radii of 100 m
_LIKELY_OPINION = 0.5
_MIN_BOX = 4
_HELD_OUT_EVERY = 5


class Crop(NamedTuple):
    """An image of a candidate, and the candidate's corners in that image."""

    bgr: np.ndarray
    box: np.ndarray


class Label(NamedTuple):
    """One image of a candidate that an operator has decided on."""

    id: str  # the candidate's
    crop: Crop
    jpeg: bytes
    folder: Path  # the mission's

    def surroundings(self) -> Crop | None:
        """Reads the wider image, which only a recorded flight has."""
        if not (jpeg := read_wide_picture(self.folder, self.jpeg)):
            return None
        bgr, subject = cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1), subject_of(jpeg)
        return Crop(bgr, np.array(subject.box, float)) if bgr is not None and subject else None


@dataclass
class Labels:
    confirmed: list[Label] = field(default_factory=list)
    dismissed: list[Label] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # dismissals, by reason

    def split_dismissed(self) -> tuple[list[Label], list[Label]]:
        """Returns those to fit on, and a fifth that is held out. The images alone decide which."""
        shuffled = sorted(self.dismissed, key=lambda label: zlib.crc32(label.jpeg))
        fitted = [label for row, label in enumerate(shuffled) if row % _HELD_OUT_EVERY]
        return fitted, shuffled[::_HELD_OUT_EVERY]

    def __str__(self) -> str:
        confirmed = len({label.id for label in self.confirmed})
        lines = [f"labels: {confirmed} confirmed and {len(self.dismissed)} dismissed candidates"]
        lines += [f"dismissals left out: {n} {why}" for why, n in self.left_out.most_common()]
        return "\n".join(lines)


def read_labels(missions: Sequence[StoredMission]) -> Labels:
    labels = Labels()
    for mission in missions:
        people = [t for t in in_order_found(mission.map.all()) if class_of(t.label) == PERSON]
        confirmed = [target for target in people if target.status == CONFIRMED]
        for target in confirmed:
            labels.confirmed += _labels_of(target, target.pictures, mission.folder)
        for target in (target for target in people if target.status == DISMISSED):
            # The console shows this image first, and the operator may not have seen the others.
            shown = list(_labels_of(target, target.pictures[:1], mission.folder))
            if why := _why_in_doubt(target, confirmed) or ("" if shown else "without an image"):
                labels.left_out[why] += 1
            else:
                labels.dismissed += shown
    # A copy of a mission would put the same image on both sides of the split.
    labels.dismissed = list({label.jpeg: label for label in labels.dismissed}.values())
    return labels


def _why_in_doubt(dismissed: Target, confirmed: Sequence[Target]) -> str:
    if dismissed.notes:
        return "with a note, which may say that it is a rescuer"
    if any(record.walked for record in dismissed.records):
        return "that moved"
    if any(_may_be_same(dismissed, target) for target in confirmed):
        return "near a confirmed person, of whom it may be a duplicate"
    if (dismissed.opinion or 0) >= _LIKELY_OPINION:
        return "that the second opinion takes for a person"
    return ""


def _may_be_same(one: Target, other: Target) -> bool:
    if not (one.has_position and other.has_position):
        return False
    offset = Plane((one.latitude, one.longitude)).to_metres(other.latitude, other.longitude)
    return math.hypot(*offset) <= min(one.uncertainty_m + other.uncertainty_m, _DUPLICATE_M)


def _labels_of(target: Target, pictures: Sequence[bytes], folder: Path) -> Iterator[Label]:
    """Skips a damaged image, and a released drone's, which has no box."""
    for jpeg in pictures:
        try:
            bgr, subject = decode_picture(jpeg), subject_of(jpeg)
        except BadFrameError:
            continue
        box = np.minimum(subject.box if subject else 0, bgr.shape[1::-1] * 2).astype(float)
        if (box[2:] - box[:2]).min() >= _MIN_BOX:
            yield Label(target.id, Crop(bgr, box), jpeg, folder)
