"""The `onboard` process: both nodes of the frame path, on one thread."""

import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack

import cv2

from edge_perception.ros.adapters.diagnostics import DIAGNOSTICS_PERIOD_S, DiagnosticsPublisher
from edge_perception.ros.nodes.camera_preprocessor import CameraPreprocessorNode
from edge_perception.ros.nodes.detector import DetectorNode
from edge_perception.ros.runtime.context import rmw_name, ros_context
from edge_perception.ros.runtime.frame_loop import run_frame_loop
from edge_perception.ros.runtime.unused_parameters import warn_of_unused_parameters
from edge_perception.system.camera_health import health_of_cameras
from edge_perception.system.dds import plan_dds
from edge_perception.system.health import Health

_GIL_SWITCH_INTERVAL_S = 0.0005  # by default another thread could keep a frame waiting for 5 ms


def run_onboard(arguments: Sequence[str], stop: threading.Event) -> None:
    cv2.setNumThreads(1)  # waking a pool costs more than these small pictures do
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    with ExitStack() as stack:
        dds = plan_dds(rmw_name())
        stack.enter_context(ros_context(arguments, dds))
        detector = DetectorNode(arguments, on_answering=lambda: camera.start())
        pipeline = detector.pipeline
        stack.callback(detector.destroy_node)
        stack.callback(pipeline.close)  # first, so that no thread uses a destroyed node
        detector.autostart()
        camera = CameraPreprocessorNode(arguments, dds, pipeline)
        stack.callback(camera.destroy_node)
        stack.callback(camera.close)
        diagnostics = DiagnosticsPublisher(detector)

        def publish_diagnostics() -> None:
            inputs, (model, answers) = camera.health(), pipeline.health()
            whole = Health.merged(health_of_cameras(answers), model)
            healths = {camera: health_of_cameras(inputs), detector: whole}
            diagnostics.publish(healths, {camera: inputs, detector: answers})

        detector.every(DIAGNOSTICS_PERIOD_S, publish_diagnostics)
        warn_of_unused_parameters((camera, detector), arguments)
        run_frame_loop((camera, detector), stop)
