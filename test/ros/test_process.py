"""Signals, threads and sockets of the `onboard` process."""

import os
import resource
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from edge_perception.system.threads import usable_cpus
from support.distributions import needs_fast_dds

CPUS = sorted(usable_cpus())
MAY_USE_FIFO = os.geteuid() == 0 or resource.getrlimit(resource.RLIMIT_RTPRIO)[0] >= 20


def placements(process):
    """Whether a thread is the model's, its CPUs, its policy and its priority."""
    found = set()
    for task in Path(f"/proc/{process.popen.pid}/task").iterdir():
        with suppress(OSError):
            thread, is_model = int(task.name), (task / "comm").read_text() == "model\n"
            scheduling = os.sched_getscheduler(thread), os.sched_getparam(thread).sched_priority
            found.add((is_model, *os.sched_getaffinity(thread), *scheduling))
    return found


@pytest.mark.parametrize("signals", [[signal.SIGINT] * 3, [signal.SIGTERM]])
@pytest.mark.parametrize("moment", ["frames come from", "so it runs"])  # while loading, and busy
def test_signals_end_it_cleanly(rig, detr, clip, signals, moment):
    node = rig.onboard(detr, source=clip, backend="onnxruntime", precision="int8")
    rig.until(lambda: moment in node.log)
    for number in signals:
        node.popen.send_signal(number)
    assert rig.exit_status(node) == 0
    assert "Traceback" not in node.log


@pytest.mark.skipif(len(CPUS) < 2 or not MAY_USE_FIFO, reason="needs two CPUs and SCHED_FIFO")
@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
def test_affinity_and_priority_reach_every_thread(rig, shipped, backend):
    first, second = CPUS[:2]
    threads = {"cpu_affinity": first, "background_cpu_affinity": second, "inference_threads": 2}
    # On a busy machine the fallback would load too, and its thread has a priority of its own.
    model = {"backend": backend, "fallback_model": "none"}
    node = rig.onboard(shipped, deadline_ms=1, realtime_priority=20, **model, **threads)
    rig.until(lambda: "so it runs in the background" in node.log)
    if "was refused" in node.log:
        pytest.skip("this container doesn't allow SCHED_FIFO")
    frame_path = (False, first, os.SCHED_FIFO, 20)
    # A runtime's thread that starts late unpins itself, and is put back.
    rig.until(lambda: placements(node) == {frame_path, (True, second, os.SCHED_BATCH, 0)})
    assert rig.set_parameter("deadline_ms", 60_000).successful
    rig.until(lambda: "so it runs on each frame" in node.log)
    rig.until(lambda: placements(node) == {frame_path, (True, first, os.SCHED_FIFO, 19)})


def test_refusals_come_with_the_fix_and_stop_nothing(rig, spotter, clip):
    unprivileged = ["prlimit", "--rtprio=0"]
    unprivileged += ["setpriv", "--bounding-set=-sys_nice"] if os.geteuid() == 0 else []
    node = rig.onboard(
        spotter, prefix=unprivileged, source=clip, realtime_priority=20, cpu_affinity=4000
    )
    rig.until(lambda: rig.received["detections"])
    assert "rtprio 20" in node.log
    assert "cpu_affinity names CPUs [4000]" in node.log


@needs_fast_dds
def test_localhost_discovery_binds_nothing_but_loopback(rig, spotter):
    node = rig.onboard(spotter)
    rig.until(lambda: rig.received["label_info"])
    process = Path(f"/proc/{node.popen.pid}")
    # realpath, unlike readlink, passes over a file that is closed meanwhile.
    descriptors = {Path(os.path.realpath(link)).name for link in (process / "fd").iterdir()}
    rows = [line.split() for line in (process / "net/udp").read_text().splitlines()[1:]]
    assert {row[1][:8] for row in rows if f"socket:[{row[9]}]" in descriptors} == {"0100007F"}
