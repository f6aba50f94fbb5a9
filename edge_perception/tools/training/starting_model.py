"""The model that a run starts from, with its heads rebuilt for the wanted classes."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_perception.imaging.labels import normalise_label
from edge_perception.inference.catalog import find_bundle
from edge_perception.system.terminal import say, warn
from edge_perception.tools.learning.correction import has_correction
from edge_perception.tools.training import student
from edge_perception.tools.training.architecture import Weights, only_stages
from edge_perception.tools.training.export import read_weights
from edge_perception.tools.training.recipe import Recipe


class StartingModel(NamedTuple):
    weights: Weights
    new_classes: Sequence[int]
    hash: str

    @property
    def has_windows(self) -> bool:
        return bool(only_stages(self.weights, ["windows"]))


def load_starting_model(recipe: Recipe) -> StartingModel | None:
    if recipe.start_from is None:
        return None
    bundle = find_bundle(recipe.start_from, say)
    known = list(map(normalise_label, bundle.labels))
    wanted = list(map(normalise_label, recipe.classes))
    new = [number for number, name in enumerate(wanted) if name not in known]
    weights = student.for_classes(read_weights(bundle), known, wanted)
    if has_correction(bundle):
        warn(f"what `learn` added to {bundle.name} isn't kept; run `learn` again on the result")
    return StartingModel(weights, new, bundle.hash)
