"""Channel pruning: removes the channels that matter least for the time that they take."""

from collections.abc import Iterable, Mapping

from torch import Tensor

from edge_perception.errors import UserError
from edge_perception.tools.training.architecture import (
    EXITS,
    LAYERS,
    PICTURE,
    STAGES,
    group_of,
    layers_in,
    stride_of,
)
from edge_perception.tools.training.student import Parameters, unit_rows

Widths = Mapping[str, int]  # by group
_CHANNEL_STEP = 16  # vector units take no less time for fewer
_EARLY_SHARE = 0.48  # of the cost; its thin layers then take a little over half of the time
_PICTURE_CHANNELS = 6  # the first layer's three are as slow as that


def widths_of(parameters: Parameters) -> dict[str, int]:
    return {group_of(name): len(parameters[f"{name}.bias"]) for name in layers_in(parameters)}


def cost(widths: Widths, stages: Iterable[str] = EXITS) -> float:
    """Multiplications for each pixel, to which the time in INT8 is close to proportional."""
    channels = {PICTURE: _PICTURE_CHANNELS, **widths}
    return sum(
        channels[group_of(layer.source)]
        * channels[group_of(layer.name)]
        * (layer.kernel / stride_of(layer.name)) ** 2
        for stage in stages
        for layer in STAGES[stage]
    )


def importance(parameters: Parameters, gradients: Iterable[Parameters]) -> dict[str, Tensor]:
    """Scores each group's channels by the squared first-order change of the loss without them."""
    totals: dict[str, Tensor] = {}
    for gradient in gradients:
        changes: dict[str, Tensor] = {}
        for name in (name for name, layer in layers_in(parameters).items() if not layer.is_head):
            for key in (f"{name}.gain", f"{name}.bias"):
                change = parameters[key].cpu() * gradient[key].cpu()
                changes[group_of(name)] = changes.get(group_of(name), 0) + change
        totals = {g: totals.get(g, 0) + change.square() for g, change in changes.items()}
    return totals


def channels_to_keep(
    parameters: Parameters, scores: Mapping[str, Tensor], share: float
) -> dict[str, Tensor]:
    """Chooses channels for `share` of the cost. The early stage is pruned first, so exits pay."""
    widths = widths_of(parameters)
    allowed = share * cost(widths)
    ranked = {group: score.sort(descending=True, stable=True) for group, score in scores.items()}

    def loss_per_saving(group: str) -> float:
        narrower = {**widths, group: widths[group] - _CHANNEL_STEP}
        lost = ranked[group].values[narrower[group] : widths[group]].sum().item()
        return lost / (cost(widths) - cost(narrower))

    for stages, limit in ((["early"], _EARLY_SHARE * allowed), (list(EXITS), allowed)):
        groups = {group_of(layer.name) for stage in stages for layer in STAGES[stage]}
        while cost(widths, stages) > limit:
            wide = sorted(g for g in groups & set(ranked) if widths[g] > _CHANNEL_STEP)
            if not wide:
                raise UserError("no student is as fast as --budget asks; raise it, or lower --size")
            widths[min(wide, key=loss_per_saving)] -= _CHANNEL_STEP
    return {group: rank.indices[: widths[group]].sort().values for group, rank in ranked.items()}


def prune(parameters: Parameters, kept: Mapping[str, Tensor]) -> Parameters:
    result = {}
    for key, tensor in parameters.items():
        name, _, kind = key.partition(".")
        layer = LAYERS[name]
        tensor = tensor.cpu()[kept.get(group_of(name), slice(None))]
        if kind == "kernel":
            tensor = tensor[:, kept.get(group_of(layer.source), slice(None))]
            tensor = tensor if layer.is_head else unit_rows(tensor)
        result[key] = tensor.clone()
    return result
