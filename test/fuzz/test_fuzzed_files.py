"""A damaged mission log, key or telemetry file is read, or refused with a UserError."""

import pytest

from edge_perception.errors import UserError
from edge_perception.flights.autopilot_logs import read_autopilot_log
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.photo_tags import read_photo_tags
from edge_perception.flights.subtitle_files import read_cues
from edge_perception.flights.subtitles import Subtitles
from edge_perception.flights.telemetry import Telemetry
from edge_perception.flights.vehicle_camera import VehicleCamera, take_off_s
from edge_perception.mapping.export import write_export
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.fusion import fuse_targets
from edge_perception.mapping.mission_log import MissionLog, read_log
from edge_perception.mesh.keys import Fleet, Identity
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from flights.test_video_search import TIMES, subtitle, write_dataflash, write_tlog, write_ulog
from support.fuzzing import mutated_bytes, mutated_payload, mutated_text, only_raises, rounds
from support.recorded import pass_at, write_photo, write_subtitles
from support.swarm import by_gps, picture, show, unplaced


def fuzz(path, read, mutate, count):
    """Reads many damaged copies of a file, and checks that the damage didn't stop them all."""
    whole, opened = path.read_bytes(), 0
    for number, rng in rounds(count):
        path.write_bytes(mutate(whole, rng))
        with only_raises(UserError, number):
            read(path)
            opened += 1
    assert opened


def assert_on_earth(place):
    assert place is None or (abs(place[0]) <= 90 and abs(place[1]) <= 180)


def test_a_mission_log(tmp_path):
    swarm = SimulatedSwarm("a")
    (member := swarm.members["a"]).recorder.add_thumbnail(1, picture(0.9))
    show(swarm, "a", 2, by_gps(1, 2, 0.7), by_gps(2, 50, 0.9), unplaced(3))
    member.decide(target := member.candidates()[0], "confirmed")
    member.map.set_note(target, "a red jacket", 0)
    (log := MissionLog(tmp_path, member.store)).replace(swarm.world.now)

    def mutate(data, rng):
        lines = list(dict.fromkeys(data.split(b"\n")))  # a second copy would mend the first
        at = rng.randrange(len(lines))
        lines[at] = mutated_payload(lines[at], rng)
        return b"\n".join(lines)

    def read(path):
        store = read_log(path, 100.0, lambda _: None)
        contents = MissionExport(store.mission, fuse_targets(store), everything=True)
        write_export(tmp_path / "out.geojson", contents)

    fuzz(log.path, read, mutate, 100)


def test_a_key_file(tmp_path):
    [path] = Fleet.create(tmp_path).add("a")
    whole = Identity.read(path)
    for number, rng in rounds(100):
        (damaged := tmp_path / "damaged.key").write_bytes(mutated_payload(path.read_bytes(), rng))
        with only_raises(UserError, number):
            assert Identity.read(damaged).key == whole.key


def test_subtitles(tmp_path):
    older = "HOME(149.1,-20.3) 2017.8.5 14:11:51\nGPS(149.2,-20.4,16) H 8.5m G.PRY (-24°, 0°, 1°)"

    def read(path):
        subtitles = Subtitles(read_cues(path))
        for time_s in (0.0, 0.1, 0.3):
            assert_on_earth(subtitles.at(time_s).place)

    for texts in (map(subtitle, TIMES[:3]), [older] * 2):
        fuzz(write_subtitles(tmp_path / "a.srt", texts), read, mutated_text, 300)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, of damaged EXIF
def test_a_photos_tags(tmp_path):
    def mutate(data, rng):
        tags, start, pixels = data.partition(b"\xff\xdb")
        changed = rng.choice([mutated_bytes, mutated_text])(tags, rng)
        return changed[: len(tags)].ljust(len(tags)) + start + pixels

    path = write_photo(tmp_path / "a.jpg", pass_at(0))
    fuzz(path, lambda path: assert_on_earth(read_photo_tags(path).telemetry.place), mutate, 200)


def play(path):
    log = read_autopilot_log(path)
    camera = VehicleCamera(log, FlightOptions())
    for time_s in (1.0, 4.0, 8.0):
        assert_on_earth(camera.pose(time_s, time_s, (640, 480), Telemetry()).place)
    take_off_s(log)


@pytest.mark.parametrize(
    ("name", "write"), [("a.tlog", write_tlog), ("a.ulg", write_ulog), ("a.bin", write_dataflash)]
)
def test_an_autopilots_log(tmp_path, name, write):
    write(tmp_path / name)
    fuzz(tmp_path / name, play, mutated_bytes, 15)
