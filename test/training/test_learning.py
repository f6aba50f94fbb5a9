"""`learn` and `federate`, with the shipped model on drawn sand whose stones it takes for people."""

import json
import shlex
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge_perception import Detector
from edge_perception.cli.main import main
from edge_perception.errors import UserError
from edge_perception.inference.bundle import read_bundle
from edge_perception.mapping.flight_recorder import FlightRecorder
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.stored_missions import StoredMission
from edge_perception.mesh.keys import Fleet, Identity
from edge_perception.perception.thumbnails import cut_picture
from edge_perception.recordings.base import frame_of
from edge_perception.rollout.signing import verify_signature
from edge_perception.tools.learning import fitting, updates, validation
from edge_perception.tools.learning.correction import MAX_DROP, WindowEncoder, write_corrected
from edge_perception.tools.learning.fitting import Fit, federated_average
from edge_perception.tools.learning.labels import read_labels
from edge_perception.tools.learning.updates import Trust, encode_update, read_updates

METRE = 1 / 111_320  # of latitude
FEATURES = 960


def stony_sand(seed):
    random = np.random.default_rng(seed)
    bgr = np.full((480, 640, 3), (105, 120, 140), np.uint8)
    for centre in random.uniform((40, 40), (600, 440), (10, 2)):
        for x, y in (centre + random.normal(0, (4, 9), (9, 2))).astype(int).tolist():
            colour = (random.uniform(0.4, 1) * np.array([130, 110, 100])).tolist()
            cv2.circle(bgr, (x, y), int(random.integers(2, 5)), colour, -1)
    noisy = cv2.GaussianBlur(bgr + random.normal(0, 12, (480, 640, 1)), (0, 0), 1.2)
    return noisy.clip(0, 255).astype(np.uint8)


def write_mission(folder, seen):
    """Stores a candidate for each frame, box and position north, and returns them in that order."""
    recorder = FlightRecorder(folder, "dunes", "drone1")
    for number, (bgr, box, north_m) in enumerate(seen):
        sighting = Sighting(0, "person", 0.4, 47 + north_m * METRE, 8.0, 1.0, 0.5)
        picture = cut_picture(frame_of(bgr), box, 0.4)
        recorder.add_photo(f"{number:03}.jpg", 1e9 + number, [sighting], [picture])
    recorder.save()
    mission = StoredMission(folder)
    return mission, sorted(mission.map.all(), key=lambda target: target.sources)


@pytest.fixture(scope="module")
def detector():
    return Detector(backend="onnxruntime", precision="int8")


@pytest.fixture(scope="module")
def dismissed(tmp_path_factory, detector):
    """A mission with only the small images that a live one has, all of them dismissed."""
    frames = map(stony_sand, range(7))
    boxes = [(bgr, box) for bgr in frames for box in detector.detect(bgr).boxes]
    folder = tmp_path_factory.mktemp("dunes")
    mission, targets = write_mission(folder, [(*x, 100 * n) for n, x in enumerate(boxes[:60])])
    for target in targets:
        mission.map.decide(target, "dismissed", time.monotonic())
    mission.save()
    return folder


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet.create(tmp_path / "fleet")
    fleet.add(["north", "south"])
    return fleet


@pytest.fixture
def command(monkeypatch, tmp_path, capsys, clip):
    """Runs a command in `tmp_path`, with few examples. Returns its output and its messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "_SCENES", 20)
    monkeypatch.setattr(fitting, "_WINDOWS_PER_KIND", 200)
    monkeypatch.setattr(validation, "_SCENES", 4)
    monkeypatch.setattr(validation, "_GENERAL_FRAMES", 4)

    def run(*words, status=0):
        with pytest.raises(SystemExit) as ended:
            main([*map(str, words), "--check", str(clip)])
        output = capsys.readouterr()
        assert ended.value.code == status, output.err
        return output

    return run


def flat_fit(weight=0.0, count=FEATURES):
    return Fit(np.full(count, weight), np.eye(count), 40)


def test_a_fit_halves_the_false_boxes_of_a_later_flight(
    command, dismissed, fleet, detector, tmp_path, aerial, footage
):
    output = command("learn", dismissed, "--out", "new fit", "--key-file", fleet.file_of("north"))
    words = shlex.split(output.out.splitlines()[-1])
    assert words == ["edge-perception", "rollout", "new fit/model", "--ground", "new fit/ground"]
    out = tmp_path / "new fit"
    verify_signature(read_bundle(out / "model"), fleet.public)
    assert {cv2.imread(str(path)).shape for path in out.glob("ground/*")} == {(480, 640, 3)}

    fitted = Detector(out / "model", backend="onnxruntime", precision="int8")
    later = [stony_sand(seed) for seed in range(100, 104)]
    before, after = (sum(len(each.detect(bgr)) for bgr in later) for each in (detector, fitted))
    assert before >= 10
    assert after <= before / 2
    turned = np.ascontiguousarray(np.rot90(footage[0]))
    assert len(fitted.detect(turned)) == len(detector.detect(turned)) > 0

    trust = Trust(fleet.public, fleet.revocations)
    assert list(read_updates([out / "north.update"], aerial, FEATURES, trust)) == ["north"]


def test_an_average_that_hides_people_is_refused(command, dismissed, fleet, tmp_path, aerial):
    south = Identity.read(fleet.file_of("south"))
    (tmp_path / "south.update").write_bytes(encode_update(flat_fit(-1), aerial, south))
    output = command("federate", "south.update", "--folder", dismissed, "--out", "out", status=1)
    assert "the model is refused" in output.err
    assert "people in vtest.avi" in output.err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "dismissed.jpg",
        "report.txt",
    ]


def test_unusable_inputs_are_named_before_any_fit(command, dismissed, tmp_path):
    write_mission(tmp_path / "unreviewed", [(stony_sand(0), np.array([90, 90, 120, 120]), 0)])
    cv2.imwrite(str(tmp_path / "nobody.png"), np.full((480, 640, 3), 90, np.uint8))
    for words, message in (
        (["learn", "unreviewed"], "10 usable dismissals are needed, and there are 0"),
        (["learn", "nowhere"], "no mission is stored"),
        (["learn", dismissed, "--model", "person-small"], "needs a window network"),
        (["learn", dismissed, "--check", "nobody.png"], "finds 0 people in nobody.png"),
        (["learn", dismissed, "--fleet", "lost"], "there is no fleet folder"),
        (["federate", "north.update"], "can't be verified without --fleet"),
    ):
        assert message in command(*words, "--out", "out", status=1).err
    assert not (tmp_path / "out").exists()


def test_a_dismissal_that_may_be_of_a_person_is_no_label(tmp_path):
    box, now = np.array([90, 90, 120, 120]), time.monotonic()
    places = 0, 100, 200, 300, 400, 500, 600
    recorded = [(stony_sand(seed), box, north_m) for seed, north_m in enumerate(places)]
    mission, targets = write_mission(tmp_path, recorded)
    person, rescuer, likely, undone, unsure, _, rock = targets
    duplicate = rock._replace(id="twin", latitude=person.latitude + 1.9 * METRE, status="dismissed")
    candidates = mission.map
    candidates.decide(person, "confirmed", now)
    candidates.decide(unsure, "unsure", now)
    for target in (rescuer, likely, undone, rock):
        candidates.decide(target, "dismissed", now)
    candidates.set_note(rescuer, "Bergwacht, Team 2", now)
    candidates.add_opinion(likely.records[0].key, 0.8, now)
    candidates.undo_decision(undone.id, now)
    walker = duplicate._replace(latitude=48, records=(rock.records[0]._replace(walked=True),))
    released = duplicate._replace(latitude=49, pictures=(rock.thumbnail,))
    stored = candidates.all()
    candidates.all = lambda: [*stored, duplicate, walker, released]

    labels = read_labels([mission])
    assert [label.id for label in labels.confirmed] == [person.id]
    assert [label.id for label in labels.dismissed] == [rock.id]
    assert list(labels.left_out.values()) == [1] * 5
    assert len(read_labels([mission, mission]).dismissed) == 1


def test_corrections_only_lower_a_logit_and_the_strongest_holds(aerial, tmp_path):
    windows = np.array([stony_sand(1)[:64, x : x + 64] for x in range(0, 512, 64)])
    features, logits = WindowEncoder(aerial).encode(windows)
    first, second = np.random.default_rng(0).normal(0, 0.1, (2, FEATURES))
    first -= first @ features.mean(0) / features.mean(0).sum()  # so that both signs occur
    once = write_corrected(aerial, first, "once", tmp_path / "once")
    twice = write_corrected(once, second, "twice", tmp_path / "twice")
    assert (features @ first).min() < 0 < (features @ first).max()
    for bundle, terms in ((once, [first]), (twice, [first, second])):
        change = (features @ np.transpose(terms)).min(axis=1).clip(-MAX_DROP, 0)
        assert WindowEncoder(bundle).encode(windows)[1] == pytest.approx(logits + change, abs=1e-3)
    assert {name for name in aerial.sha256 if twice.sha256[name] != aerial.sha256[name]} == set(
        aerial.windows.files.values()
    )


def test_the_average_takes_each_direction_from_the_station_that_knows_it():
    dunes = Fit(np.array([-2.0, 0, 1]), np.diag([1, 1e-6, 1]), 30)
    forest = Fit(np.array([0, -3.0, 5]), np.diag([1e-6, 1, 1]), 10)
    assert federated_average([dunes, forest]) == pytest.approx([-2, -3, 2], abs=1e-4)


def test_only_sound_updates_of_the_fleet_are_read(fleet, aerial, shipped, tmp_path):
    north, south = (Identity.read(fleet.file_of(name)) for name in ("north", "south"))
    [stranger] = Fleet.create(tmp_path / "other").add(["north"])
    fleet.revoke("south")
    fit = Fit(np.array([1.0, -2, 3]), np.array([[2.0, 1, 0], [1, 2, 0], [0, 0, 1]]), 40)
    good, path = encode_update(fit, aerial, north), tmp_path / "x.update"

    def read(data, copies=1):
        path.write_bytes(data)
        return read_updates([path] * copies, aerial, 3, Trust(fleet.public, fleet.revocations))

    for given, returned in zip(fit, read(good)["north"], strict=True):
        assert np.array_equal(given, returned)
    # The stored format: later releases must go on reading it.
    line, _, rest = good.partition(b"\n")
    fields = ["format", "version", "station", "key", "certificate", "base", "dismissals"]
    assert list(json.loads(line)) == fields
    assert np.frombuffer(rest[:-64], "<f4").tolist() == [1, -2, 3, 2, 1, 0, 2, 0, 1]
    for data, message in (
        (b"", "not an update"),
        (b"\xff\xd8\xff" * 100, "not an update"),
        (b'{"x":' + b"[" * 3000, "not an update"),
        (good[:-64], "isn't signed"),
        (good.replace(b'"dismissals":40', b'"dismissals":99'), "was altered"),
        (good.replace(b'"version":1', b'"version":2'), "has version 2"),
        (good + bytes(updates.MAX_BYTES), "larger than 8 MB"),
        (encode_update(fit, aerial, Identity.read(stranger)), "another fleet"),
        (encode_update(fit, aerial, replace(south, name="north")), "another fleet"),
        (encode_update(fit, aerial, south), "revoked"),
        (encode_update(fit, shipped, north), "another model than person-aerial"),
        (encode_update(flat_fit(count=4), aerial, north), "the model's 3 weights"),
        (encode_update(flat_fit(np.nan, 3), aerial, north), "isn't finite"),
        (encode_update(fit._replace(precision=-np.eye(3)), aerial, north), "positive definite"),
    ):
        with pytest.raises(UserError, match=message):
            read(data)
    with pytest.raises(UserError, match="a second update from north"):
        read(good, 2)
    with pytest.raises(UserError, match="exceed the limit"):
        read(good, updates.MAX_UPDATES + 1)
