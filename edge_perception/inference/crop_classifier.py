"""The second opinion: a logistic regression on DINOv2's features of a crop around a box."""

import json
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from edge_perception.errors import UserError
from edge_perception.inference.backends import CPU_BACKENDS, load_backend
from edge_perception.inference.catalog import SHIPPED_FOLDER, cached_file
from edge_perception.inference.hub import HubModel
from edge_perception.inference.known_models import PERSON_AERIAL
from edge_perception.inference.selection import Say
from edge_perception.inference.windows import cut_windows, squares_around

CONTEXT, SIDE = 1.6, 98  # a crop is a square of that many times the box's longer side
HEAD_FILE = "crop-classifier.json"
BACKBONE = HubModel(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    {"model.safetensors": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"},
    "copy the cache's `models` folder from another machine",
)
_FEATURES = 768


class Head(msgspec.Struct, frozen=True):
    """The content of a head's file."""

    format_version: Literal[1]
    weights: Annotated[tuple[float, ...], msgspec.Meta(min_length=_FEATURES, max_length=_FEATURES)]
    bias: float


class CropEncoder:
    """Runs the backbone on the CPU. Its first use downloads it. Not thread-safe."""

    def __init__(self, threads: int, say: Say) -> None:
        path = cached_file(f"dinov2-small-{SIDE}", lambda draft: _write_backbone(draft, say))
        reasons = []
        for name in CPU_BACKENDS:
            try:
                backend = load_backend(name)
            except UserError as error:
                reasons.append(str(error))
                continue
            precision = "bf16" if "bf16" in backend.precisions() else "fp32"
            self._session = backend.open_session(precision, threads, path, None)
            return
        raise UserError("; ".join(reasons))

    def features(self, picture: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        squares = squares_around(np.reshape(boxes, (-1, 4)), CONTEXT)
        crop, rows = np.empty((1, SIDE, SIDE, 3), np.uint8), np.empty((len(squares), _FEATURES))
        for square, row in zip(squares, rows, strict=True):
            cut_windows(picture, square[None], crop)
            row[:] = self._session.run({"crop": crop})["features"][0]
        return rows


class CropClassifier:
    """Says how likely it is that a box shows a person. Not thread-safe."""

    def __init__(self, encoder: CropEncoder, head: Head) -> None:
        self._encoder, self._weights, self._bias = encoder, np.array(head.weights), head.bias

    @classmethod
    def load(
        cls, head: Path | None = None, threads: int = 1, say: Say = lambda text: None
    ) -> "CropClassifier":
        """Opens the shipped head, or one that `distill --crops` made. Raises UserError."""
        path = head or SHIPPED_FOLDER / PERSON_AERIAL
        path = path / HEAD_FILE if path.is_dir() else path
        try:
            stored = msgspec.convert(json.loads(path.read_bytes()), Head)
        except (OSError, ValueError, msgspec.ValidationError) as error:
            raise UserError(f"{path} is not a crop classifier's head: {error}") from None
        return cls(CropEncoder(threads, say), stored)

    def score(self, picture: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Returns a probability for each box, given as corners in a BGR picture."""
        logits = self._encoder.features(picture, boxes) @ self._weights + self._bias
        return 0.5 + 0.5 * np.tanh(logits / 2)


def combined(detector_scores: np.ndarray, opinions: np.ndarray) -> np.ndarray:
    """Gives boxes the score that both imply: the geometric mean."""
    return np.sqrt(np.multiply(detector_scores, opinions))


def _write_backbone(path: Path, say: Say) -> None:
    from safetensors.numpy import load_file

    from edge_perception.inference.dinov2 import build_dinov2

    say(f"downloading {BACKBONE.repository} from Hugging Face (88 MB); this happens once")
    weights = load_file(BACKBONE.download("model.safetensors"))
    path.write_bytes(build_dinov2(weights, SIDE).SerializeToString())
