"""Detection without a deadline: the model sees every frame, and no clock affects the result."""

import math
from dataclasses import replace

from edge_perception.imaging.blank import why_blank
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame, ReceivedFrame
from edge_perception.inference.crop_classifier import CropClassifier
from edge_perception.inference.runner import Runner
from edge_perception.ipc import ModelLooks
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.camera_monitor import CameraMonitor
from edge_perception.perception.exit_policy import InferenceJob
from edge_perception.perception.loading import policy_for, with_model_labels
from edge_perception.perception.looks import LookCollector
from edge_perception.perception.scheduler import DeadlineScheduler
from edge_perception.perception.second_opinion import rescored
from edge_perception.perception.workers import DirectWorker


class OfflineDetector:
    """Runs a loaded model on one stream of frames, tracked or each by itself. Not thread-safe."""

    def __init__(
        self,
        runner: Runner,
        settings: DetectorSettings,
        track: bool,
        classifier: CropClassifier | None = None,
    ) -> None:
        self._classifier = classifier
        self._settings = replace(with_model_labels(settings, runner.bundle), deadline_ms=math.inf)
        self._now, self._track = 0.0, track
        self._policy = policy_for(runner, self._settings, lambda: self._now)
        self._camera, self._looks = CameraMonitor(), LookCollector()
        worker = DirectWorker(self._policy)
        self._scheduler = DeadlineScheduler(worker, self._settings, lambda: self._now)

    def detect(self, frame: Frame, time_s: float = 0.0) -> Detections:
        """Returns the frame's boxes, as a copy that is free to be edited."""
        found = self._detect(frame, time_s)
        return rescored(found, frame, self._classifier) if self._classifier else found

    def take_looks(self, frame: Frame) -> list[ModelLooks]:
        """Returns what the model has looked at. Call it after `detect`, for each tracked frame."""
        received, merged = ReceivedFrame(frame, self._now, 0, ""), self._scheduler.merged_results
        bundle = self._policy.runner.bundle
        results = [(bundle, merged.popleft()) for _ in range(len(merged))]
        self._looks.note_frame(received, self._camera.repeats)
        return list(self._looks.collect(received, bundle, results, self._settings))

    def _detect(self, frame: Frame, time_s: float) -> Detections:
        if not self._track:
            if blank := why_blank(frame):
                return replace(Detections.empty(), blank=blank)
            wanted = self._settings.score_threshold, self._settings.classes
            job = InferenceJob(frame, 0, 0.0, None, *wanted, final_exit_interval=0)
            (outcome,) = self._policy.run(job)
            return outcome.result.detections[:]
        self._now, blank = time_s, self._camera.why_blank(frame, time_s)
        self._camera.check_for_repeats(frame, time_s)
        if blank:
            return replace(Detections.empty(), blank=blank)
        if self._camera.tracks_are_stale:
            self._scheduler.reset()
        detections = self._scheduler.answer(frame, time_s).detections
        assert detections is not None
        return replace(detections[:], degraded=self._camera.degraded)
