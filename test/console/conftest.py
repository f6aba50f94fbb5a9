import shutil

import pytest

from support.consoles import LiveStation
from support.pipeline import TIMEOUT_S

FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--disable-background-networking"]
FLAGS += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture
def station(spotter):
    station = LiveStation(spotter)
    yield station
    station.close()


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium isn't installed")
    api.expect.set_options(timeout=TIMEOUT_S * 1000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def open_page(browser):
    """Opens an operator's browser. A script's error, or what CSP blocks, fails the test."""
    contexts, errors = [], []

    def open_page(url, **options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1280, "height": 720}} | options)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT_S * 1000)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        page.goto(url)
        page.locator("#link.badge:not(:empty)").wait_for()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
