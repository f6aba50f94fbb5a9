"""Turns a source of empty ground into labelled scenes, in the work folder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from edge_perception.errors import UserError
from edge_perception.inference.catalog import find_bundle
from edge_perception.inference.known_models import DEFAULT_MODEL
from edge_perception.system.files import lock_folder, written_atomically
from edge_perception.system.terminal import say, warn, with_progress
from edge_perception.tools.training.collecting import Collector, Teacher, canonical
from edge_perception.tools.training.examples import Example, Footage, Split, split
from edge_perception.tools.training.recipe import Recipe, TrainingInput, fingerprint
from edge_perception.tools.training.synthetic import contact_sheets
from edge_perception.tools.training.synthetic.ground import choose_sites, cut_background
from edge_perception.tools.training.synthetic.scene_folder import (
    PlantedScene,
    read_scenes,
    write_scenes,
)
from edge_perception.tools.training.synthetic.scenes import Scene, SceneOptions, compose_scene

_VERSION = 2  # raise it when scenes come out differently, so that stored ones aren't reused
_TRAINING, _HELD_OUT, _EMPTY = "training", "held-out", "empty"
_PEOPLE_SHEET, _HARD_NEGATIVE_SHEET = "people.jpg", "hard-negatives.jpg"
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 50


class Planter:
    """Mines and plants one source of ground. It checks its inputs when built."""

    def __init__(self, number: int, recipe: Recipe, work: Path) -> None:
        self._name, self._recipe = recipe.ground[number], recipe
        self._seed = recipe.seed, number
        self._person_class = person_class(recipe, "--ground plants people")
        # Animals are no distractors if the model is to find some.
        self._options = SceneOptions(recipe.thermal_share, animals=len(recipe.classes) == 1)
        # On empty ground, whatever a teacher labels is false. Tiles keep the pictures' size.
        person = recipe.classes[self._person_class]
        mining = replace(recipe, teacher=_mining_model(recipe), tiles=True, classes=(person,))
        self._collector = Collector(TrainingInput(self._name, None), mining, Teacher(mining), work)
        self.files = self._collector.files
        settings = recipe.scenes, recipe.size, self._seed, self._options, bool(recipe.held_out)
        self.key = fingerprint(_VERSION, self._collector.key, settings)
        self._folder = work / f"scenes-{self.key}"

    def plant(self) -> Split:
        """Returns the scenes, and makes them first unless an earlier run has."""
        if not self._folder.exists():
            with written_atomically(self._folder) as draft:
                self._write(draft, self._collector.collect())
        training, held_out = (
            read_scenes(self._folder / part, self._person_class) for part in (_TRAINING, _HELD_OUT)
        )
        if not (empty := self._folder / _EMPTY).exists():
            with written_atomically(empty) as draft:
                self._write_parts(draft, self._collector.collect(), with_people=False)
        training += read_scenes(empty / _TRAINING, self._person_class)
        held_out += read_scenes(empty / _HELD_OUT, self._person_class)
        say(f"{self._name}: see {_PEOPLE_SHEET} and {_HARD_NEGATIVE_SHEET} in {self._folder}")
        footage = Footage(self._name, [*training, *held_out], False, "planted")
        return Split(footage, training, held_out)

    def _write(self, folder: Path, footage: Footage) -> None:
        grounds = footage.examples
        false_boxes = sum(len(ground.boxes) for ground in grounds)
        say(f"{self._name}: {false_boxes} hard negatives in {len(grounds)} pictures")
        self._write_parts(folder, footage, with_people=True)
        planted = read_scenes(folder / _TRAINING, self._person_class)
        contact_sheets.write_people_sheet(folder / _PEOPLE_SHEET, planted)
        contact_sheets.write_hard_negative_sheet(folder / _HARD_NEGATIVE_SHEET, grounds)

    def _write_parts(self, folder: Path, footage: Footage, with_people: bool) -> None:
        (training, held_out), count = self._split(footage), self._recipe.scenes
        if with_people and held_out is training:
            warn(f"{self._name} is too short to hold a part out; all scenes show the same ground")
        held_count = min(_MAX_HELD_OUT, max(1, round(count * _HELD_OUT_SHARE))) if held_out else 0
        parts = (_TRAINING, training, count), (_HELD_OUT, held_out, held_count)
        for number, (part, pictures, wanted) in enumerate(parts):
            random = np.random.default_rng([*self._seed, number, with_people])
            scenes = self._scenes(pictures, wanted, with_people, random)
            progress = with_progress(scenes, f"planting {self._name} ({part})", wanted)
            write_scenes(folder / part, progress, self._name)

    def _split(self, footage: Footage) -> tuple[Sequence[Example], Sequence[Example]]:
        """Splits the ground before planting, so that held-out scenes show other pictures."""
        if self._recipe.held_out:
            return footage.examples, ()
        if (parts := split(footage)).training:
            return parts.training, parts.held_out
        return footage.examples, footage.examples

    def _scenes(
        self, grounds: Sequence[Example], count: int, with_people: bool, random: np.random.Generator
    ) -> Iterator[PlantedScene]:
        sites = choose_sites(grounds, count, random)
        for ground, its_sites in groupby(sites, key=lambda site: site.ground):
            pixels = ground.pixels()
            for site in its_sites:
                background, false_boxes = cut_background(site, pixels, self._recipe.size, random)
                if with_people:
                    scene = compose_scene(background, false_boxes, self._options, random)
                else:
                    scene = Scene(background, [], 0, [])
                yield PlantedScene(scene, ground.origin, false_boxes)


def planters_for(recipe: Recipe, work: Path) -> list[Planter]:
    return [Planter(number, recipe, work) for number in range(len(recipe.ground))]


def preview(recipe: Recipe, work: Path) -> None:
    """Plants the scenes that training with the same recipe will use. Needs no torch."""
    planters = planters_for(recipe, work)
    with lock_folder(work):
        for planter in planters:
            say(str(planter.plant()))


def person_class(recipe: Recipe, why: str) -> int:
    names = [canonical(recipe, name) for name in recipe.classes]
    if (person := canonical(recipe, "person")) not in names:
        raise UserError(
            f"{why}, but --classes is {','.join(recipe.classes)}. "
            f"Add person, or join two names with --same person={recipe.classes[0]}"
        )
    return names.index(person)


def _mining_model(recipe: Recipe) -> str:
    """The starting model if it knows people, or else the shipped one."""
    if recipe.start_from is None:
        return DEFAULT_MODEL
    known = {canonical(recipe, label) for label in find_bundle(recipe.start_from, say).labels}
    return recipe.start_from if canonical(recipe, "person") in known else DEFAULT_MODEL
