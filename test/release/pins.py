"""Reads what was recorded from the release, and says where today's code departs from it."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from edge_perception.inference.known_models import DEFAULT_MODEL
from support.commands import ROOT

COMMIT = "16a00a9"
DATA = Path(__file__).with_name(COMMIT)


def recorded(name):
    return json.loads((DATA / f"{name}.json").read_text(encoding="utf-8"))


def unpack_release(folder):
    command = ["git", "-C", ROOT, "archive", COMMIT, "edge_perception", "config"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", b"").decode().strip() or error
        give_up = pytest.fail if os.getenv("CI") else pytest.skip
        give_up(f"needs git, and a clone that has the commit {COMMIT}: {cause}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def departures(released, today, path=""):
    """Today's dictionaries may have more keys, and less may be required. All else must be equal."""
    if path.endswith("/required") and isinstance(today, list) and set(today) <= set(released):
        return []
    if path.endswith("/default") and (released, today) == ("person-small", DEFAULT_MODEL):
        return []  # the default is the best shipped model, and the released one keeps its name
    if isinstance(released, dict) and isinstance(today, dict):
        gone = [f"{path}/{key} is gone" for key in released if key not in today]
        kept = (key for key in released if key in today)
        return gone + [d for k in kept for d in departures(released[k], today[k], f"{path}/{k}")]
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        pairs = enumerate(zip(released, today, strict=True))
        return [d for n, pair in pairs for d in departures(*pair, f"{path}/{n}")]
    if released == today and isinstance(released, bool) == isinstance(today, bool):
        return []
    return [f"{path} was {released!r:.200}, and is {today!r:.200}"]


def fields_of(thing, names):
    """As JSON would hold them, whatever kind of class has them."""
    return {name: _plain(getattr(thing, name)) for name in names if hasattr(thing, name)}


def shape_of(value):
    """The keys of parsed JSON, and the types of its values. A list goes by its first item."""
    if isinstance(value, dict):
        return {key: shape_of(each) for key, each in value.items()}
    if isinstance(value, list):
        return [shape_of(value[0])] if value and isinstance(value[0], dict) else "list"
    return {bool: "boolean", int: "number", float: "number", str: "text"}.get(type(value), "null")


def _plain(value):
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    return [_plain(each) for each in value] if isinstance(value, tuple | list) else value
