import tracemalloc

import numpy as np
import pytest
from msgspec.structs import replace

from edge_perception.errors import UserError
from edge_perception.mapping.coverage import blocks, grid
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.coverage.recorder import CoverageRecorder
from edge_perception.mapping.coverage.storage import encode_search, read_search
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.planning.area import AreaOrder
from edge_perception.mapping.planning.progress import AreaProgress
from edge_perception.tools.missions.scenario import rectangle
from support.searches import CAMERA, MODEL, WHOLE, seen_cells, view
from support.swarm import HOME

# Of version 1, which every later release must read: 0.5 ha, of which one cell has 60%.
STORED = (
    b'{"format":"edge_perception search","version":1}\n'
    b'{"order":{"serial":1,"given_by":"base","area":{"polygons":[[[[-110639366,44950225],['
    b"-110639366,44949775],[-110640634,44949775],[-110640634,44950225]]]]}}}\n"
    b'{"block":103069855488,"cells":"eJxjYBgFo4AewGagHTAKsAAAYygAPQ=="}\n'
)


def recorded(views, region=WHOLE, model=MODEL, into=None):
    recorder = CoverageRecorder(covered := into or CoverageGrid())
    for each in views:
        recorder.record(each, CAMERA, region, model)
    return covered


def percent_at_home(covered):
    key, cell = blocks.cell_of(blocks.CHANCE, HOME)
    return covered.cells(key)[cell]


@pytest.mark.parametrize("home", [HOME, (0, 0), (-16.8, 179.99999), (78.2, 15.6)])
def test_a_look_covers_its_footprint_with_the_models_recall(home):
    east, north, percent = seen_cells(recorded([view(100, -30, home=home)]), home)
    assert len(percent) * 25 == pytest.approx(64 * 48, rel=0.12)
    assert (east.mean(), north.mean()) == pytest.approx((100, -30), abs=4)
    assert (np.ptp(east), np.ptp(north)) == pytest.approx((48 - 5, 64 - 5), abs=8)
    assert set(percent) == {60}


def test_the_chance_follows_the_pixels_on_a_person():
    assert percent_at_home(recorded([view(height=25)])) == 80
    assert percent_at_home(recorded([view()], model=replace(MODEL, scale=0.5))) == 20
    assert percent_at_home(recorded([view()], model=replace(MODEL, scale=2))) == 60
    assert percent_at_home(recorded([view(height=300)])) == 1
    east, _, percent = seen_cells(recorded([view(height=20, pitch_deg=20)]))
    assert percent[east < 30].min() > 60 > 20 > percent[east > 110].max()
    assert east.min() > 15
    assert not recorded([view(pitch_deg=-40)]).blocks


def test_a_tile_covers_only_its_own_ground():
    east, north, _ = seen_cells(recorded([view()], region=(0, 0, 320, 240)))  # ahead, on the left
    assert min(east.min(), north.min()) > -3
    assert len(east) * 25 == pytest.approx(32 * 24, rel=0.25)


def test_hovering_and_restarting_add_nothing():
    wander = np.random.default_rng(0).normal(0, 1.5, (200, 2))
    covered = recorded(view(*place) for place in wander)
    assert percent_at_home(recorded([view()] * 3, into=covered)) == 60


def test_a_pass_triples_the_odds_at_any_frame_rate_and_later_passes_add_little():
    there = [view(east) for east in range(-100, 101, 10)]
    assert percent_at_home(recorded(there)) == 82
    assert percent_at_home(recorded(view(east) for east in range(-100, 101))) == 82
    assert percent_at_home(recorded(there[::2])) == 60
    assert percent_at_home(recorded(there + there[::-1])) == 85
    assert percent_at_home(recorded((there + there[::-1]) * 5)) == 90


def test_25_square_kilometres_take_a_few_megabytes_and_a_full_grid_says_so(monkeypatch):
    area, random = rectangle(5000, 5000), np.random.default_rng(0)
    tracemalloc.start()
    progress = AreaProgress(area, covered := CoverageGrid())
    for key in progress.masks:
        covered.merge(key, random.integers(40, 81, (32, 32), np.uint8))
    stored = len(encode_search(covered, None))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert progress.shares() == pytest.approx((1, 0.6), abs=0.001)
    assert max(held, stored) < 4e6
    monkeypatch.setattr(grid, "MAX_BLOCKS", len(covered.blocks))
    assert recorded([view()], into=covered).is_full


def test_a_stored_search_opens_and_damage_costs_only_its_own_line(tmp_path):
    covered, order = recorded([view(0), view(400), view(800)]), AreaOrder(3, "x", rectangle(90, 90))
    path, warnings = tmp_path / "search", []
    lines = encode_search(covered, order).splitlines()
    path.write_bytes(b"\n".join(lines))
    loaded, loaded_order = read_search(path, warnings.append)
    assert (loaded.checksums, loaded_order, warnings) == (covered.checksums, order, [])
    path.write_bytes(b"\n".join([*lines[:2], lines[2][:40], *lines[3:]]))
    assert len(read_search(path, warnings.append)[0].blocks) == len(covered.blocks) - 1
    assert "skipped 1 damaged" in warnings[0]
    path.write_bytes(b"\n".join(lines).replace(b'"version":1', b'"version":2'))
    with pytest.raises(UserError, match="version 2; update"):
        read_search(path, warnings.append)


def test_version_1_still_opens(tmp_path):
    (tmp_path / "search").write_bytes(STORED)
    covered, order = read_search(tmp_path / "search", pytest.fail)
    east, north, percent = seen_cells(covered)
    assert (percent.tolist(), order.given_by) == ([60], "base")
    assert Plane(HOME).to_degrees(east[0], north[0]) == pytest.approx(HOME, abs=1e-4)
    assert order.area.shape.area == pytest.approx(5000, rel=0.01)


def test_two_cameras_in_one_pass_count_as_the_better_one():
    def flown(models, stops):
        recorder = CoverageRecorder(covered := CoverageGrid())
        for east in stops:
            for name, model in models.items():
                recorder.record(view(east), CAMERA, WHOLE, model, name)
        return percent_at_home(covered)

    both, whole_pass = {"thermal": replace(MODEL, scale=0.8), "colour": MODEL}, range(-150, 50, 5)
    assert flown(both, whole_pass) == flown({"colour": MODEL}, whole_pass) == 82
    assert flown(both, [-150, -10, 10]) == 60
