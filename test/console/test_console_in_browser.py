"""An operator's jobs, in Chromium."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from edge_perception.mapping.coverage import blocks
from edge_perception.mapping.link_quality import cells as link_cells
from edge_perception.mapping.link_quality.link_map import Reading
from edge_perception.mapping.stored_missions import StoredMission
from edge_perception.mapping.wide_pictures import save_wide_picture
from support.basemaps import write_mbtiles
from support.consoles import HEALTHY, LiveStation, console_command, record_flight
from support.swarm import HOME, by_gps, picture
from support.waiting import until

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "<img src=x onerror=alert(1)>"
COUNT_TONES = """() => {
  const start = OscillatorNode.prototype.start;
  window.tones = 0;
  OscillatorNode.prototype.start = function (at) { tones++; start.call(this, at); };
}"""
CHANGES_TO_UNDO = """() => {
  const key = Object.keys(sessionStorage).find((each) => each.startsWith("history"));
  return JSON.parse(sessionStorage[key] ?? "[]").length;
}"""
PIXEL_OF_LAYER = """async ([pane, place]) => {
  const { map } = await import("./map.js"), canvas = map.getPane(pane).firstChild;
  await new Promise(requestAnimationFrame);
  const box = canvas.getBoundingClientRect(), frame = map.getContainer().getBoundingClientRect();
  const at = map.latLngToContainerPoint(place).add([frame.x - box.x, frame.y - box.y]);
  return [...canvas.getContext("2d").getImageData(at.x, at.y, 1, 1).data];
}"""


def look_at(page, candidate):
    """Waits until an operator would have seen it."""
    expect(page.locator("#candidate-id")).to_have_text(candidate["id"])
    expect(page.locator("#picture .box").first).to_be_attached()
    page.wait_for_timeout(300)


def expect_counts(page, *counts):
    expect(page.locator("#views strong")).to_have_text([f"{count:,}" for count in counts])


def test_a_recorded_flight_is_reviewed_by_keyboard(open_page, tmp_path):
    folder = record_flight(tmp_path / "flight", [0.5, 0.9, 0.7, 0.3])
    (folder / "warnings.txt").write_text(f"{MARKUP}.JPG can't be read\n")
    wide = np.zeros((300, 400, 3), np.uint8)
    save_wide_picture(folder, picture(0.9, 1), wide, np.array([190, 140, 210, 160]))
    basemap = write_mbtiles(tmp_path / "park.mbtiles", f"<b>Survey</b>{MARKUP}")

    def exported():
        features = json.loads((folder / "targets.geojson").read_text())["features"]
        return {each["properties"]["id"]: each["properties"] for each in features}

    with console_command(folder, "--basemap", basemap) as console:
        page = open_page(console.link, permissions=["clipboard-read"])
        best, second, third, last = console.candidates()
        assert page.url == console.url
        expect(page.locator("#rows b")).to_have_text(["90", "70", "50", "30"])
        expect(page.locator("#notices li")).to_have_text(f"{MARKUP}.JPG can't be read")
        expect(page.locator("#credit")).to_have_text("Survey")
        expect(page.locator(".leaflet-tile-loaded").first).to_be_attached()
        look_at(page, best)
        expect(page.locator("#picture img")).to_have_count(2)
        expect(page.locator("figcaption")).to_have_text("DJI_0001.JPG")
        expect(page.locator("#facts")).to_contain_text("Nov 2023")
        for text in [*best["coordinates"].values()]:
            page.keyboard.press("y")
            assert page.evaluate("navigator.clipboard.readText()") == text
            page.keyboard.press("f")

        page.keyboard.press("n")
        page.keyboard.type(f"red cud {MARKUP}\n")  # none of these letters may decide
        expect(page.locator("#flags")).to_have_text(f"red cud {MARKUP}")
        page.keyboard.press("c")
        look_at(page, second)
        page.keyboard.down("d")
        look_at(page, third)
        page.keyboard.down("d")  # still held
        page.keyboard.up("d")
        page.keyboard.press("u")
        look_at(page, last)
        expect_counts(page, 1, 1, 1, 1)
        until(lambda: page.evaluate(CHANGES_TO_UNDO) == 4)
        page.keyboard.press("2")
        page.reload()
        expect(page.locator("#candidate-id")).to_have_text(third["id"])
        for width, height in (768, 950), (1024, 690), (1280, 600):
            page.set_viewport_size({"width": width, "height": height})
            for part in "#picture", "#coordinates", "#undo":
                expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        page.keyboard.press("z")
        look_at(page, third)
        expect_counts(page, 2, 0, 1, 1)
        assert "found" not in page.locator("body").inner_text().lower()
        until(lambda: exported()[best["id"]]["status"] == "confirmed")

        page.keyboard.press("e")
        expect(page.locator("#exports-dialog")).to_contain_text("The plan ignores hills")
        with page.expect_download() as download:
            page.get_by_label("Download GPX").click()
        assert download.value.suggested_filename == "mission-1-north-ridge.gpx"
        assert best["id"] in download.value.path().read_text()
    reviews = {
        target.id: (target.review, target.note) for target in StoredMission(folder).map.all()
    }
    assert [reviews[each["id"]] for each in (best, second, third)] == [
        ("confirmed", f"red cud {MARKUP}"),
        ("dismissed", ""),
        ("candidate", ""),
    ]


def test_a_damaged_basemap_says_so(open_page, spotter, tmp_path):
    with closing(sqlite3.connect(basemap := write_mbtiles(tmp_path / "a.mbtiles"))) as file, file:
        file.execute("INSERT INTO tiles SELECT 17, 2 * tile_column, 2 * tile_row, 'x' FROM tiles")
    with closing(LiveStation(spotter, basemap=str(basemap))) as station:
        page = open_page(station.client.link)
        expect(page.locator(".message.failure")).to_contain_text("a.mbtiles is damaged")


def test_two_operators_share_decisions_and_nothing_shifts_under_a_key(open_page, station):
    drone, console = station.add_drone("scout"), station.client
    station.show(drone, by_gps(1, 0, 0.5), by_gps(2, 40, 0.4), by_gps(3, 80, 0.3))
    first, second, third = console.candidates()
    laptop = open_page(console.link)
    tablet = open_page(console.url, viewport={"width": 768, "height": 1024}, has_touch=True)
    look_at(tablet, first)
    tablet.locator("#confirm").tap()
    for token, problem in ("wrong", "Still locked: that is not its token."), (console.token, ""):
        tablet.get_by_label("Token").fill(token)
        tablet.get_by_role("button", name="Unlock", exact=True).tap()
        expect(tablet.locator("#token-problem")).to_have_text(problem)

    laptop.evaluate(COUNT_TONES)
    laptop.keyboard.press("b")  # a browser plays nothing until it has been touched
    expect(laptop.locator("#sound")).to_have_text("Sound on")
    station.show(drone, by_gps(4, 120, 0.95))
    expect(laptop.locator("#arrival")).to_contain_text("1 strong new candidate")
    assert laptop.evaluate("tones") == 3
    strong = console.candidates()[0]
    look_at(laptop, first)  # still
    laptop.keyboard.press("d")
    look_at(laptop, strong)

    expect(tablet.locator("#flags")).to_have_text("Another operator has marked it as dismissed.")
    expect(tablet.locator("#candidate-id")).to_have_text(first["id"])
    tablet.locator(f'[data-id="{second["id"]}"]').tap()
    look_at(tablet, second)
    tablet.evaluate("() => [1, 2].forEach(() => document.getElementById('confirm').click())")
    for page in laptop, tablet:
        expect_counts(page, 2, 0, 1, 1)  # the double tap has decided one
    laptop.keyboard.press("l")
    expect(laptop.locator("#flags")).to_contain_text("A closer look has been asked for.")
    assert until(lambda: station.call(drone.search.search.looks.requested))
    on_drone = drone.map.synchronizer.find
    until(lambda: station.call(on_drone, second["id"]).status == "confirmed")
    assert station.call(on_drone, third["id"]).review == "candidate"


def test_radio_shadows_and_rising_latency_are_shown_and_stored(open_page, station):
    station.add_drone("scout")
    page, service = open_page(station.client.link), station.agent.link_quality
    expect(page.locator(".drone-marker")).to_have_text("scout")
    expect(page.locator("#links-legend")).to_be_hidden()
    cell, now = link_cells.cell_at(HOME, 20), station.loop.time()

    def add(readings):
        station.call(lambda: [service.links.map.add(each) for each in readings])

    def alpha():
        return page.evaluate(PIXEL_OF_LAYER, ["links", HOME])[3]

    add(Reading(now - 10 * n, cell, n, 1, 20, 400 - 45 * n) for n in range(8, -1, -1))
    until(lambda: alpha() == 128)
    expect(page.locator(".latency-label")).to_have_text("Latency rising: 85 → 355 ms")
    place = service.latencies[0].name
    expect(page.locator("#notice-list")).to_contain_text(f"latency keeps rising around {place}")
    metrics = {s.name: s for s in station.call(lambda: [*station.agent._metric_samples()])}
    assert metrics["place_latency_rising"][1:] == (True, {"place": place})
    page.locator("#map").hover()
    assert "3 to 40 m, drones heard the station 5%" in page.locator("#map").get_attribute("title")

    station.call(service.close)
    with console_command(station.agent.map.folder) as console:
        [stored] = console.get("api/changes")["links"].values()
    assert (stored["is_shadow"], stored["heights_m"]) == (True, [3, 40])

    add(Reading(now + n, cell, 10 + n, 20, 20, 20) for n in range(1, 5))
    until(lambda: alpha() == 0)
    expect(page.locator(".latency-label")).to_have_count(0)


def test_a_search_is_started_and_followed_until_the_station_is_lost(open_page, spotter):
    station = LiveStation(spotter)
    drone, console = station.add_drone(MARKUP), station.client
    page = open_page(console.link)
    expect(page.locator(".drone-marker")).to_have_text(MARKUP)
    page.locator("#open-missions").click()
    page.locator("#start-text").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#open-missions")).to_have_text(f"Mission 1{MARKUP}")

    page.keyboard.press("a")
    for x, y in (60, 150), (500, 150), (500, 500), (60, 500):
        page.locator("#map").click(position={"x": x, "y": y})
    drawn = page.locator("#drawing-hint").inner_text()
    page.get_by_role("button", name="Start search").click()
    area = until(lambda: station.call(lambda: drone.search.search.area))
    assert area.shape.area / 1e4 == pytest.approx(float(drawn.split()[0]), abs=0.01)
    expect(page.locator("#progress-text")).to_contain_text("0% of")

    def cover():
        key, cell = blocks.cell_of(blocks.CHANCE, HOME)
        cells = np.zeros((blocks.SIDE, blocks.SIDE), np.uint8)
        cells[cell] = 80
        drone.search.search.grid.merge(key, cells)
        drone.search.search.share([key])
        latitudes, longitudes = blocks.cell_centres(key)
        return float(latitudes[cell[0], 0]), float(longitudes[0, cell[1]])

    searched = station.call(cover)
    until(lambda: page.evaluate(PIXEL_OF_LAYER, ["coverage", searched])[::3] == [0, 85])
    beside = searched[0] - 5e-5, searched[1]
    assert page.evaluate(PIXEL_OF_LAYER, ["coverage", beside])[0] > 150  # a gap's red or white

    drone.map.synchronizer.status = replace(HEALTHY.at(*HOME), rung="")
    expect(page.locator(".drone.fault")).to_contain_text("no pictures come from its camera")
    station.show(drone, by_gps(1, 0, 0.5))
    [candidate] = console.candidates()
    look_at(page, candidate)

    station.close()
    expect(page.locator("#lost")).to_contain_text("Station lost")
    expect(page.locator("#confirm")).to_be_disabled()
    expect(page.locator(".drone")).to_contain_text("Unknown")
    station = LiveStation(spotter, page_address=console.url.split("/")[2])
    try:
        expect(page.locator("#lost")).to_be_hidden()
        page.keyboard.press("c")  # with the token from before the restart
        expect(page.locator("#messages")).to_have_text(f"{candidate['id']} is confirmed.")
        for button, name in ("Reopen for all drones", "Unnamed"), ("Reopen for all drones", MARKUP):
            page.locator("#open-missions").click()
            page.get_by_role("button", name=button).click()
            expect(page.locator("#mission-name")).to_have_text(name)
            expect(page.locator("#missions-dialog")).to_be_hidden()
        expect_counts(page, 0, 0, 1, 0)
        assert page.locator("img[src=x]").count() == 0
    finally:
        station.close()
