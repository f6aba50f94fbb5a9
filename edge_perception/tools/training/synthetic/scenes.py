"""Composes one training picture: ground, people and distractors, under one light and camera."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edge_perception.imaging.boxes import intersections
from edge_perception.tools.training.synthetic import colours, occlusion, thermal
from edge_perception.tools.training.synthetic.canvas import Canvas, PlantedPerson
from edge_perception.tools.training.synthetic.conditions import apply_conditions, to_bytes, to_float
from edge_perception.tools.training.synthetic.distractors import DISTRACTORS, random_distractor
from edge_perception.tools.training.synthetic.people import random_person
from edge_perception.tools.training.synthetic.rendering import Light, Sprite, View, render
from edge_perception.tools.training.synthetic.sampling import log_uniform, pick
from edge_perception.tools.training.synthetic.shapes import Shape, rotation

MIN_SIZE, MAX_SIZE = 10, 100  # pixels, along a figure's longer side
_PIXELS_PER_M = 9, 62
_PEOPLE_PER_MEGAPIXEL = 33
_DISTRACTORS_PER_PERSON = 0.8
_POSES = {"lying": 24, "curled": 6, "sitting": 12, "crouching": 8, "standing": 17, "walking": 26}
_POSES |= {"waving": 5, "swimming": 2}
_POSES_ON_WATER = _POSES | {"swimming": 70}
_COMPANION_SHARE = 0.12  # of people: these are next to the one before
_FOLIAGE_SHARE, _BRANCHES_SHARE, _DAPPLED_SHARE = 0.18, 0.12, 0.12
_PLACING_TRIES = 8


class SceneOptions(NamedTuple):
    thermal_share: float
    animals: bool  # whether distractors may be animals
    pixels_per_m: float | None = None  # None draws a scale, and keeps figures within the sizes


class Scene(NamedTuple):
    picture: np.ndarray
    people: list[PlantedPerson]
    tilt_deg: float
    conditions: list[str]


def compose_scene(
    ground: np.ndarray, keep_clear: np.ndarray, options: SceneOptions, random: Generator
) -> Scene:
    """Plants people and distractors in a BGR picture, away from the boxes in `keep_clear`."""
    is_grey = bool((ground[::4, ::4, 1:] == ground[::4, ::4, :1]).all())
    is_thermal = random.random() < options.thermal_share
    background = to_float(ground)
    if is_thermal and not is_grey:
        background = thermal.thermal_ground(background, random)
    composer = _Composer(background, keep_clear, is_thermal, options.pixels_per_m, random)
    count = ground[..., 0].size / 1e6 * _PEOPLE_PER_MEGAPIXEL * random.uniform(0.5, 1.5)
    kinds = {kind: w for kind, w in DISTRACTORS.items() if options.animals or kind != "animal"}
    for _ in range(math.ceil(count * _DISTRACTORS_PER_PERSON)):
        composer.add_distractor(pick(kinds, random))
    for _ in range(math.ceil(count)):
        composer.add_person()
    picture, conditions = apply_conditions(composer.canvas.picture, random)
    if is_grey or is_thermal:  # or colour alone would give the planted objects away
        picture = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    conditions = ["thermal", *conditions] if is_thermal else conditions
    people = composer.canvas.people(picture)
    return Scene(to_bytes(picture), people, composer.view.tilt_deg, conditions)


class _Composer:
    """Draws a scene's view, scale and light, and adds objects that agree with them."""

    def __init__(
        self,
        ground: np.ndarray,
        keep_clear: np.ndarray,
        is_thermal: bool,
        pixels_per_m: float | None,
        random: Generator,
    ) -> None:
        self.canvas = Canvas(ground)
        self.view = _random_view(random)
        self._ground, self._is_thermal, self._random = ground, is_thermal, random
        self._size = np.array(ground.shape[1::-1])
        self._light = thermal.FLAT_LIGHT if is_thermal else _random_light(ground, random)
        self._pixels_per_m = pixels_per_m or log_uniform(*_PIXELS_PER_M, random)
        self._sizes = (1, math.inf) if pixels_per_m else (MIN_SIZE, MAX_SIZE)
        self._softness = random.uniform(0.5, 1.0) if is_thermal else random.uniform(0.3, 0.65)
        self._taken = keep_clear.reshape(-1, 4)
        self._last_person: np.ndarray | None = None

    def add_distractor(self, kind: str) -> None:
        if (place := self._free_place()) is not None:
            self._add(random_distractor(kind, self._random), place, None)

    def add_person(self) -> None:
        random = self._random
        if self._last_person is not None and random.random() < _COMPANION_SHARE:
            step = rotation(2, random.uniform(0, 360))[:2, 0] * random.uniform(0.7, 2)
            place = (self._last_person + step * self._pixels_per_m).clip(0, self._size - 1)
        elif (place := self._free_place()) is None:
            return
        pose = pick(_poses_for(self._ground_at(place)), random)
        self._add(random_person(pose, random), place, pose)
        self._last_person = place

    def _free_place(self) -> np.ndarray | None:
        for _ in range(_PLACING_TRIES):
            place = self._random.random(2) * self._size
            if not intersections(self._room_at(place), self._taken).any():
                return place
        return None

    def _room_at(self, place: np.ndarray) -> np.ndarray:
        reach = self._pixels_per_m * 0.8
        return np.hstack([place - reach, place + reach])[None]

    def _ground_at(self, place: np.ndarray) -> np.ndarray:
        left, top, right, bottom = self._room_at(place)[0].clip(0, None).astype(int)
        return self._ground[top:bottom, left:right]

    def _add(self, shape: Shape, place: np.ndarray, pose: str | None) -> None:
        """Renders people and distractors alike."""
        random, light = self._random, self._light
        level = float(self._ground_at(place).mean())
        if self._is_thermal:
            shape = thermal.thermal_shape(shape, level, random)
        else:  # dark ground is often in shade
            light = light._replace(tint=light.tint * np.interp(level, (0.05, 0.45), (0.55, 1)))
        low, high = self.view.bounds(shape)
        extent_m = float((high - low).max())
        size = float(
            np.clip(extent_m * self._pixels_per_m * random.uniform(0.8, 1.2), *self._sizes)
        )
        scale = size / extent_m
        sprite = _softened(render(shape, self.view, light, scale, random), self._softness)
        hidden = np.zeros_like(sprite.alpha)
        if not self._is_thermal and random.random() < _DAPPLED_SHARE:
            shade = occlusion.foliage(sprite.alpha, random.uniform(0.3, 0.8), scale, random)
            sprite = sprite._replace(colour=sprite.colour * (1 - 0.5 * shade[..., None]))
        if random.random() < _FOLIAGE_SHARE:
            hidden = occlusion.foliage(sprite.alpha, random.uniform(0.15, 0.6), scale, random)
        centre = np.argwhere(sprite.alpha >= sprite.alpha.max() / 2).mean(axis=0)[::-1]
        corner = (place - centre).round().astype(int)
        self.canvas.paste(sprite, corner, hidden, pose)
        if random.random() < _BRANCHES_SHARE:
            self.canvas.paste(self._branches(sprite, scale, level), corner, np.zeros_like(hidden))
        self._taken = np.vstack([self._taken, self._room_at(place)])

    def _branches(self, behind: Sprite, pixels_per_m: float, ground_level: float) -> Sprite:
        alpha = occlusion.branches(behind.alpha, pixels_per_m, self._random)
        wood = colours.random_colour(colours.WOOD, self._random) * self._light.tint * 0.7
        colour = np.full(3, ground_level * 0.9) if self._is_thermal else wood
        return Sprite(alpha[..., None] * colour.astype(np.float32), alpha, np.zeros_like(alpha))


def _random_view(random: Generator) -> View:
    tilt_deg = random.uniform(0, 35) if random.random() < 0.45 else random.uniform(35, 80)
    # Under a camera that looks down, people lean away from the middle of the picture.
    any_roll = tilt_deg < 35 or random.random() < 0.1
    return View(tilt_deg, random.uniform(0, 360) if any_roll else random.normal(0, 4))


def _random_light(ground: np.ndarray, random: Generator) -> Light:
    to_sun = rotation(2, random.uniform(0, 360)) @ rotation(0, random.uniform(10, 68))[:, 2]
    sunshine = random.uniform(0.45, 0.85) if random.random() < 0.55 else random.uniform(0, 0.2)
    # Some of the ground's colour stands for the white balance and for reflected light.
    mean = np.array(cv2.mean(ground)[:3]) + 0.05
    tint = (mean / mean.mean()) ** 0.25 * random.uniform(0.9, 1.3)
    return Light(to_sun, sunshine, tint)


def _poses_for(ground: np.ndarray) -> Mapping[str, int]:
    """The poses' weights. Ground that is smooth and bluish is taken for water."""
    (blue, green, red), deviations = (values.ravel() for values in cv2.meanStdDev(ground))
    is_water = blue > 1.12 * red and green > 1.05 * red and deviations.max() < 0.05
    return _POSES_ON_WATER if is_water else _POSES


def _softened(sprite: Sprite, sigma: float) -> Sprite:
    """Blurs a sprite as a lens would have."""
    return Sprite._make(cv2.GaussianBlur(layer, (0, 0), sigma) for layer in sprite)
