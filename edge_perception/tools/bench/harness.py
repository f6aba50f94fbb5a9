"""Runs studies one after another, and writes the reports after each."""

import importlib
import os
import shlex
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from edge_perception import __version__
from edge_perception.system.cpu import cpu_name
from edge_perception.system.dds import isolate_dds
from edge_perception.system.files import written_atomically
from edge_perception.system.memory import reuse_large_blocks
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.bench.report import Report
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.bench.studies import STUDIES


def run_studies(names: list[str], setup: Setup, footage: str, html: Path, json: Path) -> None:
    facts = {
        "command": shlex.join(["edge-perception", *sys.argv[1:]]),
        "version": __version__,
        "machine": f"{cpu_name()}, {len(usable_cpus())} CPUs",
        "model": f"{setup.bundle.name} {setup.bundle.hash[:8]}",
    }
    if any(STUDIES[name].uses_footage for name in names):
        height, width = setup.clip.pictures[0].shape[:2]
        facts["footage"] = footage
        facts["camera"] = f"{width}x{height} {setup.encoding} at {setup.fps} Hz"
    report = Report(facts)
    cv2.setNumThreads(1)  # as in the node
    reuse_large_blocks()
    isolate_dds()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the nodes are stopped too
    with TemporaryDirectory() as folder:
        os.environ["XDG_DATA_HOME"] = folder  # keeps the nodes' maps and rollouts from the user's
        for name in names:
            study = importlib.import_module(f"edge_perception.tools.bench.studies.{name}")
            study.run(setup, report)
            for path, text in ((html, report.as_html()), (json, report.as_json())):
                with written_atomically(path) as draft:
                    draft.write_text(text, "utf-8", "replace")
