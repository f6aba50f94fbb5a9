"""The window network's first weights: those of a ResNet-18 that was trained on ImageNet."""

import numpy as np
from safetensors.numpy import load_file

from edge_perception.inference.graphs.transformer import RGB_MEAN, RGB_STD
from edge_perception.inference.hub import HubModel
from edge_perception.tools.training import architecture
from edge_perception.tools.training.architecture import LAYERS, WINDOW, Weights, group_of

SOURCE = HubModel(
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    {"model.safetensors": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"},
    "start from a model that has a window network",
)
# Each layer's convolution and batch normalisation there. The layers after these start at random.
_NAMES = {
    "window4": ("conv1", "bn1"),
    "window_body4_inner": ("layer1.0.conv1", "layer1.0.bn1"),
    "window_body4": ("layer1.0.conv2", "layer1.0.bn2"),
    "window_down8_skip": ("layer2.0.downsample.0", "layer2.0.downsample.1"),
    "window_down8_inner": ("layer2.0.conv1", "layer2.0.bn1"),
    "window_down8": ("layer2.0.conv2", "layer2.0.bn2"),
    "window_body8_inner": ("layer2.1.conv1", "layer2.1.bn1"),
    "window_body8": ("layer2.1.conv2", "layer2.1.bn2"),
    "window_down16_skip": ("layer3.0.downsample.0", "layer3.0.downsample.1"),
    "window_down16_inner": ("layer3.0.conv1", "layer3.0.bn1"),
    "window_down16": ("layer3.0.conv2", "layer3.0.bn2"),
}
_EPSILON = 1e-5


def resnet_weights() -> Weights:
    """Downloads the weights, folds their normalisation, and keeps the strongest channels."""
    stored = load_file(SOURCE.download("model.safetensors"))
    kept = {WINDOW: np.array([2, 1, 0])}  # its colours are RGB
    for name, (_, norm) in _NAMES.items():  # of layers that are added together, the last decides
        strongest = np.argsort(-np.abs(stored[f"{norm}.weight"]), kind="stable")
        kept[group_of(name)] = np.sort(strongest[: LAYERS[name].width])
    weights = {}
    for name, (convolution, norm) in _NAMES.items():
        scale = stored[f"{norm}.weight"] / np.sqrt(stored[f"{norm}.running_var"] + _EPSILON)
        kernel = stored[f"{convolution}.weight"] * scale[:, None, None, None]
        bias = stored[f"{norm}.bias"] - stored[f"{norm}.running_mean"] * scale
        if LAYERS[name].source == WINDOW:
            kernel = kernel / RGB_STD[:, None, None]
            bias = bias + kernel.sum(axis=(2, 3)) @ (architecture.PIXEL_ZERO - RGB_MEAN)
            kernel = kernel / architecture.PIXEL_STEP
        rows, columns = kept[group_of(name)], kept[group_of(LAYERS[name].source)]
        weights[name] = kernel[rows][:, columns].astype(np.float32), bias[rows].astype(np.float32)
    return weights
