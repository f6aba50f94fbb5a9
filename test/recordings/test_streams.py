import signal
import subprocess
import sys
import threading
import time

import pytest

from edge_perception.recordings import live
from edge_perception.recordings.backlog import Backlog
from edge_perception.recordings.playback import paced
from support.rtsp import PASSWORD, RtspCamera, age_s

PERIOD_S = 0.04


@pytest.fixture
def camera(tmp_path):
    yield (camera := RtspCamera(tmp_path))
    camera.stop()


def test_an_rtsp_server_that_starts_late_restarts_and_hangs(camera, monkeypatch, capfd):
    monkeypatch.setattr(live, "_READ_TIMEOUT_MS", 1500)
    warnings, stop = [], threading.Event()

    def restart_server(warning):
        warnings.append(warning)
        if is_down:
            camera.stop()
            camera.start()
            is_down.clear()

    is_down, give_up = [True], threading.Timer(90, stop.set)
    give_up.start()
    frames = paced(live.Stream(camera.url, warnings.append, connect=False), stop, restart_server)
    for fault in (signal.SIGKILL, signal.SIGSTOP):
        assert next(frames).bgr.shape == (216, 384, 3)
        camera.signal(fault)
        failed_at = time.monotonic()
        is_down.append(True)
        frame = next(frame for frame in frames if not is_down)
        assert time.monotonic() - age_s(frame.bgr) > failed_at
    give_up.cancel()
    unfinished = "import edge_perception as e, sys; next(kept := iter(e.open_source(sys.argv[1])))"
    subprocess.run([sys.executable, "-c", unfinished, camera.url], check=True, timeout=90)
    frames.close()
    assert "can't open camera 'rtsp://127.0.0.1:" in warnings[0]
    assert sum("opening it again" in warning for warning in warnings) >= 2
    assert PASSWORD not in str(warnings) + str(capfd.readouterr())


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:s3c@r/e t@10.0.0.5:554/main",
        "rtsp://admin:s3c!@10.0.0.5/main",
        "rtsp://10.0.0.5/user=admin&password=s3c&channel=1",
        "http://10.0.0.5/video.cgi?user=a&pwd=s3c",
        "srt://10.0.0.5:9000?passphrase=s3c",
        "rtspsrc location=rtsp://admin:s3c@10.0.0.5/main ! appsink",
        'rtspsrc location=rtsp://10.0.0.5/main user-pw="a s3c" ! appsink',
    ],
)
def test_a_name_keeps_the_host_and_drops_the_password(address):
    name = live.without_password(address)
    assert ("s3c" in name, "://10.0.0.5" in name) == (False, True)


def played(seconds, decode_s=0.005, stall=(0, 1), clock_rate=1.0):
    """Returns the ages of the frames that pass, and whether the decoder was found too slow."""
    backlog, now, cpu_s, ages = Backlog(), 0.0, 0.0, []
    for number in range(round(seconds / PERIOD_S)):
        taken = number * PERIOD_S
        now = max(now, stall[1] if stall[0] <= taken < stall[1] else taken) + decode_s
        cpu_s += decode_s
        if not backlog.is_old(taken * clock_rate, now, cpu_s):
            ages.append(now - taken)
        if backlog.is_decoder_behind:
            break
    return ages, backlog.is_decoder_behind


@pytest.mark.parametrize("stall", [(0, 1), (3, 5)])
@pytest.mark.parametrize("decode_s", [0.002, 0.02])
def test_frames_that_were_buffered_are_left_out(stall, decode_s):
    ages, is_behind = played(10, decode_s, stall)
    assert (max(ages) < 0.06, len(ages) > 135, is_behind) == (True, True, False)


@pytest.mark.parametrize("clock_rate", [0, 0.5, 2])
def test_wrong_timestamps_hold_frames_back_only_at_the_start(clock_rate):
    ages, is_behind = played(60, clock_rate=clock_rate)
    assert (len(ages) > 55 / PERIOD_S, is_behind) == (True, False)


def test_a_decoder_that_falls_behind_is_noticed():
    ages, is_behind = played(60, decode_s=0.05, stall=(0, 0))
    assert (max(ages) < 0.7, is_behind) == (True, True)
