"""What users of the release have written down in their scripts, files and nodes still works."""

import inspect
import json
import os
import re
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import cv2
import pytest
import typer.main

from edge_perception.cli.main import app
from edge_perception.parameters.declaration import declarations
from edge_perception.parameters.owners import NODES
from release.pins import DATA, departures, recorded, shape_of
from support.commands import ROOT, json_lines, run
from support.scenes import RED, scene

LAUNCH_FILES = "drone", "ground_station", "mavros", "replay", "swarm"
# The released replay dropped a bag's positions, and went on with an earlier flight's mission.
ADDED_TO_REPLAY = "own_mission:=replay", "--navigation"


def cmake_words(pattern):
    return " ".join(re.findall(pattern, (ROOT / "CMakeLists.txt").read_text())).split()


def message_definitions():
    """Without comments. The order counts, since it is the order on the wire."""
    return {
        file.stem: [
            " ".join(words).replace(" = ", "=")
            for line in file.read_text().splitlines()
            if (words := line.partition("#")[0].split())
        ]
        for file in (ROOT / "msg").glob("*.msg")
    }


def executables():
    folders = {"bin": r"bin", "lib": r"lib/\$\{PROJECT_NAME\}"}
    return {
        folder: {
            Path(word).name: os.access(ROOT / word, os.X_OK)
            for word in cmake_words(rf"install\(PROGRAMS([^)]*)DESTINATION\s+{pattern}\s*\)")
        }
        for folder, pattern in folders.items()
    }


def commands(command, name="edge-perception"):
    """An argument goes by its place, since nobody types its name."""
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each.param_type_name == "option"]
    inputs = {f"argument {n}": each for n, each in enumerate(arguments, 1)}
    inputs |= {flag: each for each in options for flag in (*each.opts, *each.secondary_opts)}
    found = {name: {key: described(each, command) for key, each in inputs.items()}}
    found[name]["required"] = sorted(key for key, each in inputs.items() if each.required)
    for word, each in getattr(command, "commands", {}).items():
        found |= commands(each, f"{name} {word}")
    return found


def described(parameter, command):
    """The type is the function's, since Typer's own names for types change with its version."""
    hint = get_type_hints(inspect.unwrap(command.callback))[parameter.name]
    return {
        "type": " ".join(type_names(hint)),
        "default": json.loads(json.dumps(parameter.default, default=str)),
        "many": bool(parameter.multiple or parameter.nargs != 1),
    }


def type_names(hint):
    if parts := get_args(hint):
        return [name for part in parts if part is not type(None) for name in type_names(part)]
    return [getattr(hint, "__name__", str(hint))]


def launched(name, given):
    command = [sys.executable, Path(__file__).with_name("launch_reader.py")]
    words = (f"{argument}:={value}" for argument, value in given.items())
    return json.loads(run(ROOT / f"launch/{name}.launch.py", *words, command=command).stdout)


def detect_line(folder):
    cv2.imwrite(str(folder / "one.png"), scene(((40, 80, 100, 200), RED)))
    model = "--model", DATA / "bundle", "--backend", "onnxruntime"
    [line] = json_lines(run("detect", folder / "one.png", "--track", *model).stdout)
    return line


def test_messages_are_the_same():
    assert departures(recorded("definitions"), message_definitions()) == []


def test_executables_are_still_installed():
    assert departures(recorded("executables"), executables()) == []


def test_commands_keep_their_flags_arguments_and_defaults():
    assert departures(recorded("commands"), commands(typer.main.get_command(app))) == []


def test_parameters_keep_their_defaults_and_stay_live():
    """Which node has which is checked on running nodes, in test/ros/test_release.py."""
    own = {
        node: {
            name: {"default": each.default, "live": each.live}
            for settings in kinds
            for name, each in declarations(settings).items()
        }
        for node, kinds in NODES.items()
    }
    anyones = {name: each for declared in own.values() for name, each in declared.items()}
    released = recorded("parameters")
    today = {node: anyones | own.get(node, {}) for node in released}
    assert departures(released, json.loads(json.dumps(today))) == []


@pytest.mark.parametrize("name", LAUNCH_FILES)
def test_launch_arguments_keep_their_defaults_and_their_effects(name):
    for case in recorded("launch")[name]:
        today = launched(name, case["given"])
        for process in today.get("processes", {}).values() if name == "replay" else ():
            for words in (process["parameters"], process["arguments"]):
                words[:] = [word for word in words if word not in ADDED_TO_REPLAY]
        assert departures(case["result"], today) == []


def test_detect_keeps_its_keys(tmp_path):
    released, today = recorded("detect"), detect_line(tmp_path)
    assert departures(shape_of(released), shape_of(today)) == []
    [was], [found] = released["detections"], today["detections"]
    assert (found["label"], found["box"]) == (was["label"], pytest.approx(was["box"], abs=2))
