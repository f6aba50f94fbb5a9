"""A model whose results come too late, beside a small one. Both are real, in simulated time."""

import numpy as np
import pytest

from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.pictures import Interleaved
from edge_perception.inference.bundle import write_bundle
from edge_perception.perception.exit_policy import ExitPolicy
from edge_perception.perception.fallback import FallbackScheduler
from edge_perception.perception.workers import DirectWorker
from support.flight import PERIOD, Flight, SlowCpu
from support.scenes import GREEN, RED, overlaps, scene
from support.spotter import write_spotter

PERSON, DOG = ((40, 80, 80, 160), RED), ((200, 80, 260, 130), GREEN)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    bundle = write_spotter(tmp_path_factory.mktemp("small"))
    return write_bundle(
        bundle.folder, {**bundle.manifest, "name": "small", "labels": ["Human", ""]}
    )


class HelpedFlight(Flight):
    def __init__(self, slow, stage_s, small, **parameters):
        super().__init__(slow, stage_s, **parameters)
        worker = DirectWorker(ExitPolicy(SlowCpu(small, 0), lambda: self.now))
        self.fallback = FallbackScheduler(self.scheduler, worker, lambda: self.now)

    def fly(self, bgr, seconds):
        answers = []
        for _ in range(round(seconds / PERIOD)):
            self.arrival += PERIOD
            self.time.run_until(self.arrival)
            while self.fallback.do_deferred_work():
                pass
            frame = Frame.of(Interleaved(bgr), Header())
            answers.append(self.fallback.answer(frame, self.arrival, 0, self.policy))
            self.time.run_until(self.now)
        return answers


def test_every_frame_is_answered_and_a_newcomer_at_once(spotter, small):
    flight = HelpedFlight(spotter, 0.6, small)
    answers = flight.fly(scene(DOG), 3) + flight.fly(scene(DOG, PERSON), 4)
    assert all(answer.detections is not None and answer.result_age < PERIOD for answer in answers)
    how = "spotter is too slow here: small stands in, and finds only person"
    assert {answer.degraded for answer in answers} == {how}
    for answer in answers[90:]:  # the dog is the slow model's, and nobody is there twice
        assert sorted(answer.detections.labels) == ["dog", "person"]
        assert overlaps([PERSON[0], DOG[0]], answer.detections.boxes).min() > 0.7
    ids = np.array([answer.detections.track_ids for answer in answers[-30:]])
    assert (ids == ids[0]).all()


def test_it_takes_over_without_a_gap_and_leaves_when_the_model_recovers(spotter, small):
    flight, picture = HelpedFlight(spotter, 0.05, small), scene(PERSON)
    first, *_, last = flight.fly(picture, 1)
    assert (len(first.detections), last.degraded) == (1, "")
    assert first.degraded.startswith("spotter has no result yet: small stands in")
    flight.cpu.stage_s = 8  # a busy neighbour
    starved = flight.fly(picture, 7)
    assert all(len(answer.detections) == 1 for answer in starved)
    assert "stands in" in starved[-1].degraded
    flight.cpu.stage_s = 0.05
    assert flight.fly(picture, 13)[-1].degraded == ""


def test_a_class_that_the_small_model_lacks_is_never_called_clear_by_it(spotter, small):
    flight = HelpedFlight(spotter, 0.6, small, classes="dog")
    *_, last = answers = flight.fly(scene(DOG, PERSON), 4)
    assert answers[0].detections is None
    assert all(answer.detections.labels.tolist() == ["dog"] for answer in answers[45:])
    assert "up to 5 s" in last.degraded
    flight.cpu.stage_s = 100
    assert flight.fly(scene(DOG, PERSON), 7)[-1].detections is None
