"""Reads a calibration in the YAML format that ROS's camera_calibration writes."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from edge_perception.errors import UserError, one_line
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.system.files import read_text

_MAX_BYTES = 1 << 20


def read_calibration(url: str) -> CameraCalibration:
    """Takes a path, or a file:// or package:// URL. Raises UserError."""
    path = _path_of(url)
    # OpenCV starts its files with `%YAML:1.0`, which is not YAML.
    text = re.sub(r"^%YAML:.*", "", read_text(path, _MAX_BYTES)).expandtabs(2)
    try:
        fields = yaml.load(text, yaml.BaseLoader)  # which ignores OpenCV's tags
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not YAML: {one_line(error, 200)}") from None
    if not isinstance(fields, dict) or "camera_matrix" not in fields:
        raise UserError(f"{path} has no camera_matrix; use the YAML file of camera_calibration")

    def numbers(name: str, count: int | None = None) -> list[float]:
        try:
            values = _numbers(fields[name])
        except KeyError:
            raise UserError(f"{path} has no {name}") from None
        except ValueError:
            raise UserError(f"{name} in {path} must hold only numbers") from None
        if count not in (None, len(values)):
            raise UserError(f"{name} in {path} has {len(values)} numbers, and needs {count}")
        return values

    [width], [height] = numbers("image_width", 1), numbers("image_height", 1)
    if not (width.is_integer() and height.is_integer()):
        raise UserError(f"image_width and image_height in {path} must be whole numbers")
    return CameraCalibration.of(
        (int(width), int(height)),
        numbers("camera_matrix", 9),
        str(fields.get("distortion_model", "")),
        numbers("distortion_coefficients"),
        origin=str(path),
    )


def _numbers(field: Any) -> list[float]:
    """Takes a number, a list of them, or a matrix with `rows`, `cols` and `data`."""
    values = field["data"] if isinstance(field, dict) else field
    return [float(str(value)) for value in (values if isinstance(values, list) else [values])]


def _path_of(url: str) -> Path:
    scheme, separator, rest = url.partition("://")
    if not separator:
        return Path(url).expanduser()
    if scheme.lower() == "file":
        return Path(unquote(rest.removeprefix("localhost"))).expanduser()
    if scheme.lower() != "package":
        raise UserError(f"a calibration is a path, or a file:// or package:// URL, not {scheme}://")
    package, _, inside = rest.partition("/")
    try:
        from ament_index_python import get_package_share_directory

        return Path(get_package_share_directory(package), inside)
    except (ImportError, OSError, KeyError, ValueError):
        raise UserError(f"can't find the package of {url}; source its workspace") from None
