"""The student in the form that is trained: each layer is followed by batch normalisation."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_perception.tools.training import architecture
from edge_perception.tools.training.architecture import (
    BOX_CHANNELS,
    HEADS,
    LAYERS,
    STAGES,
    Layer,
    Weights,
    layers_in,
)

# By "layer.kernel", "layer.gain" and "layer.bias". A head has no gain.
Parameters = dict[str, Tensor]
_EPSILON = 1e-5
_INITIAL_BOX_CELLS, _INITIAL_WINDOW_SHARE, _INITIAL_SCORE = 3, 0.4, 0.01


def initialise(stages: Iterable[str], classes: int, seed: int) -> Parameters:
    random, parameters = torch.Generator().manual_seed(seed), {}
    for layer in (layer for stage in stages for layer in STAGES[stage]):
        name = layer.name
        inputs = 3 if layer.source in architecture.INPUTS else LAYERS[layer.source].width
        width = layer.width or BOX_CHANNELS + classes
        kernel = unit_rows(torch.randn(width, inputs, layer.kernel, layer.kernel, generator=random))
        bias = torch.zeros(width)
        if layer.is_head:
            kernel *= 0.05
            in_window = layer in STAGES["windows"]
            bias[2:BOX_CHANNELS] = math.log(
                _INITIAL_WINDOW_SHARE if in_window else _INITIAL_BOX_CELLS
            )
            bias[BOX_CHANNELS:] = math.log(_INITIAL_SCORE)
        else:
            parameters[f"{name}.gain"] = torch.full([width], 0.5 if layer.skip else 1.0)
        parameters |= {f"{name}.kernel": kernel, f"{name}.bias": bias}
    return parameters


def unit_rows(kernel: Tensor) -> Tensor:
    return kernel / _row_lengths(kernel)


def forward(parameters: Parameters, pictures: Tensor) -> dict[str, Tensor]:
    """Returns every layer's output for uint8 NHWC pictures. Stateless, so thread-safe."""
    return _run(parameters, pictures, lambda layer, x: _conv_and_norm(parameters, layer, x)[1])


def infer(weights: Weights, pictures: Tensor) -> dict[str, Tensor]:
    """As `forward`, with folded weights, and so as the ONNX files compute it."""
    return _run(weights, pictures, partial(_convolve, weights))


@torch.no_grad()
def fold(parameters: Parameters, batches: Iterable[Tensor]) -> Weights:
    """Folds batch normalisation into the kernels, with the mean statistics of `batches`."""
    statistics = _statistics(parameters, batches, partial(_conv_and_norm, parameters))
    weights = {}
    for name, layer in layers_in(parameters).items():
        kernel, bias = parameters[f"{name}.kernel"], parameters[f"{name}.bias"]
        if not layer.is_head:
            variance, mean = statistics[name]
            scale = parameters[f"{name}.gain"] / (variance + _EPSILON).sqrt()
            kernel, bias = kernel * scale.view(-1, 1, 1, 1), bias - mean * scale
        weights[name] = kernel.detach().cpu().numpy().copy(), bias.detach().cpu().numpy().copy()
    return weights


@torch.no_grad()
def unfold(weights: Weights, batches: Iterable[Tensor]) -> Parameters:
    """The inverse of `fold`: trainable parameters that act like `weights` on such `batches`."""
    statistics = _statistics(
        weights, batches, lambda layer, x: (y := _convolve(weights, layer, x), y)
    )
    parameters = {}
    for name, layer in layers_in(weights).items():
        kernel, bias = map(torch.tensor, weights[name])
        if not layer.is_head:
            variance, bias = statistics[name].cpu()
            lengths = _row_lengths(kernel)
            parameters[f"{name}.gain"] = (variance + _EPSILON * lengths.flatten() ** 2).sqrt()
            kernel = kernel / lengths
        parameters |= {f"{name}.kernel": kernel, f"{name}.bias": bias}
    return parameters


@torch.no_grad()
def activation_ranges(weights: Weights, batches: Iterable[Tensor]) -> dict[str, list[float]]:
    """Returns each layer's typical output range, and as "layer.alone" that before any sum."""
    observed = defaultdict(list)

    def record(layer: Layer, x: Tensor) -> Tensor:
        result = _convolve(weights, layer, x)
        observed[f"{layer.name}.alone"].append([result.min().item(), result.max().item()])
        return result

    for pictures in batches:
        for name, x in _run(weights, pictures, record).items():
            observed[name].append([min(0, x.min().item()), x.max().item()])
    return {name: np.median(pairs, axis=0).tolist() for name, pairs in observed.items()}


def for_classes(weights: Weights, known: Sequence[str], wanted: Sequence[str]) -> Weights:
    """Rebuilds the heads for `wanted`. A known class keeps its rows, and a new one is blank."""
    rows = [*range(BOX_CHANNELS)]
    rows += [BOX_CHANNELS + known.index(name) if name in known else -1 for name in wanted]
    result = dict(weights)
    for name in weights.keys() & HEADS:
        kernel, bias = weights[name]
        kernel = np.concatenate([kernel, np.zeros_like(kernel[:1])])
        result[name] = kernel[rows], np.append(bias, np.float32(math.log(_INITIAL_SCORE)))[rows]
    return result


def average(
    tuned: Parameters, first: Parameters, keep: float, new_classes: Sequence[int]
) -> Parameters:
    """Blends in `keep` of `first`, except in the heads' rows for classes that it lacked."""
    result = {key: tensor.cpu().lerp(first[key], keep) for key, tensor in tuned.items()}
    rows = [BOX_CHANNELS + number for number in new_classes]
    for key in (key for key in tuned if key.partition(".")[0] in HEADS):
        result[key][rows] = tuned[key].cpu()[rows]
    return result


def _convolve(weights: Weights, layer: Layer, x: Tensor) -> Tensor:
    kernel, bias = (torch.tensor(array, device=x.device) for array in weights[layer.name])
    return functional.conv2d(x, kernel, bias, layer.stride, layer.padding)


def _run(
    keys: Iterable[str], pictures: Tensor, apply: Callable[[Layer, Tensor], Tensor]
) -> dict[str, Tensor]:
    """Runs the layers that `keys` name, with `apply` in place of each convolution."""
    pixels = pictures.permute(0, 3, 1, 2) - float(architecture.PIXEL_ZERO)
    outputs = dict.fromkeys(architecture.INPUTS, pixels.mul_(architecture.PIXEL_STEP))
    for name, layer in layers_in(keys).items():
        x = apply(layer, outputs[layer.source])
        if layer.upsampled:
            x = x.add_(functional.interpolate(outputs[layer.skip], scale_factor=2))
        elif layer.skip:
            x = x.add_(outputs[layer.skip])
        if layer.pooled:  # before the ReLU, which then has a quarter of the work
            x = functional.max_pool2d(x, 3, 2, 1)
        outputs[name] = x if layer.is_head or layer.linear else x.relu_()
    return outputs


def _conv_and_norm(parameters: Parameters, layer: Layer, x: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a layer's output before and after batch normalisation."""
    kernel, bias = parameters[f"{layer.name}.kernel"], parameters[f"{layer.name}.bias"]
    raw = functional.conv2d(x, kernel, bias if layer.is_head else None, layer.stride, layer.padding)
    if layer.is_head:
        return raw, raw
    gain = parameters[f"{layer.name}.gain"]
    return raw, functional.batch_norm(raw, None, None, gain, bias, training=True, eps=_EPSILON)


def _statistics(
    keys: Iterable[str],
    batches: Iterable[Tensor],
    apply: Callable[[Layer, Tensor], tuple[Tensor, Tensor]],
) -> dict[str, Tensor]:
    """Each layer's variance and mean by channel. `apply` gives what to measure, and the output."""
    moments = defaultdict(list)

    def record(layer: Layer, x: Tensor) -> Tensor:
        measured, output = apply(layer, x)
        rows = measured.permute(0, 2, 3, 1).flatten(0, 2)
        mean = rows.mean(0)
        moments[layer.name].append(torch.stack([(rows - mean).square().mean(0), mean]))
        return output

    for pictures in batches:
        _run(keys, pictures, record)
    return {name: torch.stack(values).mean(0) for name, values in moments.items()}


def _row_lengths(kernel: Tensor) -> Tensor:
    return kernel.flatten(1).norm(dim=1).clamp_min(1e-12).view(-1, 1, 1, 1)
