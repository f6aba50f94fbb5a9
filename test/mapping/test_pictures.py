"""Candidates' pictures, from the camera's frame to the station's second opinion."""

import asyncio
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

from edge_perception.agent.opinion_service import OpinionService
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.pictures import Interleaved
from edge_perception.mapping.opinions import OpinionQueue, score_pictures
from edge_perception.mapping.pictures import (
    MAX_PICTURE_BYTES,
    decode_picture,
    score_of,
    subject_of,
    thumbnail_of,
)
from edge_perception.perception.thumbnails import ThumbnailCutter, cut_picture
from edge_perception.system.event_loop import every, run_loop
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from support.pipeline import TIMEOUT_S, RecordingLogger
from support.scenes import FIRST_WALKERS
from support.swarm import agrees, by_gps, picture, show


def frame_with(box, rotation_deg=0):
    """Noise, which is the hardest to compress, around a white box."""
    bgr = np.random.default_rng(0).integers(0, 128, (1080, 1920, 3), np.uint8)
    bgr[box[1] : box[3], box[0] : box[2]] = 255
    return Frame.of(Interleaved(bgr), Header(0), rotation_deg)


@pytest.mark.parametrize("rotation_deg", [0, 90])
@pytest.mark.parametrize(
    ("box", "sides"),
    [
        ((900, 500, 910, 520), [10, 20]),
        ((900, 500, 1000, 540), [40, 100]),
        ((0, 1050, 20, 1080), [20, 30]),
        ((700, 200, 900, 800), [44, 131]),
    ],
)
def test_a_picture_has_the_cameras_pixels_and_says_where_its_box_is(box, sides, rotation_deg):
    jpeg = cut_picture(frame_with(box, rotation_deg), np.array(box, np.float32), 0.4)
    (left, top, right, bottom), score = subject_of(jpeg)
    bgr = decode_picture(jpeg)
    assert (len(jpeg) <= MAX_PICTURE_BYTES, score) == (True, 40)
    assert sorted([right - left, bottom - top]) == pytest.approx(sides, rel=0.16 * (sides[1] > 100))
    assert bgr[top:bottom, left:right].mean() > 235
    assert max(bgr.shape) >= 1.5 * max(right - left, bottom - top)
    assert decode_picture(thumbnail_of(jpeg)).mean() > bgr.mean()


def test_a_track_is_cut_at_first_sight_and_again_when_it_is_whole_or_clearer():
    cutter, frame = ThumbnailCutter(), frame_with((0, 0, 1, 1))

    def cut(now, left, score, count=1):
        boxes = [(left, 500, left + 20, 530)] * count
        found = Detections.of(boxes, [score] * count, ["person"] * count, range(count))
        return [(each.track, score_of(each.jpeg)) for each in cutter.cut_due(frame, found, now)]

    steps = (0, 0, 0.8), (1, 50, 0.8), (2, 90, 0.82), (3, 90, 0.9), (14, 90, 0.5)
    assert [cut(*step) for step in steps] == [[(0, 56)], [(0, 80)], [], [(0, 90)], [(0, 50)]]
    assert [len(cut(now, 90, 0.5, count=7)) for now in (15, 15.01, 15.2)] == [4, 0, 2]


def test_an_opinion_changes_ranks_everywhere_and_deletes_nothing():
    swarm = SimulatedSwarm(["a", "station"], loss=0.2)
    recorder, station = swarm.members["a"].recorder, swarm.members["station"]
    pictures = picture(0.6, shade=0), picture(0.5, shade=255), b"\xff\xd8 of a released drone"
    for track, jpeg in enumerate([*pictures, picture(0.2)[:60], picture(0.1)]):
        recorder.add_thumbnail(track, jpeg)
    boxes = [by_gps(track, 50 * track, score) for track, score in enumerate([0.6, 0.5, 0.4, 0.2])]
    swarm.split("a", ["station"])
    show(swarm, "a", 1, *boxes, by_gps(4, 200, 0.1)._replace(label="dog"))
    swarm.run(60)
    swarm.split()
    swarm.run(20)
    before, queue = station.candidates(), OpinionQueue(station.store)
    opinions = score_pictures(queue.take(8), lambda bgr, _: [bgr.mean() / 255])
    for key, chance in opinions.items():
        station.map.add_opinion(key, chance, 0)
    swarm.run(3)
    after = swarm.members["a"].candidates()
    ranked = [(target.score, target.opinion) for target in after]
    assert ranked == [(0.5, 1), (0.4, None), (0.2, None), (0.1, None), (0.6, 0)]
    assert (after[0].rank > before[1].rank, agrees(swarm)) == (True, True)
    assert list(OpinionQueue(station.store).take(8).values()) == [picture(0.2)[:60]]


def test_the_stations_classifier_puts_a_person_before_a_false_box(crop_classifier, footage):
    swarm, loop, stop = SimulatedSwarm(["a", "station"]), asyncio.new_event_loop(), Event()
    frame, station = Frame.of(Interleaved(footage[0]), Header(0)), swarm.members["station"]
    for track, box in enumerate([FIRST_WALKERS[1], (20, 20, 50, 90)]):
        jpeg = cut_picture(frame, np.array(box, np.float32), 0.5)
        swarm.members["a"].recorder.add_thumbnail(track, jpeg)
    show(swarm, "a", 2, by_gps(0, 0, 0.4), by_gps(1, 50, 0.6))
    assert [target.score for target in station.candidates()] == [0.6, 0.4]
    service = OpinionService(SimpleNamespace(loop=loop, log=RecordingLogger()), station, "auto")
    every(loop, 0.05, lambda: service.health().values["opinions"] == 2 and stop.set())
    loop.call_later(TIMEOUT_S, stop.set)
    run_loop(loop, stop)
    service.close()
    loop.close()
    person, false_box = station.candidates()
    assert (person.score, person.opinion > 0.5 > false_box.opinion) == (0.4, True)


def test_a_low_opinion_doesnt_make_a_candidate_give_way_on_a_full_map():
    swarm = SimulatedSwarm("a", max_records=10)
    member = swarm.members["a"]
    member.recorder.add_thumbnail(0, picture(0.9))
    show(swarm, "a", 1, by_gps(0, 0, 0.9))
    member.map.add_opinion((member.member, 1), 0, 0)
    show(swarm, "a", 1, *(by_gps(n, 50 * n, 0.3) for n in range(1, 13)))
    assert (member.count_made_room() > 0, member.candidates()[-1].score) == (True, 0.9)
