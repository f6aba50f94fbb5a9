"""Keyframes out and remote results in, with a real onboard model on a simulated clock."""

import math

import cv2
import numpy as np
import pytest

from edge_perception.ipc import KeyframeRequest, RemoteResult
from edge_perception.perception.keyframe_requests import KeyframeRequests
from edge_perception.perception.keyframes import KeyframeEncoder
from support.flight import Flight
from support.scenes import FAINT_RED, RED, overlaps, scene

BLUE, DIM_RED = (1, 0, 0), (0, 0, 0.43)  # the onboard model misses one, and barely shows the other
LEFT, RIGHT = (40, 80, 100, 200), (200, 60, 260, 180)
LABELS = ("person",)


class Link:
    def __init__(self, spotter):
        self.flight = Flight(spotter, 0.001, final_exit_rate_hz=1000)
        self.fusion = self.flight.scheduler.remote
        self.requests = KeyframeRequests()
        self.keyframes = KeyframeEncoder(self.fusion, self.requests)
        self.serial = 0

    def show(self, bgr, frames=1, **options):
        for _ in range(frames):
            self.answer = self.flight.show(bgr, **options)
        return self.answer.detections

    def keyframe(self, fresh=True, **asked):
        self.serial += fresh
        asked = {"width": 640, "height": 480, "jpeg_quality": 80} | asked
        arrival = self.flight.arrival
        self.requests.add(KeyframeRequest(self.serial, **asked), arrival)
        frame = self.flight.scheduler._last.frame
        return self.keyframes.encode_if_due(frame, arrival, self.answer.detections, LABELS, 0)

    def reply(self, keyframe, *boxes, labels=LABELS):
        rows = np.array([[*np.divide(box, (320, 240) * 2), 0.99, 0] for box in boxes])
        return self.fusion.receive(
            RemoteResult(keyframe.ticket, "base", 0.5, labels, tuple(rows.ravel()))
        )


@pytest.fixture
def link(spotter):
    return Link(spotter)


def walker(step):
    return 40 + 3 * step, 80, 100 + 3 * step, 200


def test_a_missed_person_is_added_where_they_are_now_and_not_for_ever(link):
    assert len(link.show(scene((walker(0), BLUE)))) == 0
    keyframe = link.keyframe()
    for step in range(1, 25):
        if step == 12:
            link.reply(keyframe, walker(0))
        shown = link.show(scene((walker(step), BLUE)))
        assert len(shown) == (step >= 12)
    assert overlaps([walker(24)], shown.boxes) > 0.8
    assert (link.answer.remote_server, round(link.answer.remote_age, 1)) == ("base", 0.8)
    assert len(link.show(scene((walker(24), BLUE)), 30)) == 0
    assert math.isnan(link.answer.remote_age)


def test_one_person_keeps_one_box_and_one_id_whichever_model_sees_them(link):
    link.show(scene((LEFT, BLUE)))
    link.reply(link.keyframe(), LEFT)
    ids = [link.show(scene((LEFT, c)), 3).track_ids.tolist() for c in (BLUE, RED, FAINT_RED)]
    assert ids == [[ids[0][0]]] * 3


@pytest.mark.parametrize(
    ("colour", "asked", "labels", "kept"),
    [
        (DIM_RED, {}, LABELS, False),
        (RED, {}, LABELS, True),  # a confident box is never overruled
        (DIM_RED, {"width": 64, "height": 48, "scale": 0.5}, LABELS, True),  # too small to be seen
        (DIM_RED, {}, ("dog",), True),  # the server didn't look for people
    ],
)
def test_only_an_uncertain_box_that_the_server_could_see_is_removed(
    link, colour, asked, labels, kept
):
    picture = scene((LEFT, colour))
    assert len(link.show(picture, 2)) == 1
    for _ in range(3):
        link.reply(link.keyframe(**asked), labels=labels)
        shown = link.show(picture, 2)
    assert len(shown) == kept
    assert len(link.show(picture, 45)) == 1


def test_repeated_overtaken_and_outdated_results_are_discarded(link):
    keyframes = []
    for _ in range(3):
        link.show(scene((LEFT, BLUE)), stamp_ns=10**10)
        keyframes.append(link.keyframe())
    assert [link.reply(keyframes[n], LEFT) for n in (1, 1, 0)] == [True, False, False]
    assert len(link.show(scene((LEFT, BLUE)), stamp_ns=10**10)) == 1
    link.show(scene((LEFT, BLUE)), stamp_ns=1)  # the bag has looped
    assert not link.reply(keyframes[2], LEFT)
    assert len(link.show(scene((LEFT, BLUE)), stamp_ns=2)) == 0


def test_uncertain_frames_go_at_once_and_sure_ones_now_and_then(link):
    def sent(picture):
        return sum(
            link.show(picture) is not None and link.keyframe(sure_after_s=0.49) is not None
            for _ in range(30)
        )

    assert sent(scene((LEFT, RED))) == 2
    assert sent(scene((RIGHT, DIM_RED))) == 30


def test_a_request_is_answered_once_unless_its_keyframe_was_lost(link):
    link.serial = 1
    filled = [link.show(scene()) is not None and link.keyframe(fresh=False) for _ in range(25)]
    assert [n for n, keyframe in enumerate(filled) if keyframe] in ([0, 18], [0, 19])


def test_tiny_people_are_sent_in_crops_at_full_resolution(link):
    person = 1500, 700, 1540, 790
    picture = scene((person, RED), size=(1920, 1080))
    link.show(picture, 2)
    crop, whole = link.keyframe(), link.keyframe()
    assert (whole.width, whole.height, crop.width, crop.height) == (640, 360, 640, 480)
    pixels = cv2.imdecode(np.frombuffer(crop.payload, np.uint8), cv2.IMREAD_COLOR).astype(int)
    rows, columns = np.nonzero(pixels[..., 2] - pixels[..., 0] > 80)
    assert (np.ptp(columns), np.ptp(rows)) == pytest.approx((40, 90), abs=3)
    # A second person, 100 pixels to the left, whom only the crop shows.
    box = np.array([columns.min() - 100, rows.min(), columns.max() - 100, rows.max()]) / 2
    link.reply(crop, box)
    assert overlaps([(1400, 700, 1440, 790)], link.show(picture).boxes) > 0.8
