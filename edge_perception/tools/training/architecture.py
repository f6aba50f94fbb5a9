"""The student's layers, as a table from which the torch module and the ONNX files are made.

All are dense convolutions with ReLU, which run near a CPU's peak in INT8; depthwise ones don't.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from edge_perception.inference.bundle import Windows

PICTURE, WINDOW = INPUTS = "picture", "window"
WINDOWS = Windows(
    {}, WINDOW, "windows", size=64, context=1.4, margin=16, max_box=112, limit=16, weight=0.6
)
WINDOW_DOUBT = 0.1, 0.6  # the scores that get a window; calibration raises the lower one
BOX_CHANNELS = 4  # a head gives a box's centre and the logarithm of its size, then the classes
PIXEL_ZERO, PIXEL_STEP = 114, 1 / 64  # the first layer takes (pixel - zero) * step
# Each layer's kernel and bias, with batch normalisation folded in.
Weights = Mapping[str, tuple[np.ndarray, np.ndarray]]


class Layer(NamedTuple):
    """One convolution, and the layers that feed it."""

    name: str
    source: str
    width: int  # before pruning; 0 for a head
    kernel: int = 3
    stride: int = 1
    skip: str = ""  # a layer whose output is added before the ReLU
    upsampled: bool = False  # that layer has half the resolution, so is upsampled first
    pooled: bool = False  # a 3x3 maximum with a stride of 2 follows
    linear: bool = False  # no ReLU follows

    @property
    def is_head(self) -> bool:
        return not self.width

    @property
    def padding(self) -> int:
        return (self.kernel - self.stride + 1) // 2


def _block(name: str, source: str, inner: int, width: int) -> tuple[Layer, Layer]:
    return Layer(f"{name}_inner", source, inner), Layer(name, f"{name}_inner", width, skip=source)


def _down_block(name: str, source: str, inner: int, width: int) -> tuple[Layer, Layer, Layer]:
    return (
        Layer(f"{name}_skip", source, width, kernel=1, stride=2, linear=True),
        Layer(f"{name}_inner", source, inner, stride=2),
        Layer(name, f"{name}_inner", width, skip=f"{name}_skip"),
    )


def _head(source: str) -> Layer:
    return Layer(f"{source}_head", source, 0, kernel=1)


# A model needn't have "windows". The number in a name is the layer's stride.
STAGES = {
    "early": (
        Layer("stem4", PICTURE, 32, kernel=6, stride=4),
        Layer("down8", "stem4", 48, stride=2),
        *_block("body8", "down8", 48, 48),
        Layer("down16", "body8", 96, stride=2),
        *_block("body16", "down16", 96, 96),
        Layer("early16", "body16", 32),
        Layer("early_mix8", "body8", 32, kernel=1, skip="early16", upsampled=True),
        Layer("early8", "early_mix8", 32),
        *map(_head, ("early8", "early16")),
    ),
    "final": (
        *_block("deep16", "body16", 96, 96),
        Layer("down32", "deep16", 128, stride=2),
        *_block("body32", "down32", 128, 128),
        *_block("deep32", "body32", 128, 128),
        Layer("final32", "deep32", 96),
        Layer("final_mix16", "deep16", 96, kernel=1, skip="final32", upsampled=True),
        Layer("final16", "final_mix16", 64),
        Layer("final_mix8", "body8", 64, kernel=1, skip="final16", upsampled=True),
        Layer("final8", "final_mix8", 48),
        *map(_head, ("final8", "final16", "final32")),
    ),
    # Like the first half of a ResNet-18, so that it can start from pretrained weights.
    "windows": (
        Layer("window4", WINDOW, 64, kernel=7, stride=2, pooled=True),
        *_block("window_body4", "window4", 64, 64),
        *_down_block("window_down8", "window_body4", 128, 128),
        *_block("window_body8", "window_down8", 64, 128),
        *_down_block("window_down16", "window_body8", 128, 192),
        Layer("window64", "window_down16", 64, kernel=4, stride=4),
        _head("window64"),
    ),
}
EXITS = "early", "final"
LAYERS = {layer.name: layer for layers in STAGES.values() for layer in layers}
HEADS = [name for name, layer in LAYERS.items() if layer.is_head]


def stride_of(name: str) -> int:
    if name in INPUTS:
        return 1
    layer = LAYERS[name]
    return layer.stride * (2 if layer.pooled else 1) * stride_of(layer.source)


def layers_in(keys: Iterable[str]) -> dict[str, Layer]:
    """The layers that some weights or parameters are for, in the order in which they run."""
    names = {key.partition(".")[0] for key in keys}
    return {name: layer for name, layer in LAYERS.items() if name in names}


def only_stages(weights: Weights, stages: Iterable[str]) -> Weights:
    wanted = {layer.name for stage in stages for layer in STAGES[stage]}
    return {name: pair for name, pair in weights.items() if name in wanted}


def group_of(name: str) -> str:
    """Names a layer's pruning group: layers that are added together share their channels."""
    return group_of(LAYERS[name].skip) if name in LAYERS and LAYERS[name].skip else name


def heads_of(stage: str) -> list[str]:
    return [layer.name for layer in STAGES[stage] if layer.is_head]
