"""`edge-perception distill` on real footage, from the command line."""

import json
import signal
import subprocess
import sys
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from edge_perception.inference.bundle import read_bundle
from edge_perception.inference.crop_classifier import CropClassifier
from support.commands import ROOT, json_lines, run
from support.scenes import FIRST_WALKERS, GREEN, clip_frames, overlaps, scene, texture

DISTILL = [sys.executable, ROOT / "test/support/quick_distill.py"]
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the `train` extra")


@pytest.fixture(scope="module")
def flight(footage, tmp_path_factory):
    path = tmp_path_factory.mktemp("flight") / "day=1 <b>.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 2, (640, 480))
    for picture in footage:
        writer.write(picture)
    writer.release()
    return path


@needs_torch
@pytest.mark.usefixtures("empty_cache")  # so that no other test changes the teacher's backend
def test_a_killed_run_resumes_to_the_same_model(flight, footage, shipped, clip, tmp_path):
    options = [flight, "--teacher", shipped.folder, "--steps", 6, "--tune-steps", 6, "--seed", 3]
    options += ["--budget", "90%", "--keep", 0.2, "--every", 1, "--size", "448x320"]
    options += ["--window-steps", 3, "--crops", 12]
    report = run(*options, "--out", tmp_path / "whole", command=DISTILL).stdout

    command = [*DISTILL, *map(str, options), "--out", tmp_path / "resumed"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("training: saved step 6" in line for line in process.stderr)
        process.send_signal(signal.SIGKILL)
    log = run(*options, "--out", tmp_path / "resumed", command=DISTILL).stderr
    assert "training: saved" not in log
    whole, resumed = (read_bundle(tmp_path / name) for name in ("whole", "resumed"))
    assert whole.sha256 == resumed.sha256

    steps = [
        "starting model",
        "trained",
        "pruned",
        "fine-tuned",
        "averaged",
        "with windows",
        "INT8",
    ]
    rows = [line.split("|") for line in report.splitlines() if line.startswith("|")]
    assert [row[1].strip() for row in rows[2:9]] == steps
    assert int(rows[4][2].replace(",", "")) < int(rows[3][2].replace(",", ""))
    assert r"day=1 \<b\>.avi | model-labelled" in report
    assert (tmp_path / "whole/report.md").read_text().startswith(report)
    assert cv2.imread(str(tmp_path / "whole/report.png")).std() > 10
    assert whole.windows
    assert CropClassifier.load(whole.folder).score(footage[0], np.array(FIRST_WALKERS)).shape == (
        3,
    )
    assert whole.variants == {"fp32", "int8", "uint8"}
    cv2.imwrite(str(photo := tmp_path / "first.png"), clip_frames(clip, 1)[0])
    (line,) = json_lines(run("detect", photo, "--model", whole.folder).stdout)
    assert overlaps(FIRST_WALKERS, [found["box"] for found in line["detections"]]).min() > 0.5


@needs_torch
def test_a_new_class_is_learnt_from_scratch(spotter, tmp_path):
    for name, count in (("train", 12), ("check", 6)):
        (tmp_path / name).mkdir()
        for n in range(count):
            x, y = 20 + 19 * n + (7 if name == "check" else 0), 30 + 50 * (n % 3)
            picture = scene(((x, y, x + 40 + n, y + 50), GREEN), pan=31 * n)
            cv2.imwrite(str(tmp_path / name / f"{n}.png"), picture)
    options = ["--teacher", spotter.folder, "--classes", "dog", "--start-from", "nothing"]
    options += ["--steps", 10, "--tune-steps", 50, "--size", "320x256", "--validate", "check"]
    report = run("train", *options, "--out", "dogs", command=DISTILL, cwd=tmp_path).stdout
    (row,) = (line.split("|") for line in report.splitlines() if line.startswith("| check"))
    assert [int(cell) for cell in row[3:5]] == [0, 6]
    assert min(float(cell) for cell in row[5:7]) > 70
    assert json.loads((tmp_path / "dogs/manifest.json").read_text())["labels"] == ["dog"]


@needs_torch
def test_people_are_learnt_from_empty_ground_alone(tmp_path):
    (tmp_path / "ground").mkdir()
    for n in range(6):
        meadow = texture(400, 320, n, 90, 120)[..., None] * np.array([0.7, 1.2, 1])
        cv2.imwrite(str(tmp_path / f"ground/{n}.png"), meadow.astype(np.uint8))
    options = ["--ground", "ground", "--scenes", 120, "--size", "320x256", "--keep", 0]
    options += ["--steps", 0, "--tune-steps", 30, "--start-from", "person-small", "--out", "fitted"]
    report = run(*options, command=DISTILL, cwd=tmp_path).stdout
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in report.splitlines()]
    cells = {row[0]: row[1:] for row in rows if row}
    assert cells["ground"][:3] == ["planted", "240", "24"]
    assert float(cells["INT8"][2]) > float(cells["starting model"][2]) + 3
    assert "says little about real ones" in report


@needs_torch
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--classes", "dog"], "there is no dog in the"),
        (["--device", "cuda:7"], "CUDA devices"),
        (["--validate", "SOURCE"], "is given twice"),
        (["--ground", "SOURCE"], "is given twice"),
    ],
)
def test_what_is_refused_before_training(flight, spotter, tmp_path, options, message):
    options = [flight if word == "SOURCE" else word for word in options]
    options += ["--teacher", spotter.folder, "--every", 5, "--out", tmp_path / "out"]
    assert message in run("distill", flight, *options, status=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--size", "641x480"], "multiples of 32"),
        (["--size", "640xtall"], "like 640"),
        (["--budget", "fast"], "like 4ms or 80%"),
        (["--classes", "all"], "must name the labels"),
        (["--work", "out/work"], "outside --out"),
        ([".=missing.json"], "'missing.json' do not exist"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    assert message in run("distill", ".", *options, "--out", "out", status=1, cwd=tmp_path).stderr
