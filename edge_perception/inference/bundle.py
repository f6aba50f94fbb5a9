"""A model bundle: a versioned manifest beside one ONNX file per stage and precision."""

import hashlib
import json
import math
import shutil
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert, to_builtins

from edge_perception.errors import UserError
from edge_perception.imaging.labels import Aliases, class_of, normalise_label
from edge_perception.inference.decoders import DECODERS
from edge_perception.system.files import sha256_of

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
RESIZES = ("stretch", "fit", "letterbox", "corner")
_MAX_MANIFEST_BYTES = 4 << 20
MAX_SIDE = 8192

_Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
_Fraction = Annotated[float, Meta(ge=0, le=1)]
_Names = Annotated[tuple[str, ...], Meta(min_length=1)]


class Input(Struct, frozen=True):
    """The picture that the first stage takes: uint8, BGR, NHWC."""

    name: str
    width: _Side
    height: _Side
    resize: str  # one of RESIZES; docs/bundles.md explains them
    multiple: _Side = 1  # above 1, the graph takes any size whose sides are multiples of this
    batched: bool = False  # the graph takes several pictures at once

    def __post_init__(self) -> None:
        _check_choice("resize", self.resize, RESIZES)


class Exit(Struct, frozen=True):
    """How to decode a stage's outputs into detections."""

    decoder: str
    outputs: _Names
    threshold: _Fraction
    doubt: tuple[_Fraction, _Fraction] = (0, 1)  # uncertain scores, which call for the next stage
    # None for a model that needs no NMS. A manifest says so by leaving it out, not with null.
    nms_iou: _Fraction = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        _check_choice("decoder", self.decoder, DECODERS)
        if self.doubt[0] > self.doubt[1]:
            raise ValueError("`doubt` must give its lower score first")


class Windows(Struct, frozen=True):
    """A network that looks only at squares around a two-stage model's small uncertain boxes."""

    files: Mapping[str, str]  # as a stage's
    input: str  # the name of a tensor: uint8, BGR, NHWC
    output: str
    size: Annotated[int, Meta(ge=8, le=512)]  # the side that each square is scaled to
    # A square's side is this many times its box's longer one, plus a margin in the input's pixels.
    context: Annotated[float, Meta(ge=1, le=16)]
    margin: Annotated[float, Meta(ge=0, le=MAX_SIDE)]
    max_box: _Side  # a longer uncertain box calls for the final stage instead
    limit: Annotated[int, Meta(ge=1, le=256)]  # for one picture
    weight: _Fraction  # of a window's box and score, in a mean with those that the stages gave

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """That of all the windows that one picture can have."""
        return self.limit, self.size, self.size, 3


class Recall(Struct, frozen=True):
    """The share of people that one picture finds at the bundle's threshold, as measured."""

    sizes: Annotated[tuple[float, ...], Meta(min_length=1)]  # a body's length, in input pixels
    overall: tuple[_Fraction, ...]  # at each size
    by_pose: Mapping[str, tuple[_Fraction, ...]]
    false_boxes_per_frame: Annotated[float, Meta(ge=0)]

    def __post_init__(self) -> None:
        if any(len(row) != len(self.sizes) for row in (self.overall, *self.by_pose.values())):
            raise ValueError("`overall` and each of `by_pose` must have a share for each size")
        if not all(0 < a < b < math.inf for a, b in pairwise([self.sizes[0] / 2, *self.sizes])):
            raise ValueError("`sizes` must be positive, and in ascending order")


class Stage(Struct, frozen=True):
    """A part of the model that ends in an exit."""

    name: str
    files: Mapping[str, str]  # by variant: fp32, int8 or uint8
    exit: Exit


class Bundle(Struct, frozen=True, dict=True):
    """A validated manifest, and the folder that holds its files."""

    folder: Path
    name: str
    licence: str
    labels: _Names  # an empty one marks a class that is never reported
    input: Input
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1)]
    sha256: Mapping[str, Any]  # by file name
    manifest: Mapping[str, Any]  # as it was read
    hash: str  # of the manifest, and so of every file
    windows: Windows | None = None
    recall: Recall | None = None

    def __post_init__(self) -> None:
        if self.windows and len(self.stages) != 2:
            raise ValueError("a model with `windows` must have two stages")
        for name in (name for part in self.parts for name in part.files.values()):
            if Path(name).name != name:
                raise ValueError(f"{name!r} in `files` must be a file in the bundle's own folder")
            if name not in self.sha256:
                raise ValueError(f"`sha256` has no entry for {name!r}")
        if not self.variants & {"fp32", "int8", "uint8"}:
            raise ValueError("`files` must have fp32 in every stage, or int8 in every stage")

    @property
    def threshold(self) -> float:
        return self.stages[-1].exit.threshold

    @property
    def parts(self) -> tuple[Stage | Windows, ...]:
        """Everything that has files."""
        return (*self.stages, self.windows) if self.windows else self.stages

    @property
    def variants(self) -> set[str]:
        return set.intersection(*(set(part.files) for part in self.parts))

    @cached_property
    def quality(self) -> float:
        """The accuracy as guessed from the weights' size, like AP50: 45 for 7 MB, 72 for 160 MB."""
        variant = min(self.variants, key=lambda name: (name != "fp32", name))
        size = sum((self.folder / part.files[variant]).stat().st_size for part in self.parts)
        float_scale = 2 if self.windows else 1  # such a bundle stores its kernels in FP16
        size *= float_scale if variant == "fp32" else 4
        return min(max(round(28 + 20 * math.log10(size / 1e6)), 0), 100)

    def verified_file(self, part: Stage | Windows, variant: str | None) -> Path:
        if variant is None or variant not in part.files:
            raise UserError(f"{self.name} has no file for that precision")
        path = self.folder / part.files[variant]
        if not path.is_file() or sha256_of(path) != self.sha256[path.name]:
            raise UserError(
                f"{path} is missing, or doesn't match its SHA-256 in the manifest. "
                "Copy the bundle again or, if it is in the cache, delete its folder"
            )
        return path

    def verify_files(self) -> list[Path]:
        return [self.verified_file(part, name) for part in self.parts for name in part.files]

    def copy_windows_to(self, folder: Path) -> None:
        """Copies any window network's files, for a bundle that is derived from this one."""
        if self.windows:
            for variant in self.windows.files:
                shutil.copy(self.verified_file(self.windows, variant), folder)

    def resolve_labels(self, classes: Collection[str], aliases: Aliases = ()) -> tuple[str, ...]:
        """Gives the model's own labels for `classes`. Raises UserError for one that it lacks."""
        labels, resolved = list(filter(None, self.labels)), []
        for name in classes:
            same = [x for x in labels if class_of(x, aliases) == class_of(name, aliases)]
            if not same:
                known = {normalise_label(label): label for label in labels}
                close = get_close_matches(normalise_label(name), known, n=1)
                listed = f"it has {', '.join(labels)}. class_aliases joins two names"
                hint = f"did you mean {known[close[0]]!r}?" if close else listed
                raise UserError(f"classes: {self.name} has no class {name!r}; {hint}")
            # Only a class's common name takes in the labels that the model tells apart.
            exact = [label for label in same if normalise_label(label) == normalise_label(name)]
            resolved += (
                exact if exact and normalise_label(name) != class_of(name, aliases) else same
            )
        return tuple(dict.fromkeys(resolved))


def read_bundle(folder: Path) -> Bundle:
    path = folder / MANIFEST
    try:
        if path.stat().st_size > _MAX_MANIFEST_BYTES:
            raise ValueError(f"it is larger than {_MAX_MANIFEST_BYTES >> 20} MB")
        return _parse(folder, json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise UserError(f"{folder} is not a model bundle: it has no {MANIFEST}") from None
    except (OSError, ValueError, ValidationError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from None


def write_bundle(folder: Path, manifest: Mapping[str, Any]) -> Bundle:
    """Adds the manifest, which may contain structs, to a folder of ONNX files."""
    parts = [*manifest["stages"], *filter(None, [to_builtins(manifest.get("windows"))])]
    names = [name for part in parts for name in part["files"].values()]
    hashes = {name: sha256_of(folder / name) for name in names}
    whole = {"format_version": FORMAT_VERSION, **manifest, "sha256": hashes}
    (folder / MANIFEST).write_text(json.dumps(whole, indent=1, default=to_builtins) + "\n")
    return read_bundle(folder)


class _Versioned(Struct):
    format_version: int


def _parse(folder: Path, manifest: Any) -> Bundle:
    if (version := convert(manifest, _Versioned).format_version) != FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, and this release reads {FORMAT_VERSION}; "
            "upgrade edge_perception"
        )
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
    return convert({**manifest, "folder": folder, "manifest": manifest, "hash": digest}, Bundle)


def _check_choice(field: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"`{field}` is {value!r}, and this release knows {', '.join(choices)}")
