import csv
import json
import resource
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import cv2
import pytest

from edge_perception.mapping.fusion import fuse_targets
from edge_perception.mapping.mission_log import MissionLog, current_log, member_folder, read_log
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from support.commands import run
from support.swarm import picture, show, sighting, unplaced, without_clock

UNSAFE_NAME = '=cmd|"<b>,é'


class LoggingDrone:
    def __init__(self, folder, name="a"):
        self.swarm, self.name = SimulatedSwarm([name]), name
        self.synchronizer = self.swarm.members[name]
        self.log = MissionLog(folder, self.synchronizer.store)

    def find(self, east):
        self.synchronizer.recorder.add_thumbnail(east, b"\xff\xd8%d" % east)
        self.swarm.cameras[self.name] = lambda _: [sighting(east, east)]
        self.swarm.run(2)
        self.log.save(self.swarm.clocks[self.name](), wait=True)
        return without_clock(self.swarm.map_of(self.name))

    def stored(self, warn=print):
        return without_clock(fuse_targets(read_log(self.log.path, 0, warn)))


def test_a_log_that_is_cut_off_anywhere_opens_and_goes_on(tmp_path):
    drone = LoggingDrone(tmp_path)
    first, size = drone.find(10), drone.log.path.stat().st_size
    second, whole = drone.find(20), drone.log.path.read_bytes()
    assert drone.stored() == second
    for end in range(size, len(whole), 7):
        drone.log.path.write_bytes(whole[:end])
        assert len(drone.stored()) >= len(first)
    drone.log.path.write_bytes(whole + b'{"time":1,"del\0\0')
    warnings = []
    assert drone.find(30) == drone.stored(warnings.append)
    assert "skipped 1 damaged lines" in warnings[0]


def cut_in_half(path, choose):
    lines = path.read_bytes().split(b"\n")
    for n in choose([n for n, line in enumerate(lines) if b'"delta"' in line]):
        lines[n] = lines[n][: len(lines[n]) // 2]
    path.write_bytes(b"\n".join(lines))


def drone_with_five_finds(folder):
    drone = LoggingDrone(folder)
    for east in range(10, 60, 10):
        drone.find(east)
    return drone


@pytest.mark.parametrize("line", [0, 4, 9])
def test_one_damaged_line_loses_no_target_here_or_at_a_new_station(tmp_path, line):
    drone = drone_with_five_finds(tmp_path)
    cut_in_half(drone.log.path, lambda lines: [lines[line]])
    swarm = SimulatedSwarm(["station"], seed=1)
    swarm.start("a", read_log(drone.log.path, 0, print))
    swarm.run(5)
    assert len(swarm.map_of("station")) == 5


def test_what_follows_a_lost_stretch_is_shared_and_rewritten_and_a_peer_fills_the_gap(tmp_path):
    drone = drone_with_five_finds(tmp_path)
    cut_in_half(drone.log.path, lambda lines: lines[2:6])
    store, swarm = read_log(drone.log.path, 0, print), SimulatedSwarm(["station"], seed=1)
    kept = [target.id for target in fuse_targets(store)]
    assert len(kept) == 4
    swarm.start("a", store)
    swarm.run(5)
    (rewritten := MissionLog(tmp_path / "again", swarm.members["station"].store)).save(0, True)
    store = read_log(rewritten.path, 0, pytest.fail)
    assert [target.id for target in fuse_targets(store)] == kept
    swarm.start("station", store)
    swarm.start("witness", drone.synchronizer.store)
    swarm.run(5)
    rewritten.save(0, True)
    assert len(swarm.map_of("station")) == len(swarm.map_of("a")) == 5


def test_the_whole_rows_of_a_cut_line_are_kept(tmp_path):
    drone = LoggingDrone(tmp_path)
    show(drone.swarm, "a", 1, *(sighting(n, 30 * n) for n in range(19)))
    drone.log.save(0, wait=True)
    cut_in_half(drone.log.path, list)
    assert len(drone.stored()) == 9


def test_a_member_goes_on_with_the_mission_that_it_was_on(tmp_path):
    for id_ in ("0002-00000000", "0001-00000000"):
        log = MissionLog(tmp_path, MissionStore(Mission(id_)))
        log.set_current(True)
        log.save(0, wait=True)
    assert current_log(tmp_path) == log.path
    assert "the current one is 0001" in run("targets", "missions", "--folder", tmp_path).stdout
    (tmp_path / "current.json").write_text("{")
    assert current_log(tmp_path).stem == "0002-00000000"


def test_someone_without_a_position_is_listed_and_exported_with_picture_drone_and_time(tmp_path):
    drone, out = LoggingDrone(tmp_path, "scout"), tmp_path / "out"
    drone.synchronizer.recorder.add_thumbnail(7, picture(0.9))
    show(drone.swarm, "scout", 2, unplaced(7, 0.9))
    drone.find(10)
    listed = run("targets", "list", "--folder", tmp_path, "--pictures", out).stdout
    [line] = [line for line in listed.splitlines() if "no position" in line]
    assert "by scout" in line
    files = [out / f"all.{kind}" for kind in ("geojson", "csv", "kml", "png")]
    assert "1 more" in run("targets", "export", files[0], "--folder", tmp_path).stdout
    assert len(json.loads(files[0].read_text())["features"]) == 1
    run("targets", "export", *files, "--folder", tmp_path, "--all")
    feature, _ = json.loads(files[0].read_text(), parse_constant=pytest.fail)["features"]
    row, _ = csv.DictReader(files[1].read_text().splitlines())
    assert (feature["geometry"], row["latitude"], row["seen_by"]) == (None, "", "scout")
    assert row["last_seen"][:13] in line
    assert (out / row["pictures"]).read_bytes() == picture(0.9)
    assert len(ElementTree.parse(files[2]).findall(".//{*}Placemark")) == 2


def test_a_full_disk_loses_nothing_and_is_reported(tmp_path):
    drone = LoggingDrone(tmp_path)
    first = drone.find(10)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (drone.log.path.stat().st_size + 50, limits[1]))
    try:
        drone.find(20)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "can't store targets in" in drone.log.problem
    assert drone.stored() == first
    assert drone.find(30) == drone.stored()
    assert (len(drone.stored()), drone.log.problem) == (3, "")


def test_a_log_that_was_deleted_is_written_again(tmp_path):
    drone = LoggingDrone(tmp_path / "targets")
    drone.find(10)
    shutil.rmtree(tmp_path / "targets")
    drone.find(20)
    assert drone.find(30) == drone.stored()


def test_exports_keep_a_peers_text_as_text(tmp_path, data_folder):
    assert "no mission is stored" in run("targets", "export", "a.csv", status=1).stderr
    assert member_folder("/t", "../x").parent == Path("/t")
    (drone := LoggingDrone(member_folder("", UNSAFE_NAME), UNSAFE_NAME)).find(10)
    [target] = drone.synchronizer.candidates()
    files = [tmp_path / f"map.{kind}" for kind in ("geojson", "kml", "CSV", "png")]
    run("targets", "export", *files, "--mission", 0)
    [feature] = json.loads(files[0].read_text())["features"]
    assert feature["geometry"]["coordinates"] == [target.longitude, target.latitude]
    assert feature["properties"]["seen_by"] == [UNSAFE_NAME]
    kml = ElementTree.parse(files[1])
    assert kml.findtext(".//{*}coordinates") == f"{target.longitude},{target.latitude}"
    assert "<b>" not in "".join(kml.getroot().itertext())
    [row] = csv.DictReader(files[2].read_text().splitlines())
    assert (row["seen_by"], float(row["longitude"])) == (f"'{UNSAFE_NAME}", target.longitude)
    assert cv2.imread(str(files[3])).std() > 0
    assert run("targets", "missions").stdout.split() == ["0000-00000000", "1", "targets"]
    assert "must end in" in run("targets", "export", "map.shp", status=1).stderr
    unknown = run("targets", "export", files[0], "--mission", "x", status=1)
    assert "no mission is called 'x'" in unknown.stderr
