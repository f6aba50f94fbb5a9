import os
import shlex
import shutil
import subprocess
import time
from configparser import ConfigParser

import pytest

from edge_perception.checks import machine, middleware, runtimes
from edge_perception.parameters.onboard import DetectorSettings, GovernorSettings
from edge_perception.system import cpu
from edge_perception.system.vitals import Thermometer
from support.commands import ROOT


@pytest.fixture
def cores(tmp_path, monkeypatch):
    """A Jetson whose power mode has switched off two cores. The first core has no switch."""
    for number, state in {1: 1, 4: 0, 10: 0}.items():
        (tmp_path / f"cpu{number}").mkdir()
        (tmp_path / f"cpu{number}/online").write_text(f"{state}\n")
    monkeypatch.setattr(cpu, "CPU_FOLDER", tmp_path)


def test_offline_thermal_zones_are_passed_over(tmp_path):
    os.mkfifo(tmp_path / "zone0")
    with open(tmp_path / "zone0", "r+b", buffering=0):  # so that reading it fails with EAGAIN
        for name, text in {"zone1": "-256000\n", "zone2": "", "zone3": "91500\n"}.items():
            (tmp_path / name).write_text(text)
        thermometer, give_up = Thermometer(pattern := f"{tmp_path}/zone*"), time.monotonic() + 30
        while thermometer.celsius is None and time.monotonic() < give_up:
            time.sleep(0.01)
        assert thermometer.celsius == 91.5
        [finding] = machine.check_temperature(GovernorSettings(temperature_files=pattern))
    assert (finding.level, finding.text[:5]) == ("warn", "92 °C")


def test_offline_cores_are_named(cores):
    [finding] = machine.check_cores()
    assert finding.level == "warn"
    assert "offline: 4, 10" in finding.text


def test_an_onnx_runtime_that_aborts_is_reported(cores, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("import os; os.write(2, b'Assertion'); os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)  # for a core dump
    [finding] = runtimes.check_runtimes(DetectorSettings())
    assert finding.level == "FAIL"
    assert all(words in finding.text for words in ("Aborted: Assertion", "nvpmodel"))


@pytest.mark.parametrize(
    ("rclpy", "type_support", "rmw", "warns"),
    [
        ("3.3.14", "2.2.2", "rmw_fastrtps_cpp", True),
        ("3.3.17", "2.2.10", "rmw_fastrtps_cpp", False),
        ("3.3.14", "2.2.2", "rmw_cyclonedds_cpp", False),
        ("7.1.5", "3.6.2", "rmw_fastrtps_cpp", False),
    ],
)
def test_a_humble_that_jazzy_can_exhaust(tmp_path, monkeypatch, rclpy, type_support, rmw, warns):
    for name, version in {"rclpy": rclpy, "rosidl_typesupport_fastrtps_cpp": type_support}.items():
        (folder := tmp_path / "share" / name).mkdir(parents=True)
        (folder / "package.xml").write_text(f"<package><version>{version}</version></package>")
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"/nowhere:{tmp_path}")
    monkeypatch.delenv("ROS_DISTRO", raising=False)
    assert [finding.level for finding in middleware.check_humble(rmw)] == ["warn"] * warns


@pytest.mark.parametrize("member", ["drone", "station"])
def test_a_systemd_unit_is_valid_and_starts_a_launch_file_that_exists(member):
    path = ROOT / f"resource/edge-perception-{member}@.service"
    (unit := ConfigParser(interpolation=None)).read(path)
    defaults = dict(word.split("=") for word in shlex.split(unit["Service"]["Environment"]))
    assert (ROOT / "launch" / defaults["LAUNCH_FILE"]).is_file()
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert (done.returncode, path.stem in done.stderr) == (0, False), done.stderr
