"""A 4K flight over real ground with rendered people, whose motion is known exactly."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from edge_perception.imaging.camera import CameraCalibration
from edge_perception.imaging.encodings import RawImage
from edge_perception.system.terminal import with_progress
from edge_perception.tools.bench.clips import camera_image
from edge_perception.tools.missions.flight import TruePose
from edge_perception.tools.missions.scenario import rectangle
from edge_perception.tools.missions.scene import Ground, Scene

SIZE, FPS, FOV_DEG = (3840, 2160), 15, 76.0
METRES_PER_PIXEL, SPEED_M_S = 0.04, 10.0
TURN_S = 3
_CAMERA = CameraCalibration.from_fov(SIZE, FOV_DEG)
HEIGHT_M = _CAMERA.matrix[0, 0] * METRES_PER_PIXEL
_SWAY_PIXELS, _SWAY_S, _JERK_PIXELS = 12, 1.7, 120
_MARGIN = _SWAY_PIXELS + _JERK_PIXELS
_PEOPLE_PER_HECTARE, _APART_M = 25, 8.0  # far more than in a search, for a finer figure of recall
_VIDEO_BITS_PER_S = 50_000_000

Planes = tuple[np.ndarray, np.ndarray]  # NV12's luma and chroma rows


class FlyoverClip:
    """A leg to the north, a quarter turn at full speed, and a leg to the east.

    The camera looks straight down. It sways on the legs, and jerks sideways halfway along each.
    A leg's frames are views of one long image, so that they cost little memory and CPU.
    """

    def __init__(self, ground: Ground, leg_s: float) -> None:
        radius_m = SPEED_M_S * TURN_S / (math.pi / 2)
        across_m, along_m = (side * METRES_PER_PIXEL for side in SIZE)
        leg_m = SPEED_M_S * leg_s
        side_m = leg_m + radius_m + (across_m + along_m) / 2
        people = round(side_m**2 / 1e4 * _PEOPLE_PER_HECTARE)
        self._scene = Scene(rectangle(side_m, side_m), people, ground, 0, _APART_M)
        self.people = self._scene.people  # metres east and north
        self.to_pixels: list[np.ndarray] = []  # each frame's affine matrix, from those metres
        self._frames: list[Planes] = []
        start = np.array([across_m, along_m]) / 2 - side_m / 2
        self._fly_leg(start, 0, leg_s)
        centre, count = np.add(start, (radius_m, leg_m)), TURN_S * FPS
        for angle in with_progress(np.arange(count) / count * math.pi / 2, "rendering", count):
            position = centre + radius_m * np.array([-math.cos(angle), math.sin(angle)])
            pose = TruePose(position, HEIGHT_M, math.pi / 2 - angle)
            self._frames.append(self._render(pose, _CAMERA))
            self.to_pixels.append(pose.to_pixels(_CAMERA))
        self._fly_leg(np.add(centre, (0, radius_m)), math.pi / 2, leg_s)

    def __len__(self) -> int:
        return len(self._frames)

    def image(self, number: int) -> RawImage:
        pixels = np.concatenate(self._frames[number])
        return RawImage(SIZE[1], SIZE[0], "nv12", False, SIZE[0], pixels.reshape(-1).data)

    def images(self) -> Iterator[RawImage]:
        return map(self.image, range(len(self)))

    def write_video(self, path: Path) -> None:
        """Writes H.264 as a camera would: with CABAC and deblocking, and no B-frames."""
        import av

        with av.open(str(path), "w") as file:
            options = {"preset": "superfast", "bf": "0", "g": str(2 * FPS)}
            stream = file.add_stream("libx264", FPS, options=options)
            stream.width, stream.height, stream.pix_fmt = *SIZE, "nv12"
            stream.bit_rate, stream.thread_type = _VIDEO_BITS_PER_S, "FRAME"
            for planes in with_progress(self._frames, "encoding", len(self)):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(np.concatenate(planes), "nv12")))
            file.mux(stream.encode())

    def _fly_leg(self, start: np.ndarray, bearing: float, seconds: float) -> None:
        step, count = SPEED_M_S / METRES_PER_PIXEL / FPS, round(seconds * FPS)
        length = _even(count * step)
        matrix = np.add(_CAMERA.matrix, [(0, 0, _MARGIN), (0, 0, length), (0, 0, 0)])
        camera = CameraCalibration.of((SIZE[0] + 2 * _MARGIN, SIZE[1] + length), matrix.ravel())
        pose = TruePose(start, HEIGHT_M, math.pi / 2 - bearing)
        luma, chroma = self._render(pose, camera)
        for number in range(count):
            sway = _SWAY_PIXELS * math.sin(math.tau * number / FPS / _SWAY_S)
            jerk = _JERK_PIXELS * (0 <= number - count // 2 < FPS // 2)
            left, top = _even(_MARGIN + sway + jerk), length - _even(number * step)
            columns, bottom = slice(left, left + SIZE[0]), top + SIZE[1]
            self._frames.append(
                (luma[top:bottom, columns], chroma[top // 2 : bottom // 2, columns])
            )
            self.to_pixels.append(pose.to_pixels(camera) - [(0, 0, left), (0, 0, top)])

    def _render(self, pose: TruePose, camera: CameraCalibration) -> Planes:
        image = camera_image(self._scene.picture(pose, camera), "nv12")
        rows = np.frombuffer(image.data, np.uint8).reshape(-1, image.width)
        return rows[: image.height], rows[image.height :]


def transformed(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:, :2].T + matrix[:, 2]


def on_ground(pixels: np.ndarray, to_pixels: np.ndarray) -> np.ndarray:
    return transformed(pixels, cv2.invertAffineTransform(to_pixels))


def _even(value: float) -> int:
    return 2 * round(value / 2)
