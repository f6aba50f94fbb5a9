"""The footage, the camera and the model that the user wants measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from edge_perception.inference.bundle import Bundle
from edge_perception.inference.catalog import find_bundle
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.recordings.base import Source
from edge_perception.system.terminal import say
from edge_perception.tools.bench.clips import Clip, crowded, read_clip, shrunk


@dataclass(frozen=True)
class Setup:
    source: Source
    labels: Path | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)  # for the nodes, as text
    frames: int | None = None
    size: tuple[int, int] | None = None
    encoding: str = "bgr8"
    fps: float = 30.0
    reliable: bool = True
    shrink: float = 1.0
    rotation_deg: int = 0
    crowd: int = 0
    seconds: float | None = None
    clients: int = 20
    unicast: bool = False
    extra_models: tuple[str, ...] = ()  # compared in the latency study
    clutter: Source | None = None

    @cached_property
    def settings(self) -> DetectorSettings:
        return updated(DetectorSettings(), self.parameters)

    @cached_property
    def bundle(self) -> Bundle:
        return find_bundle(self.settings.model, say)

    @cached_property
    def clip(self) -> Clip:
        clip = read_clip(self.source, self.labels, self.size, self.frames, self.rotation_deg)
        clip = shrunk(clip, self.shrink) if self.shrink < 1 else clip
        return crowded(clip, self.crowd) if self.crowd else clip
