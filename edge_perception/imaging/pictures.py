"""Pictures in a camera's own encoding, converted on demand and only at the size that is needed."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

from edge_perception.imaging.buffers import scratch

# From this ratio on, bilinear sampling skips so many pixels that thin things vanish.
_ALIASING_RATIO = 4
Gain = float | np.ndarray  # brings 16-bit samples down to 8: a factor, or a lookup table


class Picture(ABC):
    """An image in any encoding. Conversions fill and return `out`, whose shape sets the size."""

    width: int
    height: int
    compressed = False  # so a conversion may raise BadFrameError
    from_video = False

    @abstractmethod
    def gray(self, out: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def bgr(self, out: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def crop(self, left: int, top: int, right: int, bottom: int) -> "Picture":
        """Returns a view of a part. Its corners must lie on even pixels."""

    def decode(self, longer_side: int) -> None:  # noqa: B027 (most have nothing to decode)
        """Decodes a compressed image once, for all conversions up to that size."""

    def bgr_view(self) -> np.ndarray | None:
        """Returns the pixels without a copy, if they are 8-bit BGR already."""
        return None

    def full_bgr(self) -> np.ndarray:
        return self.bgr(np.empty((self.height, self.width, 3), np.uint8))

    def _shrinks_twofold(self, out: np.ndarray) -> bool:
        return self.width >= 2 * out.shape[1] and self.height >= 2 * out.shape[0]


class Interleaved(Picture):
    """Grey, BGR or RGB, with or without alpha."""

    def __init__(self, pixels: np.ndarray, rgb: bool = False, gain: Gain = 1.0) -> None:
        self.height, self.width = pixels.shape[:2]
        self._pixels = pixels
        self._rgb = rgb
        self._gain = gain
        channels = 1 if pixels.ndim == 2 else pixels.shape[2]
        self._to_gray, self._to_bgr = _CONVERSIONS[channels, rgb]

    def gray(self, out: np.ndarray) -> np.ndarray:
        return self._convert(self._pixels, self._to_gray, out)

    def bgr(self, out: np.ndarray) -> np.ndarray:
        pixels = self._pixels
        if self.width >= _ALIASING_RATIO * out.shape[1]:
            twice = (2 * out.shape[0], 2 * out.shape[1], *pixels.shape[2:])
            pixels = _resize(pixels, scratch("twice", twice, pixels.dtype))
        return self._convert(pixels, self._to_bgr, out)

    def crop(self, left: int, top: int, right: int, bottom: int) -> "Picture":
        return Interleaved(self._pixels[top:bottom, left:right], self._rgb, self._gain)

    def bgr_view(self) -> np.ndarray | None:
        return self._pixels if self._to_bgr is None and self._pixels.dtype == np.uint8 else None

    def _convert(self, pixels: np.ndarray, code: int | None, out: np.ndarray) -> np.ndarray:
        if code is None and pixels.dtype == np.uint8:
            return _resize(pixels, out)
        small = _sized(pixels, out.shape[:2], "sized", self._gain)
        return _resize(small, out) if code is None else cv2.cvtColor(small, code, out)


class VideoPicture(Interleaved):
    """One that has been through a video codec, and so is never repeated exactly."""

    from_video = True


class Yuv422(Picture):
    """YUYV, or UYVY with `luma_first` false. `pixels` has two bytes for each pixel."""

    def __init__(self, pixels: np.ndarray, luma_first: bool) -> None:
        self.height, self.width = pixels.shape[:2]
        self._pixels = pixels
        self._luma = 0 if luma_first else 1
        self._code = cv2.COLOR_YUV2BGR_YUY2 if luma_first else cv2.COLOR_YUV2BGR_UYVY

    def gray(self, out: np.ndarray) -> np.ndarray:
        return cv2.extractChannel(_sized(self._pixels, out.shape, "sized"), self._luma, out)

    def bgr(self, out: np.ndarray) -> np.ndarray:
        pixels = self._pixels
        if self._shrinks_twofold(out):
            pairs = _sized(pixels.reshape(self.height, -1, 4), out.shape[:2], "sized")
            pixels = pairs.reshape(len(pairs), -1, 2)
        return _convert_then_resize(pixels, self._code, out)

    def crop(self, left: int, top: int, right: int, bottom: int) -> "Picture":
        return Yuv422(self._pixels[top:bottom, left:right], self._luma == 0)


class SemiPlanar(Picture):
    """NV12, NV21 and NV24: a luma plane, and a plane of chroma pairs."""

    def __init__(self, luma: np.ndarray, chroma: np.ndarray, u_first: bool) -> None:
        self.height, self.width = luma.shape
        self._luma = luma
        self._chroma = chroma
        self._u_first = u_first

    def gray(self, out: np.ndarray) -> np.ndarray:
        return _resize(self._luma, out)

    def bgr(self, out: np.ndarray) -> np.ndarray:
        rows, columns = ((side + 1) // 2 for side in out.shape[:2])
        planes = scratch("planes", (3 * rows, 2 * columns))
        _resize(self._luma, planes[: 2 * rows])
        _resize(self._chroma, planes[2 * rows :].reshape(rows, columns, 2))
        code = cv2.COLOR_YUV2BGR_NV12 if self._u_first else cv2.COLOR_YUV2BGR_NV21
        return _convert_then_resize(planes, code, out, 2 * rows)

    def crop(self, left: int, top: int, right: int, bottom: int) -> "Picture":
        n = self.height // len(self._chroma)  # luma pixels for each chroma pixel
        chroma = self._chroma[top // n : bottom // n, left // n : right // n]
        return SemiPlanar(self._luma[top:bottom, left:right], chroma, self._u_first)


class Bayer(Picture):
    """A raw Bayer image. `pattern` spells its top left 2x2 cell, as ROS does: "rggb"."""

    def __init__(self, pixels: np.ndarray, pattern: str, gain: float = 1.0) -> None:
        self.height, self.width = pixels.shape
        self._pixels = pixels
        self._pattern = pattern
        self._gain = gain

    def gray(self, out: np.ndarray) -> np.ndarray:
        return cv2.extractChannel(self._cell_row(0, out), self._pattern.index("g"), out)

    def bgr(self, out: np.ndarray) -> np.ndarray:
        if self._shrinks_twofold(out):  # each cell makes one pixel, with nothing to interpolate
            blue, green, red = map(self._pattern.index, "bgr")
            from_to = [blue, 0, green, 1, red, 2]
            cv2.mixChannels([self._cell_row(0, out), self._cell_row(1, out)], [out], from_to)
            return out
        mosaic = _sized(self._pixels, self._pixels.shape, "sized", self._gain)
        return _convert_then_resize(mosaic, _DEMOSAIC[self._pattern], out)

    def crop(self, left: int, top: int, right: int, bottom: int) -> "Picture":
        return Bayer(self._pixels[top:bottom, left:right], self._pattern, self._gain)

    def _cell_row(self, row: int, out: np.ndarray) -> np.ndarray:
        pairs = self._pixels[row::2, : self.width // 2 * 2]
        pairs = pairs.reshape(len(pairs), -1, 2)
        return _sized(pairs, out.shape[:2], f"cell row {row}", self._gain)


_CONVERSIONS = {  # (channels, rgb): to grey, to BGR
    (1, False): (None, cv2.COLOR_GRAY2BGR),
    (3, False): (cv2.COLOR_BGR2GRAY, None),
    (3, True): (cv2.COLOR_RGB2GRAY, cv2.COLOR_RGB2BGR),
    (4, False): (cv2.COLOR_BGRA2GRAY, cv2.COLOR_BGRA2BGR),
    (4, True): (cv2.COLOR_RGBA2GRAY, cv2.COLOR_RGBA2BGR),
}
_DEMOSAIC = {  # OpenCV names a pattern by its second row
    "rggb": cv2.COLOR_BayerBG2BGR,
    "bggr": cv2.COLOR_BayerRG2BGR,
    "gbrg": cv2.COLOR_BayerGR2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
}


def _resize(pixels: np.ndarray, out: np.ndarray) -> np.ndarray:
    if pixels.shape[:2] == (1, 1):  # OpenCV 4.5 takes a single pixel for a column of numbers
        out[:] = pixels
        return out
    return cv2.resize(pixels, (out.shape[1], out.shape[0]), out)


def _sized(pixels: np.ndarray, size: tuple[int, ...], purpose: str, gain: Gain = 1) -> np.ndarray:
    """Returns `pixels` at (rows, columns) and in eight bits, copying only if it must."""
    shape = (*size, *pixels.shape[2:])
    if pixels.shape != shape:
        pixels = _resize(pixels, scratch(purpose, shape, pixels.dtype))
    if pixels.dtype == np.uint8:
        return pixels
    out = scratch(f"{purpose} in 8 bits", shape)
    if isinstance(gain, np.ndarray):
        return gain.take(pixels, out=out, mode="clip")
    return cv2.convertScaleAbs(pixels, out, gain)


def _convert_then_resize(
    pixels: np.ndarray, code: int, out: np.ndarray, rows: int = 0
) -> np.ndarray:
    """Converts colours into `out`. `rows` is the height, if chroma planes lie below it."""
    size = rows or len(pixels), pixels.shape[1]
    if size == out.shape[:2]:
        return cv2.cvtColor(pixels, code, out)
    return _resize(cv2.cvtColor(pixels, code, scratch("colour", (*size, 3))), out)
