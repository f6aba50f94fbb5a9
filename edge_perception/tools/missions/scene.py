"""Flat ground made of real pictures, with rendered people on it, as a drone's camera sees it."""

import itertools
import math
from functools import cached_property

import cv2
import numpy as np
import shapely
from numpy.random import Generator

from edge_perception.errors import UserError
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.recordings.base import Source
from edge_perception.tools.missions.flight import TruePose
from edge_perception.tools.training.synthetic import occlusion
from edge_perception.tools.training.synthetic.people import random_person
from edge_perception.tools.training.synthetic.rendering import Light, View, render
from edge_perception.tools.training.synthetic.sampling import pick
from edge_perception.tools.training.synthetic.shapes import rotation

MIN_APART_M = 20.0  # so that it is clear which person a candidate stands for
_TILES_ACROSS, _MIN_TILE, _MAX_TILE = 3, 256, 2400
_POSES = {"lying": 35, "curled": 10, "sitting": 20, "crouching": 5, "standing": 15}
_POSES |= {"walking": 10, "waving": 5}
_FOLIAGE_SHARE, _MAX_TILT_DEG = 0.2, 35
_SPRITE_PIXELS_PER_M, _SPRITE_REACH_M = 64, 4.0
_SOFTNESS, _NOISE, _NOISE_SHIFT = 0.5, 2.0, 64
_PLACING_TRIES = 30  # for each person


class Ground:
    """A mosaic of squares from a source's pictures, which repeats in mirror image."""

    def __init__(self, source: Source, metres_per_pixel: float) -> None:
        self.metres_per_pixel, most = metres_per_pixel, _TILES_ACROSS**2
        step = max(1, (source.count or 1) // most)
        frames = itertools.islice(source, 0, step * most, step)
        pictures = [_middle(frame.bgr, _MAX_TILE) for frame in frames]
        if (side := min(map(len, pictures), default=0)) < _MIN_TILE:
            raise UserError(f"{source.name} needs pictures of {_MIN_TILE} pixels a side or more")
        across = math.ceil(math.sqrt(len(pictures)))
        tiles = itertools.cycle(_middle(picture, side) for picture in pictures)
        rows = [np.hstack(list(itertools.islice(tiles, across))) for _ in range(across)]
        self.levels = [np.vstack(rows)]
        while len(self.levels[-1]) > _MIN_TILE:
            self.levels.append(cv2.pyrDown(self.levels[-1]))


class Scene:
    """One seed's people, and its place on the ground. Without ground, it has no pictures."""

    def __init__(
        self,
        area: SearchArea,
        people: int,
        ground: Ground | None,
        seed: int,
        apart_m: float = MIN_APART_M,
    ) -> None:
        self.area, self._ground, self._seed = area, ground, seed
        random = np.random.default_rng([seed, 0])
        self.people = np.zeros((0, 2))
        for point in points_in(area, people * _PLACING_TRIES, random):
            if len(self.people) < people and (np.hypot(*(self.people - point).T) > apart_m).all():
                self.people = np.vstack([self.people, point])
        if len(self.people) < people:
            raise UserError(f"{people} people don't fit into the area, {apart_m:g} m apart")
        self._centre = random.uniform(0.35, 0.65, 2)  # of the area, as a share of the mosaic
        to_sun = rotation(2, random.uniform(0, 360)) @ rotation(0, random.uniform(20, 60))[:, 2]
        self._light = Light(to_sun, random.uniform(0.1, 0.8), np.ones(3))
        self._noise: dict[tuple[int, int], np.ndarray] = {}
        self._random = random

    @property
    def launch_corner(self) -> np.ndarray:
        return np.array(self.area.shape.bounds[:2])

    def picture(self, pose: TruePose, camera: CameraCalibration) -> np.ndarray:
        to_pixels, per_m = pose.to_pixels(camera), camera.matrix[0, 0] / pose.height
        picture = self.ground_picture(to_pixels, per_m, camera.size)
        for person, pixel in zip(*pose.in_view(camera, self.people, _SPRITE_REACH_M), strict=True):
            _paste(picture, self._sprites[person], pixel, to_pixels[:, :2] / per_m, per_m)
        (width, height), (left, top) = camera.size, self._random.integers(_NOISE_SHIFT, size=2)
        if camera.size not in self._noise:
            shape = height + _NOISE_SHIFT, width + _NOISE_SHIFT, 3
            self._noise[camera.size] = self._random.normal(0, _NOISE, shape).round().astype(np.int8)
        noise = self._noise[camera.size][top : top + height, left : left + width]
        return cv2.add(picture, noise, dtype=cv2.CV_8U)

    def ground_picture(
        self, to_pixels: np.ndarray, per_m: float, size: tuple[int, int]
    ) -> np.ndarray:
        assert self._ground
        levels, texel_m = self._ground.levels, self._ground.metres_per_pixel
        level = min(max(0, math.floor(0.3 - math.log2(per_m * texel_m))), len(levels) - 1)
        texel_m, side = texel_m * 2**level, len(levels[0]) / 2**level
        to_texels = np.column_stack([np.diag([1, -1]) / texel_m, self._centre * side])
        matrix = to_texels @ np.vstack([cv2.invertAffineTransform(to_pixels), (0, 0, 1)])
        matrix[:, 2] = (matrix[:, 2] + side) % (2 * side) - side  # the pattern's period
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(levels[level], matrix, size, None, flags, cv2.BORDER_REFLECT)

    @cached_property
    def _sprites(self) -> list[np.ndarray]:
        return [self._sprite(number) for number in range(len(self.people))]

    def _sprite(self, number: int) -> np.ndarray:
        """A person with north up, around their middle: the colour to add, and the light to take."""
        random = np.random.default_rng([self._seed, 1, number])
        below = np.column_stack([np.diag([4, -4]), 4 - self.people[number] * (4, -4)])
        level = float(self.ground_picture(below, 4, (8, 8)).mean()) / 255
        shade = np.interp(level, (0.05, 0.45), (0.55, 1)) * random.uniform(0.9, 1.3)
        shape = random_person(pick(_POSES, random), random)
        view, light = View(random.uniform(0, _MAX_TILT_DEG), 0), self._light
        light = light._replace(tint=light.tint * shade)
        colour, alpha, shadow = render(shape, view, light, _SPRITE_PIXELS_PER_M, random)
        layers = np.dstack([colour * 255, 1 - (1 - shadow) * (1 - alpha)])
        if random.random() < _FOLIAGE_SHARE:
            hidden = occlusion.foliage(
                alpha, random.uniform(0.15, 0.6), _SPRITE_PIXELS_PER_M, random
            )
            layers *= 1 - hidden[..., None]
        middle = np.argwhere(alpha >= alpha.max() / 2).mean(axis=0).round().astype(int)
        reach = max(*middle, *(alpha.shape - middle))
        margins = np.column_stack([reach - middle, reach - (alpha.shape - middle)])
        return np.pad(layers, (*margins, (0, 0))).astype(np.float32)


def points_in(area: SearchArea, count: int, random: Generator) -> np.ndarray:
    """Draws points evenly from the area."""
    bounds, points = np.reshape(area.shape.bounds, (2, 2)), np.zeros((0, 2))
    while len(points) < count:
        drawn = random.uniform(bounds[0], bounds[1], (max(count, 1000), 2))
        points = np.vstack([points, drawn[shapely.contains_xy(area.shape, *drawn.T)]])
    return points[:count]


def _middle(picture: np.ndarray, side: int) -> np.ndarray:
    side = min(side, *picture.shape[:2])
    top, left = (np.array(picture.shape[:2]) - side) // 2
    return picture[top : top + side, left : left + side].copy()


def _paste(
    picture: np.ndarray, sprite: np.ndarray, pixel: np.ndarray, turn: np.ndarray, per_m: float
) -> None:
    scale = per_m / _SPRITE_PIXELS_PER_M
    reach = len(sprite) * scale * 0.75
    left, top = np.clip(pixel - reach, 0, picture.shape[1::-1]).astype(int)
    right, bottom = np.clip(pixel + reach + 1, 0, picture.shape[1::-1]).astype(int)
    if (window := picture[top:bottom, left:right]).size:
        linear = turn * (scale, -scale)
        shift = pixel - (left, top) - linear.sum(axis=1) * len(sprite) / 2
        softened = cv2.GaussianBlur(sprite, (0, 0), _SOFTNESS / scale)
        layers = cv2.warpAffine(softened, np.column_stack([linear, shift]), window.shape[1::-1])
        window[:] = (window * (1 - layers[..., 3:]) + layers[..., :3]).clip(0, 255)
