"""Runs `edge-perception` as a user does."""

import json
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "edge_perception"]
ROOT = Path(__file__).parents[2]


def run(*arguments, status=0, command=COMMAND, **options):
    done = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
