"""A recorded flight becomes a stored mission, which is reviewed with no mesh."""

import time

import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.mapping.export.fields import last_seen
from edge_perception.mapping.flight_recorder import FlightRecorder
from edge_perception.mapping.fusion import in_review_order
from edge_perception.mapping.pictures import MAX_PICTURE_BYTES, encode_picture, subject_of
from edge_perception.mapping.stored_missions import StoredMission, list_missions
from edge_perception.mapping.tracks import append_track, read_tracks, tracks_file
from edge_perception.mapping.wide_pictures import read_wide_picture, save_wide_picture
from edge_perception.tools.missions.scenario import rectangle
from support.swarm import HOME, by_gps, picture, unplaced

FLOWN_AT = 1_466_699_000  # 2016-06-23T16:23:20Z


def record(folder, *photos, name="beach"):
    """Each photo is a list of sightings, and all are taken in the same second."""
    recorder = FlightRecorder(folder, name, "phantom")
    for number, sightings in enumerate(photos):
        pictures = [picture(each.score) for each in sightings]
        recorder.add_photo(f"DJI_{number}.JPG", FLOWN_AT, sightings, pictures)
    recorder.save()
    return StoredMission(folder, name, pytest.fail)


def ranked(stored):
    return in_review_order(stored.map.all())


def test_overlapping_photos_give_one_target_for_each_person_at_the_flights_time(tmp_path):
    first = [by_gps(0, 0, 0.9), by_gps(1, 2, 0.6)]
    second = [by_gps(0, 0.7, 0.8), by_gps(1, 2.7, 0.7), by_gps(2, 40, 0.5)._replace(elevation=12.3)]
    *pair, alone, nowhere = ranked(record(tmp_path, first, second, [unplaced(0, 0.3)]))
    assert [t.sources for t in pair] == [("DJI_0.JPG", "DJI_1.JPG")] * 2
    assert (alone.is_mapped, alone.rank, alone.elevation) == (True, 0.5, 12.3)
    assert (nowhere.has_position, nowhere.sources) == (False, ("DJI_2.JPG",))
    assert {last_seen(t) for t in (*pair, alone, nowhere)} == {"2016-06-23T16:23:20Z"}


def test_a_video_is_tracked_as_in_flight(tmp_path):
    recorder = FlightRecorder(tmp_path, "beach", "mavic")
    for frame in range(50):
        pictures = {} if frame else {7: picture(0.9)}
        at = FLOWN_AT + frame / 10
        recorder.add_frame(f"a.MP4 at 0:0{frame // 10}", at, [by_gps(7, frame / 10, 0.9)], pictures)
        recorder.add_position(at, *HOME)
    recorder.save()
    [walker] = ranked(stored := StoredMission(tmp_path))
    assert (walker.sources, last_seen(walker)) == (("a.MP4 at 0:00",), "2016-06-23T16:23:25Z")
    assert (walker.live, len(stored.tracks["mavic"])) == (False, 50)


def test_a_review_outlasts_a_second_search_and_covers_only_what_was_reviewed(tmp_path):
    stored = record(tmp_path, [by_gps(0, 0, 0.4)])
    stored.map.decide(*stored.map.all(), "dismissed", time.monotonic(), "Kim")
    stored.map.rename_mission("Brighton", time.monotonic())
    stored.set_area(rectangle(100, 100))
    stored.save()
    recorder = FlightRecorder(tmp_path, "beach", "phantom")
    for name, score in ("DJI_1.JPG", 0.5), ("DJI_0.JPG", 0.4):
        recorder.add_photo(name, FLOWN_AT, [by_gps(0, 1, score)], [picture(score)])
    recorder.save()
    again = StoredMission(tmp_path, " BRIGHTON")
    assert [(t.review, t.score) for t in ranked(again)] == [("candidate", 0.5), ("dismissed", 0.4)]
    assert (ranked(again)[1].decision.by, again.area) == ("Kim", stored.area)
    recorder = FlightRecorder(tmp_path, "beach", "phantom")  # another model boxes something else
    recorder.add_photo("DJI_0.JPG", FLOWN_AT, [by_gps(0, 9, 0.4)], [picture(0.4, shade=99)])
    recorder.save()
    assert [t.review for t in ranked(StoredMission(tmp_path))] == ["candidate"]


def test_two_reviewers_of_one_folder_keep_each_others_decisions(tmp_path):
    first, second = (
        record(tmp_path, [by_gps(0, 0, 0.9), by_gps(1, 50, 0.5)]),
        StoredMission(tmp_path),
    )
    for stored, row, decision in (first, 0, "confirmed"), (second, 1, "unsure"):
        stored.map.decide(ranked(stored)[row], decision, time.monotonic())
        stored.save()
    assert [t.review for t in ranked(StoredMission(tmp_path))] == ["confirmed", "unsure"]


def test_missions_are_listed_by_name_and_a_wrong_one_is_refused(tmp_path):
    with pytest.raises(UserError, match="no mission is stored"):
        StoredMission(tmp_path)
    record(tmp_path, [], name="north")
    record(tmp_path, [], name="süd")
    listed = {each.mission.name: each.is_current for each in list_missions(tmp_path)}
    assert listed == {"north": False, "süd": True}
    with pytest.raises(UserError, match="no mission is called 'west'"):
        StoredMission(tmp_path, "west")


def test_any_picture_has_room_for_a_long_source_and_finds_its_wide_one(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1200, 1200, 3), np.uint8)
    jpeg = encode_picture(noise[:192, :192], box := np.array([40, 40, 80, 80]), 0.9)
    save_wide_picture(tmp_path, jpeg, noise, box)
    recorder = FlightRecorder(tmp_path, "beach", "phantom")
    recorder.add_photo("ü" * 150 + "/1.JPG", FLOWN_AT, [by_gps(0, 0, 0.9)], [jpeg])
    recorder.save()
    [target] = ranked(stored := StoredMission(tmp_path))
    assert target.sources[0].endswith("üü/1.JPG")
    assert len(target.pictures[0]) <= MAX_PICTURE_BYTES
    assert subject_of(read_wide_picture(stored.folder, target.pictures[0])) == (
        (32, 32, 64, 64),
        90,
    )


def test_a_track_goes_on_after_a_line_that_was_cut(tmp_path):
    append_track(tmp_path, "m", "a", [(1, 2, 3)])
    append_track(tmp_path, "m", "a", [(2, 2, 3)])
    (path := tracks_file(tmp_path, "m")).write_bytes(path.read_bytes()[:-5])
    append_track(tmp_path, "m", "a", [(3, 2, 3)])
    warnings = []
    assert read_tracks(tmp_path, "m", warnings.append) == {"a": [(1, 2, 3), (3, 2, 3)]}
    assert warnings == [f"{path}: skipped 1 damaged lines"]
