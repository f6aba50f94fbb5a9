"""The console's HTTP interface, as other programs and other web sites meet it."""

import asyncio
import json
import socket
import ssl
import stat
from contextlib import closing

import pytest
from msgspec.structs import replace

from edge_perception.console.access import Access, console_token
from edge_perception.console.drone_health import drone_health
from edge_perception.console.feed import MissionFeed
from edge_perception.console.server import ConsoleServer
from edge_perception.console.stored_host import StoredHost
from edge_perception.errors import UserError
from edge_perception.mapping.export import FORMATS
from edge_perception.mapping.stored_missions import StoredMission
from edge_perception.parameters.console import PageSettings
from support.commands import run
from support.consoles import HEALTHY, LiveStation, console_command, record_flight
from support.swarm import HOME, by_gps, unplaced
from support.waiting import until

SQUARE = [
    (HOME[0] + north, HOME[1] + east)
    for north, east in [(0, 0), (0, 2e-3), (1e-3, 2e-3), (1e-3, 0)]
]


def test_strangers_and_bad_requests_change_nothing(station):
    console, rename = station.client, "api/missions/0000-00000000/rename"
    name, token = b'{"name": "x"}', {"Authorization": f"Bearer {station.client.token}"}
    for path, body, headers, status in [
        (rename, name, {}, 401),
        (rename, name, {"Authorization": "Bearer \xe9"}, 401),
        (rename, name, token | {"Origin": "http://elsewhere.example"}, 403),
        (rename, name, token | {"Origin": "null"}, 403),
        ("state.json", None, {"Host": "elsewhere.example"}, 403),
        (rename.replace("0000-", "0001-"), name, token, 409),
        (rename, b"\xff", token, 400),
        (rename, b'{"name": 5}', token, 400),
        (rename, json.dumps({"name": "x" * 301}).encode(), token, 400),
        (rename.replace("rename", "area-file"), b"a field", token, 400),
        ("api/changes?since=x", None, {}, 400),
        ("../__init__.py", None, {}, 404),
        ("pictures/x/y.jpg", None, {}, 404),
    ]:
        assert console.fetch(path, body, **headers)[0] == status, (path, body, headers)
    assert console.command("area", corners=[HOME] * 3) == (400, "its polygons enclose no ground")
    assert console.get("state.json")["mission"]["name"] == ""
    assert console.token not in f"{station.agent.log.lines} {station.call(station.agent.health)}"
    for released in ("", "page.js", "page.css"):
        status, headers, _ = console.fetch(released)
        assert (status, headers["Content-Security-Policy"][:18]) == (200, "default-src 'self'")


@pytest.mark.parametrize(
    ("host", "on_loopback", "on_network"),
    [
        *[(host, True, True) for host in ("localhost:80", "127.0.0.1", "[::1]:1", "sar.example")],
        *[(host, False, True) for host in ("192.168.1.5:8080", "base", "base.local.:8080")],
        *[(host, False, False) for host in ("", "127.0.0.1.example", "base.local.example")],
    ],
)
def test_it_answers_to_no_name_that_a_web_site_could_own(host, on_loopback, on_network):
    answers = [Access("", local, ["SAR.example"]).is_own_name(host) for local in (True, False)]
    assert answers == [on_loopback, on_network]


def test_a_decision_covers_only_what_its_operator_saw(station):
    console, scout, other = station.client, station.add_drone("scout"), station.add_drone("other")
    station.show(scout, by_gps(1, 0, 0.3), unplaced(2, 0.2))
    shown, _ = console.candidates()
    station.call(other.see, [by_gps(1, 0, 0.9)])
    until(lambda: console.candidates()[0]["looks"] == 2)
    assert console.decide(shown, "dismissed")[0] == 200
    statuses = [(each["score"], each["status"]) for each in console.candidates()]
    assert statuses == [(0.9, "candidate"), (0.3, "dismissed"), (0.2, "candidate")]

    shown = console.candidates()[0]
    assert console.decide(shown, "confirmed")[0] == 200
    refusal = 409, "another operator has just marked it as confirmed"
    assert console.decide(shown, "dismissed") == refusal
    assert console.command("note", id=shown["id"], text="mine", seen_text="")[0] == 200
    assert console.command("note", id=shown["id"], text="no, mine", seen_text="")[0] == 409
    state = console.get("state.json")
    assert ("confirmed", "mine") in [(each["status"], each["note"]) for each in state["targets"]]
    assert [each["place"] for each in state["other_candidates"]] == [None]


def test_an_area_tracks_and_every_export_belong_to_their_mission(spotter):
    with closing(LiveStation(spotter)) as station:
        console, drone = station.client, station.add_drone("scout")
        assert console.command("start-new", name="Åsen / 2")[0] == 200
        assert console.command("area", corners=SQUARE)[0] == 200
        until(lambda: station.call(lambda: station.agent.tracks.tracks))
        drone.map.synchronizer.status = HEALTHY.at(*SQUARE[2])
        [[line]] = until(lambda: list(console.get("api/changes")["tracks"].values()))
        assert [*line[0], *line[-1]] == pytest.approx([*HOME, *SQUARE[2]], abs=1e-6)
        for suffix in FORMATS:
            status, headers, _ = console.fetch(f"exports/{suffix[1:]}")
            assert (status, headers.get_filename()) == (200, f"mission-1-Åsen-2{suffix}")
        plan = console.get("exports/plan?height_m=75")
        assert plan["mission"]["items"][0]["Altitude"] == 75
        assert console.fetch("exports/plan?height_m=nan")[0] == 400
        assert console.command("start-new", name="next")[0] == 200
        changes = console.get("api/changes")
        assert (changes["general"]["area"], changes["tracks"]) == ([], {})
    stored = StoredMission(station.agent.map.folder, "åsen / 2")
    assert (round(stored.area.shape.area, -3), len(stored.tracks["scout"]) >= 2) == (15_000, True)


def test_only_changes_are_sent(tmp_path):
    with closing(asyncio.new_event_loop()) as loop:
        host = StoredHost(record_flight(tmp_path, [0.5] * 300), "", loop, pytest.fail)
        feed = MissionFeed(host.snapshot())

        def changes():
            feed.update(host.snapshot())
            return feed.changes(feed.epoch, feed.version - 1)

        whole = json.loads(feed.changes("of an earlier run", 1))
        assert (whole["is_whole"], len(whole["candidates"]), len(whole["tracks"])) == (True, 300, 5)
        assert len(changes()) < 200
        decided, dropped, *_ = host.map.all()
        host.map.decide(decided, "unsure", loop.time())
        host.map._store.drop([dropped.records[0].key])
        news = json.loads(changes())["candidates"]
        assert news.pop(dropped.id) is None
        assert {id_: each["status"] for id_, each in news.items()} == {decided.id: "unsure"}


def test_a_change_that_cant_be_stored_says_so_and_is_stored_later(tmp_path):
    with closing(asyncio.new_event_loop()) as loop:
        host = StoredHost(record_flight(tmp_path, [0.5]), "", loop, pytest.fail)
        (obstacle := tmp_path / f"mavic/{host.mission.id}.review.jsonl").mkdir()
        host.map.decide(host.map.all()[0], "confirmed", loop.time())
        with pytest.raises(UserError, match="can't store"):
            host.save()
        assert host.snapshot().notices[0].startswith("changes will be lost")
        obstacle.rmdir()
        host.close()
    assert StoredMission(tmp_path).map.all()[0].status == "confirmed"
    assert '"confirmed"' in (tmp_path / "targets.geojson").read_text()


def test_a_second_search_and_a_second_console_are_followed(tmp_path):
    with closing(asyncio.new_event_loop()) as loop:
        host = StoredHost(record_flight(tmp_path, [0.5]), "", loop, pytest.fail)
        other, [old] = StoredHost(tmp_path, "", loop, pytest.fail), host.map.all()
        record_flight(tmp_path, [0.5, 0.9])
        host.map.decide(old, "dismissed", loop.time())
        host.save()
        assert '"score": 0.9' in (tmp_path / "targets.geojson").read_text()
        wanted = [(0.5, "dismissed"), (0.9, "candidate")]
        until(lambda: sorted((t.score, t.review) for t in other.snapshot().candidates) == wanted)


def test_a_folder_of_flights_keeps_each_ones_files_apart(tmp_path, monkeypatch):
    for name in "east", "west":
        record_flight(tmp_path / name, [0.5], name)
    with closing(asyncio.new_event_loop()) as loop:
        host = StoredHost(tmp_path, "east", loop, pytest.fail)
        host.save()
        assert list(tmp_path.rglob("*.geojson")) == [tmp_path / "east/targets.geojson"]
        (tmp_path / "east/warnings.txt").write_text("no time zone")
        host._check_at = 0
        assert host.snapshot().notices == ["no time zone"]
        monkeypatch.setattr("os.access", lambda *_: False)  # root may write anywhere
        assert "east is read-only" in host.snapshot().notices[0]


def test_closing_ends_the_requests_of_pages_that_have_gone(tmp_path):
    with closing(asyncio.new_event_loop()) as stopped_loop:
        server = ConsoleServer(("127.0.0.1", 0), PageSettings())
        server.start(StoredHost(record_flight(tmp_path, [0.5]), "", stopped_loop, pytest.fail))
        with socket.create_connection(server._socket.getsockname()) as page:
            page.sendall(b"GET /state.json HTTP/1.1\r\nHost: localhost\r\n\r\n")
            until(lambda: stopped_loop._ready)
        until(lambda: not any(each.transport for each in server._runner.server.connections))
        server.close()
    assert not asyncio.all_tasks(server._loop)


def test_https_with_its_own_certificate(tmp_path, data_folder):
    ConsoleServer(("127.0.0.1", 0), PageSettings(page_certificate="auto"))._socket.close()
    secrets = [data_folder / "console" / name for name in ("certificate.pem", "token")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in secrets] == [0o600, 0o600]
    tls = ssl.create_default_context(cafile=secrets[0])
    folder = record_flight(tmp_path / "flight", [0.5])
    with console_command(folder, "--certificate", secrets[0], tls=tls) as console:
        assert console.url.startswith("https://")
        assert console.command("area", corners=SQUARE)[0] == 200
        assert console.command("start-new", name="") == (400, "only a station can start a mission")
    assert StoredMission(folder).area


def test_bad_settings_name_their_cause(tmp_path):
    (file := tmp_path / "file").write_bytes(b"\xef\xbb\xbfshort\r\n")
    for settings, cause in [
        (PageSettings(page_token_file=str(file)), "a token is 12 to 200"),
        (PageSettings(page_certificate=str(file)), "must hold a PEM certificate"),
        (PageSettings(page_key=str(file)), "no certificate"),
    ]:
        with pytest.raises(UserError, match=cause):
            ConsoleServer(("127.0.0.1", 0), settings)
    file.write_bytes(b"\xef\xbb\xbfour-own-token-1\r\n")
    assert console_token(str(file)) == "our-own-token-1"
    assert "no mission is stored in" in run("console", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("fields", "state", "age_s", "words"),
    [
        ({}, "sweep", 0, ("ok", "Searching", [])),
        ({}, "low_battery", 0, ("warning", "Battery low: it has left the search", [])),
        (
            {"server": "base", "loss": 0.3},
            "",
            0,
            ("warning", "Watching", ["Weak radio link: 30% is lost"]),
        ),
        (
            {"no_position": "no fix", "degraded": "hot; no positions: no fix"},
            "sweep",
            0,
            ("fault", "Can't locate what it sees: no fix", ["Hot"]),
        ),
        (
            {"degraded": "battery low"},
            "sweep",
            9,
            ("fault", "No contact", ["Before that: Battery low"]),
        ),
    ],
)
def test_a_drones_health_in_plain_words(fields, state, age_s, words):
    assert drone_health(replace(HEALTHY, **fields), state, age_s)[:3] == words
