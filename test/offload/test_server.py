"""The server, with real models in real worker threads."""

import struct
import threading
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.inference.backends import Engine
from edge_perception.inference.runner import StagedRunner
from edge_perception.ipc import Keyframe
from edge_perception.mesh.boxes import decode_reply_boxes
from edge_perception.offload.features import FeatureExtractor
from edge_perception.offload.worker import InferenceWorker
from edge_perception.parameters.mesh import ServerSettings
from support.scenes import GREEN, RED, frame_of, overlaps, scene
from support.serving import Desk, jpeg_of

PERSON, DOG = (40, 80, 100, 200), (200, 80, 280, 130)
JPEG = jpeg_of(scene((PERSON, RED), (DOG, GREEN)))


def worker_for(bundle):
    return InferenceWorker(ServerSettings(str(bundle.folder), backend="onnxruntime"), 1, print)


@pytest.fixture
def open_desk():
    """Closes its servers afterwards, since an idle worker keeps timing its model."""
    with ExitStack() as stack:

        def open_one(*arguments):
            stack.callback((desk := Desk(*arguments)).close)
            return desk

        yield open_one


@pytest.fixture
def desk(open_desk, spotter):
    return open_desk(lambda _: worker_for(spotter))


def jpeg_claiming_size(width, height):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">HH", height, width) + JPEG[at + 4 :]


def test_it_answers_in_the_drones_own_labels(desk):
    reply = desk.ask(JPEG, labels=("boat", "Person"))
    [row] = decode_reply_boxes(reply.payload, reply.labels)
    assert reply.labels == ("Person",)
    assert overlaps([PERSON], row[:4] * [320, 240, 320, 240]) > 0.9
    assert "knows none of this drone's classes" in desk.ask(JPEG, labels=("boat",)).refusal


def test_repeated_content_is_answered_from_the_cache_for_a_while(desk):
    first, second = desk.ask(JPEG), desk.ask(JPEG, labels=("dog",))
    assert first.payload != second.payload != b""
    assert (desk.server.counts["batches"], desk.server.counts["cached"]) == (1, 1)
    desk.now += 3
    assert desk.ask(JPEG).payload == first.payload
    assert desk.server.counts["batches"] == 2


@pytest.mark.parametrize(
    ("payload", "cause", "runs"),
    [
        (b"", "not a JPEG", 0),
        (cv2.imencode(".png", scene())[1].tobytes(), "not a JPEG", 0),
        (jpeg_claiming_size(5000, 100), "5000x100; a side may be up to 4096", 0),
        (jpeg_claiming_size(65000, 65000), "65000x65000", 0),
        (JPEG + bytes(1 << 20), "the limit is 1,048,576", 0),
        (JPEG[: JPEG.index(b"\xff\xc4")] + b"\xff\xd9", "JPEG", 1),
    ],
    ids=["empty", "png", "wide", "huge", "long", "undecodable"],
)
def test_a_bad_picture_gets_an_error_and_the_next_is_answered(desk, payload, cause, runs):
    reply = desk.ask(payload)
    assert cause in reply.refusal
    assert reply.lasting
    assert desk.server.counts["batches"] <= runs
    assert desk.ask(JPEG).payload


class FaultyWorker:
    """A real worker that calls `fault` before each batch."""

    def __init__(self, worker, fault):
        self.model_info, self.times, self.close = worker.model_info, worker.times, worker.close
        self.time_batch = worker.time_batch
        self.run_batch = lambda samples: fault() or worker.run_batch(samples)


def test_a_dead_workers_request_is_tried_once_more_and_the_worker_replaced(open_desk, spotter):
    failures = [1]

    def fault():
        if failures:
            raise RuntimeError(f"failure {failures.pop()}")

    desk = open_desk(lambda _: FaultyWorker(worker_for(spotter), fault), 2)
    assert desk.ask(JPEG).payload
    desk.until(lambda: len(desk.server.batcher.workers) == 2)
    failures += [2, 3]
    assert "the worker failed" in desk.ask(jpeg_of(scene())).refusal
    assert "worker 0 failed, and will be replaced" in " ".join(desk.warnings)


def test_a_worker_that_started_on_a_busy_machine_is_timed_again(open_desk, spotter):
    (worker := worker_for(spotter)).times = [60.0]
    desk = open_desk(lambda _: worker)
    assert desk.ask(JPEG).refusal == "it would be late"
    desk.until(lambda: desk.server.batcher.service_s() < 60)
    assert desk.ask(JPEG).payload


def test_a_new_worker_is_timed_on_the_last_good_image(open_desk, spotter):
    desk = open_desk(lambda _: worker_for(spotter))
    assert desk.ask(JPEG).payload
    assert desk.ask(JPEG[: JPEG.index(b"\xff\xc4")] + b"\xff\xd9").refusal
    trials, worker = [], worker_for(spotter)
    worker.times, worker.run_batch = [60.0], trials.extend
    number = desk.pool.add(lambda _: worker)
    desk.until(lambda: number in desk.server.batcher.workers)
    assert trials[0].payload == JPEG
    assert desk.server.batcher.workers[number].expected_s(1) < 60


def test_a_worker_that_hangs_leaves_no_request_hanging(open_desk, spotter):
    release = threading.Event()
    desk = open_desk(lambda _: FaultyWorker(worker_for(spotter), lambda: not release.wait()))
    desk.send(JPEG)
    desk.now += 6
    desk.server.tick()
    release.set()
    desk.until(lambda: desk.server.counts["batches"])
    assert [reply.refusal for reply in desk.replies] == ["the worker took too long"]


def test_features_give_what_the_whole_model_gives(open_desk, shipped, footage):
    desk = open_desk(lambda _: worker_for(shipped))
    extractor = FeatureExtractor("person-small", print)
    jpeg = jpeg_of(footage[0])
    keyframe = extractor.to_features(Keyframe(1, 1, 0, ("person",), 0, 640, 480, payload=jpeg))
    fields = {"features_of": keyframe.features_of, "width": 640, "height": 480}
    reply = desk.ask(keyframe.payload, **fields)
    rows = decode_reply_boxes(reply.payload, reply.labels)
    runner = StagedRunner(shipped, Engine("onnxruntime", "int8"), 1)
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    *_, whole = runner.exits(frame_of(picture), None, ())
    assert len(rows) == len(whole.detections) >= 3
    assert overlaps(whole.detections.boxes, rows[:, :4] * [640, 480, 640, 480]).min() > 0.99
    assert "don't unpack" in desk.ask(keyframe.payload[:-99], **fields).refusal
    assert "can't be unpacked" in desk.ask(jpeg, **fields).refusal
    assert "another bundle" in desk.ask(keyframe.payload, **fields | {"features_of": "a"}).refusal


def test_a_model_that_cannot_be_split_says_which_can(spotter):
    for model in ("detr-resnet-50", str(spotter.folder)):
        with pytest.raises(UserError, match=r"can't be split.*person-small"):
            FeatureExtractor(model, print)
