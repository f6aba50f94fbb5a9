"""Makes a model's input from a frame."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from edge_perception.imaging.boxes import undo_rotation
from edge_perception.imaging.buffers import scratch
from edge_perception.imaging.frame import Frame
from edge_perception.inference.bundle import Input

_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
BORDER_GREY = 114  # what every YOLO is trained with
# A model that picks its 300 best cells needs that many.
_MIN_LETTERBOX_SIDE = 128


class Layout(NamedTuple):
    """The size of the model's input, and where the upright picture lies in it."""

    width: int
    height: int
    left: int
    top: int
    columns: int
    rows: int


def layout_of(spec: Input, frame: Frame) -> Layout:
    upright_size = frame.size[::-1] if frame.rotation_deg % 180 else frame.size
    return _layout(spec, *upright_size)


def boxes_in_input(boxes: np.ndarray, frame: Frame, layout: Layout) -> np.ndarray:
    """Converts boxes from the frame's pixels to those of the model's input."""
    upright = undo_rotation(boxes / (frame.size * 2), -frame.rotation_deg % 360)
    return upright * ((layout.columns, layout.rows) * 2) + (layout.left, layout.top) * 2


def size_range(spec: Input) -> tuple[tuple[int, int], tuple[int, int]]:
    """The smallest and the largest width and height that any frame can give."""
    if spec.resize == "fit":
        longest = _layout(spec, max(spec.width, spec.height), 1).width
        return (spec.multiple, spec.multiple), (longest, longest)
    size = spec.width, spec.height
    if spec.resize == "stretch":
        return size, size
    return (_padded(spec, 1, spec.width), _padded(spec, 1, spec.height)), size


def fill_input(out: np.ndarray, layout: Layout, frame: Frame) -> None:
    _, _, left, top, columns, rows = layout
    inside = out[top : top + rows, left : left + columns]
    if inside.shape != out.shape:
        out[:top] = out[top + rows :] = BORDER_GREY
        out[:, :left] = out[:, left + columns :] = BORDER_GREY
    if frame.rotation_deg:
        shape = (columns, rows, 3) if frame.rotation_deg % 180 else inside.shape
        mounted = frame.picture.bgr(scratch("as mounted", shape))
        cv2.rotate(mounted, _ROTATIONS[frame.rotation_deg], inside)
    else:
        frame.picture.bgr(inside)


def model_input(spec: Input, frame: Frame) -> np.ndarray:
    """Makes the model's input for one frame, as a newly allocated batch of one."""
    layout = layout_of(spec, frame)
    batch = np.empty((1, layout.height, layout.width, 3), np.uint8)
    fill_input(batch[0], layout, frame)
    return batch


@lru_cache(maxsize=64)
def _layout(spec: Input, width: int, height: int) -> Layout:
    if spec.resize == "stretch":
        return Layout(spec.width, spec.height, 0, 0, spec.width, spec.height)
    if spec.resize == "fit":
        box, size, cell = (spec.width, spec.height), (width, height), spec.multiple
        scale = min(max(box) / max(size), min(box) / min(size))
        # Rounding to whole cells stretches by a few percent. Padding would cost time and accuracy.
        columns, rows = (max(1, round(side * scale / cell)) * cell for side in size)
        return Layout(columns, rows, 0, 0, columns, rows)
    scale = min(spec.width / width, spec.height / height)
    columns, rows = (max(1, round(side * scale)) for side in (width, height))
    width, height = _padded(spec, columns, spec.width), _padded(spec, rows, spec.height)
    if spec.resize == "corner":
        return Layout(width, height, 0, 0, columns, rows)
    return Layout(width, height, (width - columns) // 2, (height - rows) // 2, columns, rows)


def _padded(spec: Input, side: int, full_side: int) -> int:
    if spec.multiple == 1:
        return full_side
    return min(full_side, -(-max(side, _MIN_LETTERBOX_SIDE) // spec.multiple) * spec.multiple)
