"""Checks the computer: its Python, cores, temperature, network and real-time permissions."""

import glob
import platform
import subprocess
import sys
from collections.abc import Iterator

from edge_perception.checks.finding import FAIL, NOTE, OK, WARN, Finding
from edge_perception.parameters.onboard import GovernorSettings
from edge_perception.system.cpu import offline_cpus
from edge_perception.system.network import local_addresses
from edge_perception.system.threads import realtime_fix, usable_cpus
from edge_perception.system.vitals import read_celsius

ALL_CORES_FIX = (
    "choose a power mode with all cores (`sudo nvpmodel -q`, `sudo nvpmodel -m N`), and reboot"
)
_TEST_PRIORITY = 50


def check_python() -> Iterator[Finding]:
    try:
        import cv2
        import numpy
    except ImportError as error:
        yield Finding(FAIL, "Python", f"{error}: install python3-opencv and python3-numpy")
        return
    versions = f"{platform.python_version()}, NumPy {numpy.__version__}, OpenCV {cv2.__version__}"
    yield Finding(OK, "Python", f"{versions}, on {len(usable_cpus())} {platform.machine()} CPUs")


def check_cores() -> Iterator[Finding]:
    if offline := offline_cpus():
        harm = "which slows the model, and makes some versions of ONNX Runtime abort"
        cores = ", ".join(map(str, offline))
        yield Finding(WARN, "cores", f"offline: {cores}, {harm}: {ALL_CORES_FIX}")


def check_temperature(settings: GovernorSettings) -> Iterator[Finding]:
    sensors = [read_celsius(file) for file in glob.glob(settings.temperature_files)]
    if not (readings := [celsius for celsius in sensors if celsius is not None]):
        yield Finding(NOTE, "temperature", "no sensor answers, so hot_celsius will never act")
        return
    text = f"{max(readings):.0f} °C, the hottest of the {len(readings)} sensors that answer"
    if max(readings) >= settings.hot_celsius:
        yield Finding(WARN, "temperature", f"{text}; accuracy will be reduced: check the cooling")
    else:
        yield Finding(OK, "temperature", text)


def check_network() -> Iterator[Finding]:
    if addresses := [str(each) for each in local_addresses() if each.interface != "lo"]:
        yield Finding(OK, "network", ", ".join(addresses))
    else:
        yield Finding(NOTE, "network", "no address yet; the mesh is joined once there is one")


def check_realtime() -> Iterator[Finding]:
    script = f"import os; os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param({_TEST_PRIORITY}))"
    if subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0:
        yield Finding(OK, "real time", f"SCHED_FIFO {_TEST_PRIORITY} is allowed")
    else:
        fix = realtime_fix(_TEST_PRIORITY)
        yield Finding(NOTE, "real time", f"to use realtime_priority {_TEST_PRIORITY}, {fix}")
