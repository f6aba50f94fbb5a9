"""A PerceptionPipeline with no ROS: a real model on its real thread, and recorded outputs."""

import threading
from collections import defaultdict

from edge_perception.imaging.frame import ReceivedFrame
from edge_perception.parameters.declaration import updated
from edge_perception.perception.camera_pipeline import CameraSetup
from edge_perception.perception.pipeline import PerceptionPipeline, PipelineSettings
from edge_perception.system.health import Health
from support.scenes import frame_of

TIMEOUT_S = 120  # only ends a test that has failed anyway


class RecordingLogger:
    def __init__(self):
        self.lines = []

    def say(self, message, about=""):
        self.lines.append(message)

    warn = debug = say


class Onboard:
    """Its clock moves only between frames, so a frame waits for the model as long as it takes."""

    def __init__(self, bundle, **parameters):
        self.now = 1e9  # far ahead of the model's real clock, for which no frame is then ever due
        self.detections, self.labels, self.log = [], [], RecordingLogger()
        self.to_mesh, self.from_mesh = defaultdict(list), defaultdict(list)
        given = {"model": str(bundle.folder), "backend": "onnxruntime", "inference_threads": 1}
        given |= {"deadline_ms": 60_000, "max_result_age_ms": 60_000, "temperature_files": ""}
        settings = PipelineSettings(*(updated(s, given | parameters) for s in PipelineSettings()))
        self._woken = threading.Event()
        self.pipeline = PerceptionPipeline(
            settings,
            {"": CameraSetup(self, self)},
            self,
            self.log,
            self._woken.set,
            lambda: self.now,
        )

    def start(self):
        self.pipeline.load_model()
        self.pipeline.resume()
        while not self.pipeline.is_answering:
            assert self._woken.wait(TIMEOUT_S)
            self._woken.clear()
            self.pipeline.do_deferred_work()
        return self

    def show(self, bgr):
        self.now += 30
        self.pipeline.process(ReceivedFrame(frame_of(bgr), self.now, 0, "0" * 32))
        return self.answer

    def advice(self):
        return self.pipeline.cameras[""].advice()

    def health(self):
        model, cameras = self.pipeline.health()
        return Health.merged(*cameras.values(), model)

    def tick(self, seconds=1):
        self.now += seconds
        self.pipeline.tick()

    def publish_labels(self, bundle, labels, threshold):
        self.labels.append(tuple(labels))

    def publish_detections(self, header, detections):
        self.detections.append(detections)

    def publish_report(self, received, answer, stages_ms, missed):
        self.answer = answer

    def send(self, message):
        self.to_mesh[type(message)].append(message)

    def has_subscriber(self, kind):
        return True

    def receive(self, kind):
        return self.from_mesh.pop(kind, [])
