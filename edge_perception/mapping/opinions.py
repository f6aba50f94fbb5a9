"""Chooses the pictures that need a second opinion, and scores them."""

from collections.abc import Callable, Mapping

import numpy as np

from edge_perception.errors import BadFrameError
from edge_perception.imaging.labels import PERSON, class_of
from edge_perception.mapping.entries import Key, Opinion
from edge_perception.mapping.pictures import decode_picture, score_of, subject_of
from edge_perception.mapping.store import MissionStore

# Takes a BGR picture and N x 4 corners, and says how likely each box shows a person.
ScoreBoxes = Callable[[np.ndarray, np.ndarray], np.ndarray]


class OpinionQueue:
    """A mission's pictures of people that no station has scored yet."""

    def __init__(self, store: MissionStore) -> None:
        self.store = store
        self.waiting: list[Key] = []  # the detector's best last
        self._known: set[Key] = set()
        self._additions = -1

    def take(self, count: int) -> dict[Key, bytes]:
        store, taken = self.store, dict[Key, bytes]()
        if self._additions != store.additions:
            self._additions, new = store.additions, store.pictures.keys() - self._known
            self._known = set(store.pictures)
            self.waiting = [key for key in self.waiting if key in store.pictures]
            self.waiting += filter(self._needs_opinion, new)
            self.waiting.sort(key=lambda key: score_of(store.pictures[key]))
        while self.waiting and len(taken) < count:
            if self._needs_opinion(key := self.waiting.pop()):
                taken[key] = store.pictures[key]
        return taken

    def _needs_opinion(self, picture: Key) -> bool:
        """A released drone's picture has no box and too little around it, and so gets none."""
        store = self.store
        if picture not in store.pictures or not subject_of(store.pictures[picture]):
            return False
        record = store.record_pictured[picture]
        annotations = store.annotations.get(record, {}).values()
        if any(isinstance(each, Opinion) and each.picture == picture for each in annotations):
            return False
        return record not in store.records or class_of(store.records[record][0].label) == PERSON


def score_pictures(pictures: Mapping[Key, bytes], score: ScoreBoxes) -> dict[Key, float]:
    """Returns an opinion on each picture that can be read. Safe on any thread."""
    opinions = {}
    for key, jpeg in pictures.items():
        try:
            bgr, subject = decode_picture(jpeg), subject_of(jpeg)
        except BadFrameError:
            continue
        box = np.minimum(subject.box if subject else 0, bgr.shape[1::-1] * 2).astype(np.float32)
        if (box[2:] > box[:2]).all() and np.isfinite(chance := score(bgr, box[None])[0]):
            opinions[key] = float(chance)
    return opinions
