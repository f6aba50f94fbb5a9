import fcntl
import gc
import os
import platform
from contextlib import contextmanager

import pytest

from edge_perception.cli.ros import missing_ros
from edge_perception.inference.catalog import find_bundle
from edge_perception.inference.crop_classifier import CropClassifier
from edge_perception.system.dds import isolate_dds
from edge_perception.tools.sample_clip import sample_clip
from support.bags import write_bag
from support.gpu import Gpu
from support.scenes import clip_frames
from support.spotter import write_spotter

MAX_WORKERS = 8  # test/ros/conftest.py has DDS domains for nine


def pytest_addoption(parser):
    parser.addoption("--without-ros", action="store_true", help="leave out test/ros")
    parser.addoption("--makers", action="store_true", help="check models against their makers")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """With pytest-xdist installed, the whole suite runs in parallel unless -n says otherwise."""
    options = config.option
    if not config.pluginmanager.hasplugin("xdist") or hasattr(config, "workerinput"):
        return
    if options.numprocesses is None and not options.file_or_dir:
        options.numprocesses, options.maxprocesses = "auto", MAX_WORKERS
    if options.numprocesses and options.dist == "no":
        # A file's tests share fixtures. Sorting files by their number of tests puts slow ones last.
        options.dist, options.loadscopereorder = "loadfile", False


def pytest_configure(config):
    isolate_dds()
    # Humble always checks the types of a message's fields; later releases do so only when asked.
    os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
    # Containers often set it, and then every process that a test starts compiles all its imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@contextmanager
def download_lock():
    """Lets one worker fill the cache while the others wait."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data/edge_perception"


class NeedsRos(pytest.Item):
    """Stands for a module of test/ros that can't be imported here."""

    def runtest(self):
        if os.getenv("CI") and platform.machine() == "x86_64":
            pytest.fail(f"the ROS tests must run on x86-64 CI, but {missing_ros()}", pytrace=False)
        pytest.skip(missing_ros())


class UnimportableModule(pytest.File):
    def collect(self):
        yield NeedsRos.from_parent(self, name="needs_ros")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "ros" and config.getoption("--without-ros")) or None


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.parent.name == "ros" and missing_ros():
        return UnimportableModule.from_parent(parent, path=module_path)
    return None


@pytest.fixture(scope="session")
def clip():
    with download_lock():
        return sample_clip(print)


@pytest.fixture(scope="session")
def footage(clip):
    return clip_frames(clip, 40)


@pytest.fixture(scope="session")
def footage_bag(footage, tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("footage") / "bag", {"/camera/image_raw": footage})


@pytest.fixture(scope="session")
def detr():
    with download_lock():
        return find_bundle("detr-resnet-50", print)


@pytest.fixture(scope="session")
def shipped():
    return find_bundle("person-small", print)


@pytest.fixture(scope="session")
def aerial():
    return find_bundle("person-aerial", print)


@pytest.fixture(scope="session")
def crop_classifier():
    with download_lock():
        return CropClassifier.load()


@pytest.fixture(scope="session")
def spotter(tmp_path_factory):
    return write_spotter(tmp_path_factory.mktemp("spotter"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/edge_perception"


@pytest.fixture
def gpu(tmp_path, monkeypatch, empty_cache):
    gpu = Gpu(tmp_path / "gpu", monkeypatch)
    yield gpu
    gc.collect()
    gpu.forget_imports()
    assert gpu.lines("faults") == []
    assert gpu.driver.depth == 0
