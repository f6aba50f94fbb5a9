"""Five drones in a chain of network namespaces, each of which hears only its neighbours.

They read the footage at its own rate, and their metrics say how many frames were late or lost.
"""

import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.inference.bundle import Bundle, write_bundle
from edge_perception.inference.catalog import find_bundle
from edge_perception.inference.known_models import DETR
from edge_perception.inference.resizing import resize_bundle
from edge_perception.mesh.keys import OPERATOR, Fleet
from edge_perception.rollout.signing import sign
from edge_perception.rollout.state import FLYING, REFUSED, ROLLED_BACK, STOPPED, TAKEN_BACK, WAITING
from edge_perception.system.terminal import say
from edge_perception.tools.bench.networks import RadioLink, enter_own_network
from edge_perception.tools.bench.report import Report, Row
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.processes import node_command, running

_DRONES, _LOSS_PERCENT = 5, 5
_SLOWER_SCALE = 3.0
_FINAL_STATES = FLYING, REFUSED, STOPPED, ROLLED_BACK, TAKEN_BACK, WAITING
_PORT = 9464
_MESH = {"mesh_domain_id": 1, "metrics_address": _PORT}
_SCRAPE = f"""
import http.client
(server := http.client.HTTPConnection("127.0.0.1", {_PORT})).request("GET", "/")
print(server.getresponse().read().decode())
"""


def run(setup: Setup, report: Report) -> None:
    if not setup.labels:
        find_bundle(DETR, say)
    folder = Path(os.environ["XDG_DATA_HOME"])
    fleet, names = Fleet.create(folder / "fleet"), [f"drone{n + 1}" for n in range(_DRONES)]
    _, *keys = fleet.add([OPERATOR, *names])
    footage = str(setup.source.files[0] if len(setup.source.files) == 1 else setup.source.name)
    checks = ["--reference", footage, "--min-precision", "0", "--min-recall", "0.2"]
    if setup.labels:
        checks += ["--labels", str(setup.labels)]
    if (slow := resize_bundle(setup.bundle, _SLOWER_SCALE)) is None:
        raise UserError("the rollout study needs a model from `distill`, to make a slow one from")
    bundles = {
        "blind": _variant(setup.bundle, folder / "blind", fleet, threshold=1.0),
        "slow": _variant(slow, folder / "slow", fleet),
        "good": _variant(setup.bundle, folder / "good", fleet, whole=True),
    }
    enter_own_network()
    with ExitStack() as stack:
        links: list[RadioLink] = []  # in a row, and no namespace forwards packets
        for _ in keys:
            links.append(stack.enter_context(RadioLink(links[-1] if links else None)))
            links[-1].set(loss=_LOSS_PERCENT)
        camera = {"source": footage, "source_loop": True, "inference_threads": 1}
        for number, (link, key) in enumerate(zip(links, keys, strict=True), 1):
            env, nodes = os.environ | {"ROS_DOMAIN_ID": str(100 - number)}, []
            for name, parameters in (("onboard", {**setup.parameters, **camera}), ("mesh", _MESH)):
                command = node_command(name, {**parameters, "key_file": key})
                nodes.append(stack.enter_context(running(*link.far_prefix, *command, env=env)))
            while not _counts([link])["on time"]:
                time.sleep(1)
                for node in nodes:
                    node.check()
        rows = [_phase("no rollout", links, [], fleet)]
        for name, bundle in bundles.items():
            megabytes = sum(file.stat().st_size for file in bundle.folder.iterdir()) / 1e6
            title = f"a {name} model of {megabytes:.1f} MB"
            rows.append(_phase(title, links, [str(bundle.folder), *checks], fleet))
        rows.append(_phase("--back", links, ["--back"], fleet))
    note = "Times are from a frame's arrival. A lost frame was dropped, or got no detections."
    report.table(f"Rollouts along {_DRONES} drones, with {_LOSS_PERCENT}% loss", rows, note)


def _variant(
    bundle: Bundle, folder: Path, fleet: Fleet, threshold: float | None = None, whole: bool = False
) -> Bundle:
    """A signed copy of a bundle. Unless `whole`, it has only the smallest files, to arrive soon."""
    folder.mkdir()
    variants = bundle.variants if whole else [max(bundle.variants)]
    stages = []
    for stage, entry in zip(bundle.stages, bundle.manifest["stages"], strict=True):
        for variant in variants:
            shutil.copy(bundle.verified_file(stage, variant), folder)
        exit = entry["exit"] | {"threshold": threshold or stage.exit.threshold}
        stages.append(entry | {"files": {v: stage.files[v] for v in variants}, "exit": exit})
    manifest = {**bundle.manifest, "name": folder.name, "stages": stages}
    if windows := bundle.windows:
        for variant in variants:
            shutil.copy(bundle.verified_file(windows, variant), folder)
        manifest["windows"] = manifest["windows"] | {
            "files": {v: windows.files[v] for v in variants}
        }
    made = write_bundle(folder, manifest)
    sign(made, fleet)
    return made


def _phase(name: str, links: list[RadioLink], arguments: list[str], fleet: Fleet) -> Row:
    """Counts frames while `rollout` runs with these arguments or, without any, for 30 s."""
    say(name)
    before, start, states = _counts(links), time.monotonic(), Counter[str]()
    if arguments:
        command = ["nice", sys.executable, "-m", "edge_perception", "rollout", *arguments]
        command += ["--fleet", str(fleet.folder), "--ros-args", "-p", "mesh_domain_id:=1"]
        say(table := subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout)
        for line in table.splitlines()[2:]:
            states.update(state for state in _FINAL_STATES if f"  {state} " in f"{line} ")
    else:
        time.sleep(30)
    seconds = time.monotonic() - start
    time.sleep(1)  # until the metrics have been updated
    counts = _counts(links) - before
    return {
        "phase": name,
        "seconds": round(seconds),
        "frames": counts["frames"],
        "on time, %": 100 * counts["on time"] / counts["frames"],
        "lost": counts["lost"],
        "the drones end as": ", ".join(f"{states[s]} {s}" for s in _FINAL_STATES if states[s]),
    }


def _counts(links: list[RadioLink]) -> Counter[str]:
    """Adds up the drones' frame counters, from their metrics endpoints."""
    counts: Counter[str] = Counter()
    for link in links:
        command = ["nice", *link.far_prefix, sys.executable, "-I", "-S", "-c", _SCRAPE]
        for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines():
            name, _, value = line.removeprefix("edge_perception_").rpartition(" ")
            if name.startswith("frames_total"):
                keys = ["frames", "on time", "lost"] if '"none"' in name else ["frames", "on time"]
                counts.update(dict.fromkeys(keys, int(float(value))))
            elif name.startswith("dropped_frames_total"):
                counts.update(dict.fromkeys(["frames", "lost"], int(float(value))))
            elif name.startswith("deadline_misses_total"):
                counts["on time"] -= int(float(value))
    return counts
