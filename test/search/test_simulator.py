import json
import math

import cv2
import numpy as np
import pytest

from edge_perception.tools.missions.comparison import table
from edge_perception.tools.missions.mission import Outcome
from support.commands import run


def test_two_settings_are_compared_seed_by_seed():
    pytest.importorskip("scipy")

    def outcomes(*minutes):
        return [Outcome(*[each] * (len(Outcome._fields) - 1), math.nan) for each in minutes]

    lines = table({"slow": outcomes(10, 20, 30), "fast": outcomes(9, 19, 29)})
    assert " ".join(lines[1].split()).endswith("20.00 ± 24.84 19.00 ± 24.84 -1.00 ± 0.00")
    assert lines[-1].split()[-3:] == ["none"] * 3


def test_a_real_model_finds_rendered_people_on_the_users_ground(tmp_path):
    texture = np.random.default_rng(0).normal((70, 130, 100), 25, (200, 200, 3)).clip(0, 255)
    cv2.imwrite(str(tmp_path / "grass.png"), cv2.resize(texture.astype(np.uint8), (800, 800)))
    small = "--drones", 1, "--hectares", 0.3, "--people", 4, "--set", "fps=4"
    said = run("simulate-search", *small, "--ground", "grass.png", "--json", "o.json", cwd=tmp_path)
    assert said.stdout.startswith("SIMULATED: 4 synthetic people in 0.3 ha")
    [outcome] = json.loads((tmp_path / "o.json").read_text())["outcomes"]["as given"]
    assert outcome["covered_percent"] > 95
    assert (outcome["found_percent"] >= 50, outcome["missing_from_review"]) == (True, 0)
    assert outcome["position_error_m"] < 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--set", "speed=5"), "did you mean speed_m_s=VALUE"),
        (("--against", "fps=99"), "fps must be a number from 3 to 10"),
        (("--model", "person-small"), "no measured recall"),
    ],
)
def test_refusals(arguments, cause):
    assert cause in run("simulate-search", "--drawn", *arguments, status=1).stderr


def test_the_station_maps_the_shadow_of_ridges(tmp_path):
    small = "--drones", 1, "--hectares", 6, "--people", 2, "--set", "fps=3", "--set", "ridges=2"
    run("simulate-search", "--drawn", *small, "--json", "o.json", cwd=tmp_path)
    [outcome] = json.loads((tmp_path / "o.json").read_text())["outcomes"]["as given"]
    assert outcome["shadows_mapped_percent"] > 50 > 2 * outcome["false_shadows_percent"]
    assert 0 < outcome["drone_links_kbit_s"] < 1
