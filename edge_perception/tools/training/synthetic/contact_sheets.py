"""Pictures that show a user what was planted, and what was mined as a hard negative."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from edge_perception.tools.training.examples import Example

_CELL, _COLUMNS, _ROWS = 128, 12, 8
_CONTEXT = 1.8  # a crop's side, in longer sides of its box
_GREEN, _WHITE, _BLACK = (0, 255, 0), (255, 255, 255), (0, 0, 0)


def write_people_sheet(path: Path, scenes: Sequence[Example]) -> None:
    """Shows one person from each of many scenes, captioned with the scene's file."""
    scenes = [scene for scene in scenes if scene.certain.any()]
    rows = np.unique(np.linspace(0, len(scenes), _COLUMNS * _ROWS, endpoint=False).astype(int))
    chosen = [scenes[row] for row in rows] if scenes else []
    crops = (captioned_crop(s.pixels(), s.boxes[s.certain][0], s.path.name) for s in chosen)
    write_sheet(path, crops)


def write_hard_negative_sheet(path: Path, grounds: Sequence[Example]) -> None:
    """Shows false boxes, the confident ones first, captioned with where they are in the source."""
    # A picture's boxes are in the order of their scores.
    ranked = sorted(
        (not certain, rank, row)
        for row, ground in enumerate(grounds)
        for rank, certain in enumerate(ground.certain)
    )
    chosen = sorted((row, rank) for _, rank, row in ranked[: _COLUMNS * _ROWS])
    crops = []
    for row, places in groupby(chosen, key=lambda place: place[0]):
        ground, pixels = grounds[row], grounds[row].pixels()
        crops += [captioned_crop(pixels, ground.boxes[rank], ground.origin) for _, rank in places]
    write_sheet(path, crops)


def captioned_crop(pixels: np.ndarray, box: np.ndarray, caption: str) -> np.ndarray:
    scale = _CELL / (_CONTEXT * (box[2:] - box[:2]).max())
    shift = _CELL / 2 - scale * (box[:2] + box[2:]) / 2
    matrix = np.column_stack([np.eye(2) * scale, shift + (scale - 1) / 2])
    crop = cv2.warpAffine(pixels, matrix, (_CELL, _CELL))
    left, top, right, bottom = (box * scale + np.tile(shift, 2)).round().astype(int).tolist()
    cv2.rectangle(crop, (left - 1, top - 1), (right, bottom), _GREEN)
    crop[-13:] = _BLACK
    cv2.putText(crop, caption[-18:], (2, _CELL - 3), cv2.FONT_HERSHEY_SIMPLEX, 0.36, _WHITE)
    return crop


def write_sheet(path: Path, crops: Iterable[np.ndarray]) -> None:
    cells = list(crops)
    rows = max(1, -(-len(cells) // _COLUMNS))
    sheet = np.zeros((rows * _CELL, _COLUMNS * _CELL, 3), np.uint8)
    for number, cell in enumerate(cells):
        top, left = (_CELL * index for index in divmod(number, _COLUMNS))
        sheet[top : top + _CELL, left : left + _CELL] = cell
    path.write_bytes(cv2.imencode(".jpg", sheet)[1].tobytes())
