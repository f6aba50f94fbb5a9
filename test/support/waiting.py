"""Waits for what another thread or process does."""

import time

from support.pipeline import TIMEOUT_S


def until(condition):
    give_up = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.02)
    return result
