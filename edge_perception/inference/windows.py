"""The window network: a second look at small squares around a model's uncertain boxes."""

import cv2
import numpy as np

from edge_perception.inference.backends import Network
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.decoders import Candidates, window_logits
from edge_perception.inference.preprocessing import BORDER_GREY
from edge_perception.inference.window_cache import WindowCache

_ALIASING_RATIO = 1.5  # a window that shrinks by more is sampled at twice its size, and halved
_FINAL_STAGE_CALLS = 5  # of the window network, which take about as long on a CPU


class WindowRefiner:
    """Rescores and adjusts the small uncertain boxes. The final stage is only for the others."""

    def __init__(self, bundle: Bundle, network: Network) -> None:
        assert bundle.windows
        self._spec, self._network = bundle.windows, network
        self.lowest_score, self._sure_score = bundle.stages[0].exit.doubt
        self.cache: WindowCache | None = None  # only for a CPU, which runs one window at a time

    def needs_final_stage(self, early: Candidates) -> bool:
        """Whether an uncertain box is too large for a window, or there are too many."""
        uncertain, small = self._masks(early)
        return bool((uncertain & ~small).any() or uncertain.sum() > self._spec.limit)

    def work(self, early: Candidates) -> int:
        """What the final exit will cost, in calls of the window network."""
        calls = -(-len(self._rows(early)) // len(self._network.windows))
        return calls + (_FINAL_STAGE_CALLS if self.needs_final_stage(early) else 0)

    def refined(self, picture: np.ndarray, ranked: Candidates, background: bool) -> Candidates:
        """Returns the boxes of one input picture, after a look at those that get a window."""
        spec = self._spec
        if not len(rows := self._rows(ranked)):
            return ranked
        squares = squares_around(ranked.boxes[rows], spec.context, spec.margin)
        squares, table = self._look_up_or_run(picture, squares, background)
        seen = window_logits(table)
        boxes, scores, classes = (column.copy() for column in ranked[:3])
        seen_boxes = seen.boxes * squares[:, 2:] + squares[:, [0, 1, 0, 1]]
        boxes[rows] += spec.weight * (seen_boxes - boxes[rows])
        # Scaled so that an uncertain box never outranks a sure one, which got no window.
        scores[rows] *= (seen.scores * self._sure_score / scores[rows]) ** spec.weight
        classes[rows] = seen.classes
        return Candidates(boxes, scores, classes, seen.class_count)

    def _look_up_or_run(
        self, picture: np.ndarray, squares: np.ndarray, background: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the network's row for each square, and the squares that those are really for."""
        if not self.cache:
            return squares, self._run(picture, squares, background)
        results = []
        for square in squares.tolist():
            if not (result := self.cache.find(picture, square)):
                result = square, self._run(picture, np.array([square]), background)[0]
                self.cache.add(picture, *result)
            results.append(result)
        return np.array([square for square, _ in results]), np.array([row for _, row in results])

    def _run(self, picture: np.ndarray, squares: np.ndarray, background: bool) -> np.ndarray:
        tables, network, step = [], self._network, len(self._network.windows)
        for start in range(0, len(squares), step):
            cut_windows(picture, squares[start : start + step], network.windows)
            tables.append(network.run_windows(background).reshape(step, -1).copy())
        return np.concatenate(tables)[: len(squares)]

    def _rows(self, ranked: Candidates) -> np.ndarray:
        """In a crowd, the faintest get no window, and keep their scores."""
        return np.logical_and(*self._masks(ranked)).nonzero()[0][: self._spec.limit]

    def _masks(self, found: Candidates) -> tuple[np.ndarray, np.ndarray]:
        uncertain = (found.scores >= self.lowest_score) & (found.scores < self._sure_score)
        return uncertain, longer_sides(found.boxes) <= self._spec.max_box


def longer_sides(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def squares_around(boxes: np.ndarray, context: float, margin: float = 0) -> np.ndarray:
    """Returns the left, top and side of a square around each box."""
    sides = longer_sides(boxes)[:, None] * context + margin
    return np.hstack([(boxes[:, :2] + boxes[:, 2:] - sides) / 2, sides])


def cut_windows(picture: np.ndarray, squares: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Scales each square of a BGR picture into a row of `out`, with grey beyond the picture."""
    size = out.shape[1]
    for (left, top, side), window in zip(squares.tolist(), out, strict=False):
        if side > _ALIASING_RATIO * size:
            twice = _sample(picture, left, top, side, 2 * size)
            cv2.resize(twice, (size, size), window, interpolation=cv2.INTER_AREA)
        else:
            window[:] = _sample(picture, left, top, side, size)
    return out


def _sample(picture: np.ndarray, left: float, top: float, side: float, size: int) -> np.ndarray:
    step = side / size
    # OpenCV counts from the middle of a pixel, and boxes from its corner.
    to_picture = np.array([[step, 0, left + (step - 1) / 2], [0, step, top + (step - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        picture, to_picture, (size, size), flags=flags, borderValue=(BORDER_GREY,) * 3
    )
