"""Scenes, hard negatives and `distill --ground`, as far as they need no torch."""

import dataclasses
import json

import cv2
import numpy as np
import pytest

from edge_perception.tools.training import mosaics
from edge_perception.tools.training.examples import Example
from edge_perception.tools.training.mosaics import Mosaics
from edge_perception.tools.training.synthetic import conditions, scenes
from edge_perception.tools.training.synthetic.canvas import PlantedPerson
from edge_perception.tools.training.synthetic.planting import Planter
from edge_perception.tools.training.synthetic.poses import POSES
from edge_perception.tools.training.synthetic.scene_folder import (
    PlantedScene,
    read_scenes,
    write_scenes,
)
from edge_perception.tools.training.synthetic.scenes import Scene, SceneOptions, compose_scene
from support.bags import write_bag
from support.commands import run
from support.recipes import recipe_for
from support.scenes import RED, scene

MEADOW, LAKE, GREY = (70, 130, 110), (140, 110, 60), (90, 90, 90)
NO_BOXES = np.zeros((0, 4))
COLOUR, THERMAL = SceneOptions(0, animals=True), SceneOptions(1, animals=True)


def compose(colour, seed, options=COLOUR, keep_clear=NO_BOXES):
    ground = np.full((320, 480, 3), colour, np.uint8)
    return compose_scene(ground, keep_clear, options, np.random.default_rng(seed))


def plant(ground, work, spotter, **changes):
    recipe = recipe_for(ground=(str(ground),), start_from=str(spotter.folder), **changes)
    return Planter(0, recipe, work).plant()


def labels_of(examples):
    return json.loads((examples[0].path.parent / "labels.json").read_text())


@pytest.fixture
def people_only(monkeypatch):
    """Leaves people as the only change to the ground."""
    monkeypatch.setattr(conditions, "CONDITIONS", {})
    monkeypatch.setattr(scenes, "_DISTRACTORS_PER_PERSON", 0)
    monkeypatch.setattr(scenes, "_BRANCHES_SHARE", 0)


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "ground").mkdir()
    for number in range(6):
        cv2.imwrite(str(folder / f"{number}.png"), scene(pan=60 * number))
    return folder


def test_a_scene_depends_on_its_seed_alone():
    first, other, again = (compose(MEADOW, seed) for seed in (1, 2, 1))
    assert (first.picture == again.picture).all()
    assert first.people == again.people != other.people


def test_scenes_span_every_pose_size_angle_and_condition():
    drawn = [compose(MEADOW, seed) for seed in range(30)]
    people = [person for one in drawn for person in one.people]
    assert {person.pose for person in people} == set(POSES)
    sizes = [person.size for person in people if person.pose != "swimming"]
    assert 8 <= min(sizes) <= 11
    assert 80 <= max(sizes) <= 103
    assert 0.1 < np.mean([person.visible < 0.8 for person in people]) < 0.4
    assert min(one.tilt_deg for one in drawn) < 10 < 70 < max(one.tilt_deg for one in drawn)
    assert {name for one in drawn for name in one.conditions} == set(conditions.CONDITIONS)


@pytest.mark.usefixtures("people_only")
def test_boxes_are_tight_around_warm_people():
    for seed in range(5):
        picture, people, _, names = compose(GREY, seed, THERMAL)
        assert names == ["thermal"]
        warmth, boxed = picture[..., 0].astype(int) - GREY[0], np.zeros(picture.shape[:2], bool)
        for (left, top, right, bottom), *_ in people:
            boxed[top:bottom, left:right] = True
            box = warmth[top:bottom, left:right]
            assert all(edge.any() for edge in (box[0], box[-1], box[:, 0], box[:, -1]))
            assert box.max() > 10
        assert warmth[~boxed].max() < 0.3 * (255 - GREY[0]) + 1


@pytest.mark.parametrize(("colour", "options"), [(GREY, COLOUR), (MEADOW, THERMAL)])
def test_grey_ground_and_thermal_scenes_have_no_colour(colour, options):
    picture = compose(colour, 0, options).picture
    assert (picture == picture[..., :1]).all()
    assert picture.std() > 1


def test_people_swim_where_the_ground_looks_like_water():
    def swimming(colour):
        people = [person for seed in range(6) for person in compose(colour, seed).people]
        return np.mean([person.pose == "swimming" for person in people])

    assert swimming(MEADOW) < 0.1 < 0.25 < swimming(LAKE)


@pytest.mark.usefixtures("people_only")
def test_nobody_is_planted_on_a_hard_negative():
    left_half = np.array([[0, 0, 240, 320]])
    people = [p for seed in range(8) for p in compose(MEADOW, seed, COLOUR, left_half).people]
    assert len(people) > 20
    assert min(person.box[0] + person.box[2] for person in people) / 2 > 235


def test_a_person_who_can_hardly_be_seen_is_ignored(tmp_path):
    plain = PlantedPerson((10, 20, 40, 35), "lying", 30, 1.0, 5.0)
    changes = {}, {"visible": 0.2}, {"contrast": 0.5}, {"box": (0, 0, 5, 4)}
    drawn = Scene(scene(), [plain._replace(**change) for change in changes], 0, [])
    write_scenes(tmp_path / "scenes", [PlantedScene(drawn, "a.png", NO_BOXES)], "ground")
    (example,) = read_scenes(tmp_path / "scenes", 1)
    assert example.certain.tolist() == [True, False, False, False]
    assert (example.boxes[0].tolist(), example.classes[0]) == ([8.5, 18.5, 41.5, 36.5], 1)


def test_the_starting_models_false_boxes_are_found_in_a_large_photo(tmp_path, spotter, capsys):
    photo = scene(((1500, 900, 1524, 930), RED), size=(1600, 1000))
    cv2.imwrite(str(tmp_path / "survey.png"), photo)
    planted = plant(tmp_path / "survey.png", tmp_path, spotter, scenes=8)
    assert "too short to hold a part out" in capsys.readouterr().err
    mined = [example for example in planted.training if len(example.hard_negatives)]
    assert len(mined) >= 4
    for example in mined:
        ((left, top, right, bottom),) = example.hard_negatives.astype(int)
        blue, _, red = example.pixels()[top:bottom, left:right].mean(axis=(0, 1))
        assert red > 1.3 * blue
    sheet = cv2.imread(str(mined[0].path.parents[1] / "hard-negatives.jpg"))
    assert sheet[64, 64].tolist() == pytest.approx([0, 0, 200], abs=60)


def test_held_out_scenes_show_other_ground_and_are_not_made_twice(photos, tmp_path, spotter):
    planted = plant(photos, tmp_path, spotter, scenes=10, classes=("dog", "Person"))
    parts = planted.training, planted.held_out
    training, held_out = ({image["ground"] for image in labels_of(p)["images"]} for p in parts)
    assert (training, held_out) == ({"0.png", "1.png", "2.png", "3.png"}, {"5.png"})
    assert [len(part) for part in parts] == [20, 2]  # half of them are left empty
    assert [len(example.boxes) for example in planted.training[10:]] == [0] * 10
    assert {number for example in planted.training for number in example.classes} == {1}
    planted.training[0].path.write_bytes(b"kept")
    again = plant(photos, tmp_path, spotter, scenes=10, classes=("dog", "Person"))
    assert again.training[0].path.read_bytes() == b"kept"
    reseeded = plant(photos, tmp_path, spotter, scenes=10, classes=("dog", "Person"), seed=1)
    assert labels_of(reseeded.training)["annotations"] != labels_of(again.training)["annotations"]


def test_a_bag_of_small_frames_serves_as_ground(tmp_path, spotter):
    bag = write_bag(tmp_path / "bag", {"/camera": [scene(size=(64, 24))] * 2})
    planted = plant(bag, tmp_path, spotter, scenes=2)
    assert [example.pixels().shape for example in planted.training] == [(256, 320, 3)] * 4
    assert [image["ground"] for image in labels_of(planted.training)["images"]] == [
        "frame 0",
        "frame 1",
    ]


def test_preview_writes_scenes_that_model_evaluate_reads(photos, tmp_path, shipped):
    pytest.importorskip("pycocotools")
    options = ["--ground", photos, "--scenes", 4, "--thermal-share", 1, "--preview"]
    log = run("distill", *options, "--out", tmp_path / "out").stderr
    (folder,) = tmp_path.glob("out.work/scenes-*")
    assert str(folder) in log
    assert not (tmp_path / "out").exists()
    assert cv2.imread(str(folder / "people.jpg"))[:, : 4 * 128].std() > 10
    labels = folder / "training/labels.json"
    content = json.loads(labels.read_text())
    assert [image["conditions"][0] for image in content["images"]] == ["thermal"] * 4
    people = sum(not annotation["iscrowd"] for annotation in content["annotations"])
    table = run("model", "evaluate", shipped.folder, labels.parent, "--labels", labels).stdout
    assert str(people) in table.split()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], 2, "give a SOURCE"),
        (["ground", "--preview"], 1, "needs --ground"),
        (["--ground", "nowhere", "--preview"], 1, "'nowhere' does not exist"),
        (["--ground", "ground", "--preview", "--classes", "dog"], 1, "--same person=dog"),
        (["--ground", "ground", "--ground-share", "1.5"], 2, "Invalid value"),
    ],
)
def test_what_is_refused(photos, options, status, message):
    done = run("distill", *options, "--out", "out", status=status, cwd=photos.parent)
    assert message in done.stderr


def flat_example(path, picture, **changes):
    cv2.imwrite(str(path), picture)
    blank = Example(path, picture.shape[1::-1], 0, NO_BOXES, np.zeros(0, int), np.zeros(0, bool))
    return dataclasses.replace(blank, **changes)


@pytest.fixture
def unaugmented(monkeypatch):
    monkeypatch.setattr(mosaics, "augment", lambda picture, _: picture)


@pytest.mark.usefixtures("unaugmented")
def test_planted_scenes_take_their_share_whatever_their_number(tmp_path):
    real = flat_example(tmp_path / "a.png", np.full((400, 400, 3), (255, 0, 0), np.uint8))
    planted = flat_example(tmp_path / "b.png", np.full((400, 400, 3), (0, 0, 255), np.uint8))
    pictures = Mosaics([[real]], 0, [[planted] * 500], 0.25).batch(24, 0).pictures
    blue, _, red = (pictures == 255).sum(axis=(0, 1, 2))
    assert red / (red + blue) == pytest.approx(0.25, abs=0.08)
    assert not (Mosaics([], 0, [[planted]], 0.25).batch(1, 0).pictures[..., 0] == 255).any()


@pytest.mark.usefixtures("unaugmented")
def test_mosaics_seek_out_hard_negatives_and_count_them_as_background(tmp_path):
    picture = np.zeros((1000, 1000, 3), np.uint8)
    picture[40:60, 40:60] = 255
    plain = flat_example(tmp_path / "a.png", picture)
    mined = dataclasses.replace(plain, hard_negatives=np.array([[40.0, 40, 60, 60]]))
    before, after = (Mosaics([[example]], 0).batch(8, 0) for example in (plain, mined))
    assert (after.pictures == 255).sum() > 5 * max(400 * 3, (before.pictures == 255).sum())
    assert after.loss_mask.all()
    assert not len(after.objects)


@pytest.mark.usefixtures("unaugmented")
def test_exact_boxes_stay_exact_in_mosaics(tmp_path):
    picture = np.zeros((300, 400, 3), np.uint8)
    picture[100:130, 100:190] = 255
    box = {"boxes": np.array([[100.0, 100, 190, 130]]), "classes": np.zeros(1, int)}
    example = flat_example(tmp_path / "a.png", picture, **box, certain=np.ones(1, bool))
    example = dataclasses.replace(example, planted=True)
    pictures, objects, _ = Mosaics([[example]], 0).batch(6, 0)
    assert len(objects) > 30
    for number, left, top, right, bottom, _ in objects.round().astype(int).tolist():
        assert (pictures[number, top + 1 : bottom - 1, left + 1 : right - 1] > 127).all()
