"""The node that turns the cameras' messages, or recordings, into frames for the pipeline."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from edge_perception.errors import UserError
from edge_perception.parameters.cameras import CameraListSettings
from edge_perception.parameters.onboard import CameraSettings
from edge_perception.perception.loading import thumbnail_pixels
from edge_perception.perception.pipeline import PerceptionPipeline
from edge_perception.ros.adapters.camera_input import CameraInput
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.system.dds import DdsPlan
from edge_perception.system.health import Health


class CameraPreprocessorNode(BaseNode):
    def __init__(
        self, arguments: Sequence[str], dds: DdsPlan, pipeline: PerceptionPipeline
    ) -> None:
        super().__init__("camera_preprocessor", arguments)
        common = self.declare_settings(CameraSettings())
        if self.declare_settings(CameraListSettings()).names != tuple(pipeline.cameras):
            raise UserError("cameras must be the same for every node; set it under /**")
        self._inputs: dict[str, CameraInput] = {}
        for name in pipeline.cameras:
            named = dataclasses.replace(common, frame_id=name or common.frame_id)
            settings = self.camera_settings(name, named)
            deliver = partial(pipeline.process, camera=name)
            pixels = thumbnail_pixels(pipeline.settings_of(name))
            self._inputs[name] = CameraInput(self, name, settings, dds, deliver, pixels)

    def start(self) -> None:
        for camera in self._inputs.values():
            camera.start()

    def close(self) -> None:
        for camera in self._inputs.values():
            camera.close()

    def health(self) -> dict[str, Health]:
        return {name: camera.health() for name, camera in self._inputs.items()}
