"""Reads a photo's EXIF and XMP tags by name, without decoding its pixels."""

import mmap
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from edge_perception.errors import BadFrameError
from edge_perception.flights.telemetry import Size, number

Tags = dict[str, Any]  # by name, without an XMP namespace
_EXIF_IFD, _GPS_IFD, _GDAL_METADATA = 0x8769, 0x8825, 42112
_MAX_XMP_BYTES = 1 << 18
_XMP_VALUE = re.compile(r"""[<\s][\w-]{1,40}:(\w+)(?:\s*=\s*["']|>)\s*([^"'<\s][^"'<]*)""")
_SKYDIO_CAMERA = re.compile(r"CameraOrientationNED(.*?)(?:/>|CameraOrientationNED>)", re.S)
_GDAL_VALUE = re.compile(r'<Item name="EXIF_(\w+)">([^<]*)<')


def read_tags(path: Path) -> tuple[Size, Tags]:
    """Also returns the size of the stored pixels. Raises BadFrameError if it is no picture."""
    tags: Tags = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's, of damaged tags
        try:
            with Image.open(path) as image:
                size = image.size
                with suppress(Exception):  # whatever Pillow's parser runs into
                    tags = _exif(image)
            tags = _xmp(path) | tags
        except Image.DecompressionBombError:
            raise BadFrameError("it has too many pixels") from None
        except Exception as error:
            reason = getattr(error, "strerror", None) or "it is empty, damaged, or no picture"
            raise BadFrameError(reason) from None
    return size, tags


def _exif(image: Image.Image) -> Tags:
    exif = image.getexif()
    # GDAL, which survey tools convert with, moves EXIF into a text of its own.
    tags: Tags = {
        name: re.findall(r"\((.*?)\)", text) if text.count("(") > 1 else text.strip("()")
        for name, text in _GDAL_VALUE.findall(str(exif.get(_GDAL_METADATA, "")))
    }
    tags |= {ExifTags.TAGS.get(k, ""): v for k, v in {**exif, **exif.get_ifd(_EXIF_IFD)}.items()}
    return tags | {ExifTags.GPSTAGS.get(k, ""): v for k, v in exif.get_ifd(_GPS_IFD).items()}


def _xmp(path: Path) -> Tags:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (start := data.find(b"<rdf:RDF")) < 0:
            return {}
        text = data[start : start + _MAX_XMP_BYTES].partition(b"</rdf:RDF")[0]
    xmp = text.decode(errors="replace")
    tags = dict(_XMP_VALUE.findall(xmp))
    tags.pop("Orientation", None)  # decoders follow EXIF's alone
    if skydio := _SKYDIO_CAMERA.search(xmp):
        tags |= {f"Camera{axis}Degree": value for axis, value in _XMP_VALUE.findall(skydio[1])}
    return tags


def tag_number(tags: Tags, *names: str) -> float | None:
    """The first of these tags that holds a number, which XMP may write as a fraction."""
    for name in names:
        top, _, bottom = str(tags.get(name)).partition("/")
        if (value := number(top)) is not None and (divisor := number(bottom or 1)):
            return value / divisor
    return None


def tag_text(tags: Tags, name: str) -> str:
    value = tags.get(name, "")
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip("\0 ")
