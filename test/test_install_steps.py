"""The steps for a robot name the libraries one by one, so they can fall behind setup.cfg."""

import configparser
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
FROM_ROSDEP = {"cryptography", "opencv-python-headless", "pyyaml"}


def test_a_robot_gets_every_library_that_the_package_requires():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    required = set(re.findall(r"^[\w.-]+", setup["options"]["install_requires"], re.MULTILINE))
    command = re.search(r"pip install --user(.*\\\n)*.*", (ROOT / "docs/install.md").read_text())[0]
    assert required - set(re.findall(r"[\w.-]+", command)) == FROM_ROSDEP
