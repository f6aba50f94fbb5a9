"""Searches of videos with subtitles or a log, and of bags."""

import math
import struct
from datetime import datetime, timedelta
from fractions import Fraction

import pytest

from edge_perception.errors import UserError
from edge_perception.flights.subtitle_files import read_cues
from edge_perception.flights.subtitles import Subtitles
from edge_perception.flights.video_container import creation_time
from edge_perception.mapping.export.fields import last_seen
from support.recorded import (
    FOV,
    START,
    only_target,
    pass_at,
    search,
    write_flight_bag,
    write_photo,
    write_subtitles,
    write_video,
)

TIMES = [number / 5 for number in range(10)]
LOG_OFFSET_S, LOG_TIMES = 4, [number / 10 for number in range(90)]
LOG_START = START.timestamp() - LOG_OFFSET_S


def subtitle(seconds, pitch=90, angles=True):
    camera = pass_at(seconds, pitch)
    text = (
        f"{START + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S.%f}"[:-3] + "\n[focal_len: 24.00] "
    )
    text += "[latitude: {:.6f}] [longitude: {:.6f}] ".format(*camera.place)
    gimbal = f"[gb_yaw: 90.0 gb_pitch: {-pitch:.1f} gb_roll: 0.0]" if angles else ""
    return f"{text}[rel_alt: 25.000 abs_alt: 125.000] {gimbal}"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "flight.mp4", map(pass_at, TIMES))


@pytest.mark.parametrize("angles", [True, False])
def test_a_video_with_subtitles(spotter, tmp_path, angles):
    write_video(tmp_path / "in/DJI_1.MP4", [pass_at(seconds, 60) for seconds in TIMES])
    write_subtitles(tmp_path / "in/dji_1.srt", [subtitle(t, 60, angles) for t in TIMES])
    result = search(tmp_path / "in", tmp_path / "out", spotter, camera_pitch=60)
    target = only_target(result, within_m=0.8)
    assert (target.looks, target.sources) == (1, ("DJI_1.MP4 at 0:00",))
    assert last_seen(target).startswith("2021-06-05T14:30:0")
    assert result.mission.grid.blocks


def test_a_resumed_video_gives_what_an_unbroken_run_does(spotter, tmp_path):
    class StopSoon:
        asked = 0

        def is_set(self):
            self.asked += 1
            return self.asked > 6

    video = write_video(tmp_path / "a.mp4", map(pass_at, TIMES))
    write_subtitles(tmp_path / "a.srt", [subtitle(seconds, angles=False) for seconds in TIMES])
    assert not search(video, tmp_path / "resumed", spotter, StopSoon()).is_complete
    assert "NOT SEARCHED" in (warnings := tmp_path / "resumed/warnings.txt").read_text()
    results = [
        search(video, tmp_path / out, spotter, camera_pitch=90) for out in ("resumed", "new")
    ]
    assert [(each.reused, each.searched) for each in results] == [(6, 10), (0, 10)]
    resumed, new = ((tmp_path / out / "targets.geojson").read_text() for out in ("resumed", "new"))
    assert resumed == new
    assert "NOT SEARCHED" not in warnings.read_text()


def test_rounded_positions_are_not_taken_for_another_height(spotter, tmp_path):
    cameras = [pass_at(seconds / 2) for seconds in TIMES]
    video = write_video(tmp_path / "a.mp4", cameras)
    texts = ("GPS({:.4f},{:.4f},16) BAROMETER:25.0".format(*each.place) for each in cameras)
    write_subtitles(tmp_path / "a.srt", texts)
    options = {"gps_order": "lat,lon", "camera_pitch": 90, "heading": 90, "fov": FOV}
    result = search(video, tmp_path / "out", spotter, **options)
    only_target(result, within_m=6)
    assert not any("treetops" in line for line in result.warnings)


def test_a_video_alone_gives_a_candidate_without_a_position(spotter, video, tmp_path):
    result = search(video, tmp_path, spotter)
    assert [each.has_position for each in result.mission.candidates] == [False]
    assert any("--log and --time-offset" in line for line in result.warnings)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "HOME(149.1,-20.3) 2017.8.5 14:11:51\nGPS(149.2,-20.4,16) BAROMETER:31.9\nISO:100",
            {"place": (-20.4, 149.2), "take_off": (-20.3, 149.1), "height": 31.9},
        ),
        ("2022.06.21 16:06:17\nGPS(36.6,-116.1,0.0M) BAROMETER:40.5M", {"place": (36.6, -116.1)}),
        (
            "F/5.6, SS 400, GPS (-121.7, 48.1, 15), D 9.70m, H 85.80m, H.S 2.00m/s, "
            "F.PRY (2.7°, -7.0°, 100.1°), G.PRY (-24.4°, 0.0°, 110.4°)",
            {"place": (48.1, -121.7), "height": 85.8, "pitch_deg": 24.4, "heading_deg": 110.4},
        ),
        (
            '<font size="36">2020-04-02 15:19:58,720,764\n[focal_len : 240] [dzoom_ratio: 20000, '
            "delta:0],[latitude : 31.4] [longtitude : 74.3] [altitude: 213.9] </font>",
            {"place": (31.4, 74.3), "height": None, "focal_length_35mm": 48}
            | {"time": datetime(2020, 4, 2, 15, 19, 58, 720_000)},
        ),
        ("[latitude: 0.000000] [longitude: 0.000000] [rel_alt: 9.0]", {"place": None}),
        ("[latitude: 41.424724] [longitude: 12", {"place": None}),  # cut off
    ],
)
def test_dialects(tmp_path, text, expected):
    telemetry = Subtitles(read_cues(write_subtitles(tmp_path / "a.srt", [text]))).at(0.1)
    assert {name: getattr(telemetry, name) for name in expected} == expected


def test_subtitles_without_timecodes_go_by_their_dates(tmp_path):
    cues = (f"{n + 1}\r\n{subtitle(n)}\r\n\r\n" for n in range(3))
    (tmp_path / "a.srt").write_bytes("".join(cues).encode())
    subtitles = Subtitles(read_cues(tmp_path / "a.mp4"))
    for seconds in (0.5, 2.9):  # the second lies within the last subtitle
        assert subtitles.at(seconds).place == pytest.approx(pass_at(seconds).place, abs=3e-6)


def test_a_damaged_srt_costs_only_the_positions(spotter, tmp_path):
    write_video(tmp_path / "in/a.mp4", map(pass_at, TIMES[:2]))
    (tmp_path / "in/a.srt").write_bytes(b"1\n00:00" + b"\xff" * 99)
    result = search(tmp_path / "in", tmp_path / "out", spotter)
    assert [each.has_position for each in result.mission.candidates] == [False]
    assert any("a.srt is not UTF-8" in line for line in result.warnings)


def test_subtitles_inside_a_video(video, tmp_path):
    av = pytest.importorskip("av")
    if not hasattr(av.container.OutputContainer, "add_mux_stream"):
        pytest.skip("this PyAV can't write subtitles")
    cues = [(seconds, subtitle(seconds)) for seconds in TIMES]
    with av.open(video) as source, av.open(path := tmp_path / "a.mp4", "w") as out:
        out.metadata["creation_time"] = "2021-06-05T14:30:00Z"
        frames, texts = (
            out.add_stream_from_template(source.streams[0]),
            out.add_mux_stream("mov_text"),
        )
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = frames
            out.mux(packet)
        for number, (_, text) in enumerate(cues):
            packet = av.Packet(len(text).to_bytes(2, "big") + text.encode())
            packet.stream, packet.time_base = texts, Fraction(1, 5)
            packet.pts, packet.dts, packet.duration = number, number, 1
            out.mux(packet)
    assert (read_cues(path), creation_time(path)) == (cues, START)


def test_an_ambiguous_order_is_asked_for_unless_photos_settle_it(tmp_path):
    cues = [(0, "GPS(8.2090,47.4692,18) BAROMETER:45")]
    with pytest.raises(UserError, match=r"--gps-order lon,lat for 47\.469 N, 8\.209 E"):
        Subtitles(cues)
    assert Subtitles(cues, "lat,lon").at(0).place == (8.209, 47.4692)
    assert Subtitles(cues, near=[(47.5, 8.2)]).at(0).place == (47.4692, 8.209)
    assert Subtitles(cues, "lon,lat").at(5).place is None


def logged_flight():
    """Yields the time since boot, and the place. The vehicle heads east, 25 m up."""
    for seconds in LOG_TIMES:
        yield 100 + seconds, *pass_at(seconds - LOG_OFFSET_S).place


def write_tlog(path):
    mavlink = pytest.importorskip("pymavlink.dialects.v20.ardupilotmega")
    link, data = mavlink.MAVLink(None, 1, 1), b""
    for boot_s, latitude, longitude in logged_flight():
        ms, degrees = round(boot_s * 1e3), (round(latitude * 1e7), round(longitude * 1e7))
        for message in (
            link.heartbeat_encode(2, 3, 128, 0, 4),
            link.global_position_int_encode(ms, *degrees, 125_000, 25_000, 0, 800, 0, 9000),
            link.attitude_encode(ms, 0, 0, math.pi / 2, 0, 0, 0),
        ):
            data += struct.pack(">Q", round((LOG_START + boot_s - 100) * 1e6)) + message.pack(link)
    path.write_bytes(data)


def write_ulog(path):
    pytest.importorskip("pyulog")

    def message(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    formats = {
        "vehicle_attitude": "float[4] q;",
        "home_position": "double lat;float alt;",
        "vehicle_gps_position": "uint64_t time_utc_usec;int32_t lat;int32_t lon;int32_t alt;"
        "uint8_t fix_type;",
    }
    data = b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 100_000_000)
    for name, fields in formats.items():
        data += message("F", f"{name}:uint64_t timestamp;{fields}".encode())
    for number, name in enumerate(formats):
        data += message("A", struct.pack("<BH", 0, number) + name.encode())
    for boot_s, latitude, longitude in logged_flight():
        us, utc = round(boot_s * 1e6), round((LOG_START + boot_s - 100) * 1e6)
        place = round(latitude * 1e7), round(longitude * 1e7), 125_000
        data += message("D", struct.pack("<HQ4f", 0, us, 0.5**0.5, 0, 0, 0.5**0.5))
        data += message("D", struct.pack("<HQdf", 1, us, latitude, 100))
        data += message("D", struct.pack("<HQQ3iB", 2, us, utc, *place, 3))
    path.write_bytes(data)


def write_dataflash(path):
    pytest.importorskip("pymavlink")
    formats = (
        (128, 89, b"FMT", b"BBnNZ", b"Type,Length,Name,Format,Columns"),
        (1, 23, b"ATT", b"Qfff", b"TimeUS,Roll,Pitch,Yaw"),
        (2, 27, b"POS", b"QLLff", b"TimeUS,Lat,Lng,Alt,RelHomeAlt"),
        (3, 18, b"GPS", b"QBIH", b"TimeUS,Status,GMS,GWk"),
    )
    data = b"".join(b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", *each) for each in formats)
    for boot_s, latitude, longitude in logged_flight():
        us, degrees = round(boot_s * 1e6), (round(latitude * 1e7), round(longitude * 1e7))
        week, seconds = divmod(LOG_START + boot_s - 100 - 315_964_800 + 18, 604_800)
        data += b"\xa3\x95\x03" + struct.pack("<QBIH", us, 3, round(seconds * 1e3), int(week))
        data += b"\xa3\x95\x02" + struct.pack("<Qiiff", us, *degrees, 125, 25)
        data += b"\xa3\x95\x01" + struct.pack("<Qfff", us, 0, 0, 90)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "write"), [("a.tlog", write_tlog), ("a.ulg", write_ulog), ("A.BIN", write_dataflash)]
)
def test_a_video_with_an_autopilots_log(spotter, video, tmp_path, name, write):
    write(log := tmp_path / name)
    with pytest.raises(UserError, match=r"give --time-offset.* lasts 9 s"):
        search(video, tmp_path / "out", spotter, log=log)
    options = {"log": log, "time_offset": LOG_OFFSET_S, "camera_pitch": 90, "fov": FOV}
    result = search(video, tmp_path / "out", spotter, **options)
    assert last_seen(only_target(result, within_m=0.4)) == "2021-06-05T14:30:02Z"
    assert result.mission.grid.blocks
    log.write_bytes(b"not a log" * 50)
    with pytest.raises(UserError, match=name):
        search(video, tmp_path / "out", spotter, **options)


def test_photos_with_a_log(spotter, tmp_path):
    write_tlog(log := tmp_path / "a.tlog")
    for seconds in (1, 2):
        write_photo(tmp_path / f"in/{seconds}.jpg", pass_at(seconds), 9000 + seconds, place=None)
    options = {"log": log, "time_offset": LOG_OFFSET_S + 1, "camera_pitch": 90}
    target = only_target(search(tmp_path / "in", tmp_path / "out", spotter, **options), 0.4)
    assert (target.looks, last_seen(target)) == (2, "2021-06-05T14:30:02Z")


@pytest.mark.parametrize("has_tf", [False, True])
def test_a_bag(spotter, tmp_path, has_tf):
    bag = write_flight_bag(tmp_path / "bag", 2, has_tf=has_tf)
    result = search(bag, tmp_path / "out", spotter)
    target = only_target(result, within_m=0.3)
    assert last_seen(target) == "2021-06-05T14:30:02Z"
    assert (target.uncertainty_m < 5, bool(result.mission.grid.blocks)) == (has_tf, has_tf)
    assert any("--camera-pitch" in line for line in result.warnings) != has_tf
