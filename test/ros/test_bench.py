"""`bench` gives every figure. No test depends on the machine's speed."""

import json
from types import SimpleNamespace

from edge_perception.tools.bench.accuracy import as_detections
from edge_perception.tools.bench.studies.latency import tracking_row
from edge_perception.tools.evaluation.annotations import Annotation
from support.commands import run


def test_a_person_who_comes_back_on_a_clips_next_pass_is_no_change_of_id():
    person = Annotation("person", (0, 0, 10, 20), track=1)
    answers = [as_detections([person._replace(track=n)]) for n in (7, 7, 8, 8)]
    timeline = range(4), range(4), answers
    flight = SimpleNamespace(
        frames=range(4), people=[[person]] * 4, at_deadline=answers, timeline=timeline
    )
    assert tracking_row([flight], clip_frames=2)["IDF1"] == 100


def test_it_reports_on_a_users_bag(footage_bag, tmp_path):
    labels = tmp_path / "<b>.jsonl"
    run("detect", footage_bag, "--out", labels)
    options = "--source", footage_bag, "--labels", labels, "--fps", 10, "--frames", 15
    unhurried = "-p", "deadline_ms:=5000", "-p", "max_result_age_ms:=60000"
    done = run(
        "bench", "latency", "people", *options, *unhurried, "--encoding", "NV12", cwd=tmp_path
    )
    tables = json.loads((tmp_path / "bench.json").read_text())["tables"]
    floor, ours, usual = tables["Latency"]
    assert all(
        row[column] > 0
        for row in (floor, ours, usual)
        for column in ("p50, ms", "p99, ms", "memory, MB")
    )
    assert "AP50" not in floor
    assert min(ours["AP50"], tables["Newcomers and tracks"][0]["IDF1"]) > 30
    page = (tmp_path / "bench.html").read_text()
    assert "data:image/png" in page
    assert "<b>" not in page
    assert "DDS floor" in done.stdout
