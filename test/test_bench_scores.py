import json
import math
import runpy
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge_perception.imaging.detections import Detections
from edge_perception.imaging.encodings import RawDecoder
from edge_perception.recordings.sources import open_frame_source
from edge_perception.tools.bench import accuracy
from edge_perception.tools.bench.clips import Clip, camera_image, crowded, read_clip, shrunk
from edge_perception.tools.evaluation.annotations import Annotation
from edge_perception.tools.evaluation.scoring import person_ap50, scores
from support.bags import write_bag
from support.commands import ROOT, run
from support.scenes import RED, scene

A, B = Annotation("person", (0, 0, 10, 20), track=1), Annotation("person", (50, 0, 10, 20), track=2)
NOBODY = Detections.empty()


def boxes(*people, ids):
    return accuracy.as_detections([p._replace(track=n) for p, n in zip(people, ids, strict=True)])


def test_a_late_answer_counts_only_for_later_frames():
    found = [boxes(A, ids=[n]) for n in range(4)]
    answers = accuracy.newest_at_deadline([0, 1, 2, 3], [0.6, 1.1, math.inf, 9], found, 0.5)
    assert [answer.track_ids.tolist() for answer in answers] == [[], [1], [1], [1]]


def test_the_time_to_a_newcomers_first_box():
    people = [[A], [A, B], [A, B], [A, B, A._replace(box=(90, 0, 9, 9), track=3)]]
    found = [NOBODY, boxes(A, ids=[1]), boxes(A, B, ids=[1, 2]), NOBODY]
    waits = accuracy.seconds_to_first_box([0, 1, 2, 3], [0.1, 1.1, 2.25, 3.1], found, people)
    assert sorted(waits) == [1.25, math.inf]


@pytest.mark.parametrize(("ids", "expected"), [((7, 7, 7, 7), 100), ((7, 7, 7, 8), 75)])
def test_idf1_counts_a_change_of_id(ids, expected):
    pytest.importorskip("motmetrics")
    assert accuracy.idf1([boxes(A, ids=[n]) for n in ids], [[A]] * 4) == expected


def test_the_quick_ap50_is_that_of_the_full_scores():
    pytest.importorskip("pycocotools")
    people, answers = [[A, B], [A], [B]], [boxes(A, ids=[1]), boxes(B, A, ids=[1, 2]), NOBODY]
    full = scores(people, answers, ["person"])["person"].ap50
    assert 0 < person_ap50(answers, people) == pytest.approx(full)


def test_one_late_frame_in_a_long_run_is_not_rounded_away(capsys):
    report = pytest.importorskip("edge_perception.tools.bench.report").Report({})
    report.table("shares", [{"%": share} for share in (100.0, 99.999, 99.97, 99.9)])
    assert capsys.readouterr().out.split() == ["shares", "%", "100.0", "99.99", "99.97", "99.9"]


def test_labels_follow_their_people_through_every_change_of_the_footage(tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), scene(((40, 60, 80, 180), RED)))
    (labels := tmp_path / "gt.txt").write_text("1,5,40,60,40,120,1,1,1\n")
    source = open_frame_source(str(tmp_path / "1.png"), print)
    clips = [read_clip(source, labels, (640, 360), None, angle) for angle in (0, 90, 180, 270)]
    for clip in (*clips, shrunk(clips[0], 0.4), crowd := crowded(clips[0], 20)):
        red = np.subtract(clip.pictures[0][..., 2], clip.pictures[0][..., 0], dtype=int) > 70
        inside = np.zeros_like(red)
        labelled = accuracy.as_detections(clip.people[0]).boxes.round().astype(int)
        for left, top, right, bottom in labelled:
            inside[top:bottom, left:right] = True
        assert (red & inside).sum() > 0.85 * (red | inside).sum()
    assert len(crowd.people[0]) == 20
    assert Clip([0, 1, 2], None, 10).order(8) == [0, 1, 2, 2, 1, 0, 0, 1]


@pytest.mark.parametrize("encoding", ["bgr8", "yuyv", "nv12"])
def test_the_cameras_encodings_keep_the_picture(footage, encoding):
    decoded = RawDecoder().decode(camera_image(footage[0], encoding)).full_bgr()
    assert np.abs(decoded.astype(int) - footage[0]).mean() < 3


@pytest.mark.parametrize(
    ("words", "why"), [(["flight.mp4"], "Footage goes as --source"), (["people"], "needs --labels")]
)
def test_mistakes_are_explained(words, why):
    assert why in run("bench", *words, status=1).stderr


def test_a_retired_study_runs_its_successor(footage, tmp_path):
    for module in ("matplotlib", "motmetrics", "pycocotools"):
        pytest.importorskip(module)
    cv2.imwrite(str(tmp_path / "frame.png"), footage[0])
    done = run("bench", "features", "--source", tmp_path / "frame.png", cwd=tmp_path)
    assert "running pictures in its place" in done.stderr
    [rows] = json.loads((tmp_path / "bench.json").read_text())["tables"].values()
    assert [row["what"] for row in rows] == ["keyframes", "pictures"]


def test_the_replay_example_passes_until_the_results_change(footage, tmp_path, monkeypatch):
    pytest.importorskip("pycocotools")
    bag = write_bag(tmp_path / "bag", {"/image_raw": footage[:8]})
    run("detect", bag, "--out", f"{bag}.jsonl")
    monkeypatch.setenv("BAG", str(bag))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    example = runpy.run_path(ROOT / "examples/test_replay.py")
    test = example["test_the_bag_gives_what_it_gave_before"]
    test()
    shutil.rmtree(bag)
    write_bag(bag, {"/image_raw": footage[-8:]})
    with pytest.raises(AssertionError):
        test()
