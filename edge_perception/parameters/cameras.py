"""The parameters of a drone with several cameras, where `NAME.parameter` is one camera's own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from edge_perception.errors import UserError
from edge_perception.parameters.declaration import Settings, parameter, updated
from edge_perception.parameters.kinds import Names, Text

_MAX_CAMERAS = 8


class _CameraNames:
    def parse(self, value: Any) -> tuple[str, ...]:
        names = Names().parse(value)
        fit_in_topics = all(re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name) for name in names)
        if not fit_in_topics or len(set(names)) < len(names) or len(names) > _MAX_CAMERAS:
            raise ValueError
        return names

    def describe(self) -> str:
        return f"up to {_MAX_CAMERAS} different names, of letters, digits and underscores"


@dataclass(frozen=True)
class CameraListSettings:
    cameras: tuple[str, ...] = parameter(
        _CameraNames(), "", "The names of several cameras. Set it under `/**`, for every node."
    )

    @property
    def names(self) -> tuple[str, ...]:
        """A drone's only camera has an empty name."""
        return self.cameras or ("",)


@dataclass(frozen=True)
class NamedCameraSettings:
    image_topic: str = parameter(
        Text(), "", "Only as `NAME.image_topic`: that camera's topic, by default `NAME/image_raw`."
    )


def own_values(values: Mapping[str, Any], camera: str) -> dict[str, Any]:
    """Picks those that are written `camera.name`, and returns them by `name`."""
    prefix = f"{camera}."
    return {key.removeprefix(prefix): x for key, x in values.items() if key.startswith(prefix)}


def for_camera(common: Settings, camera: str, own: Mapping[str, Any]) -> Settings:
    """Returns the settings with a camera's own values, or raises UserError."""
    try:
        return updated(common, own)
    except UserError as error:
        raise UserError(f"{camera}.{error}") from None
