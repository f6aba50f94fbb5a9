"""Offloading over good and bad links, with a drone and a station in two network namespaces.

The drone and its camera have one CPU, and the station another.
"""

import bisect
import itertools
import math
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.detections import Detections
from edge_perception.inference.known_models import DETR
from edge_perception.msg import OffloadStatus
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.loading import load_model
from edge_perception.system.terminal import say, with_progress
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.bench import networks
from edge_perception.tools.bench.report import Report, Row
from edge_perception.tools.bench.runs import Run, camera_for, onboard_command
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.evaluation.scoring import Answers, person_ap50
from edge_perception.tools.processes import node_command, running

_WINDOW = 100  # frames, for accuracy over time
_FIRST_RESULT_S = 120
_PYTHON = sys.executable, "-c"
_FLOOD = f"""
import socket, time
out = socket.socket(type=socket.SOCK_DGRAM)
out.setblocking(False)
while not time.sleep(0.01):
    for _ in range(11):
        try: out.sendto(bytes(1400), ("{networks.FAR_ADDRESS}", 9))
        except OSError: pass
"""  # 12 Mbit/s
_SUBSCRIBER = """
import rclpy, vision_msgs.msg as m
rclpy.init()
node = rclpy.create_node("viewer")
node.create_subscription(m.Detection2DArray, "detections", len, 10, raw=True)
rclpy.spin(node)
"""


class _Phase(NamedTuple):
    name: str
    began: float
    run: Run


class _Rig(ExitStack):
    """The mesh process, the station and the link, and what happens to them in each phase."""

    def start(self, setup: Setup, link: networks.RadioLink, far_cpu: int) -> None:
        self._link, self._taskset = link, ["taskset", "-c", str(far_cpu)]
        self._far = [*link.far_prefix, *self._taskset]
        self._mesh = self.enter_context(running(*node_command("mesh", setup.parameters)))
        self._start_station()

    def _start_station(self) -> None:
        self._station = self.enter_context(running(*self._far, *node_command("ground-station", {})))

    def _start_viewer(self) -> None:
        self._viewer = self.enter_context(running(*self._far, *_PYTHON, _SUBSCRIBER))
        self.callback(self._viewer.kill)

    def phases(self) -> dict[str, Callable[[], object]]:
        link, flood = self._link, self.enter_context(ExitStack())

        def saturate() -> None:
            link.set(mbit_s=10)
            flood.enter_context(running(*self._taskset, *_PYTHON, _FLOOD))

        def partition() -> None:
            flood.close()
            link.set(loss=100)

        return {
            "offload off": lambda: self._mesh.send_signal(signal.SIGSTOP),
            "good link": lambda: self._mesh.send_signal(signal.SIGCONT),
            "100 ms, ±20": lambda: link.set(delay="100+20"),
            "5% loss": lambda: link.set(loss=5),
            "2 Mbit/s": lambda: link.set(mbit_s=2),
            "saturated": saturate,
            "partition": partition,
            "healed": link.set,
            "subscriber": self._start_viewer,
            "it vanishes": lambda: self._viewer.send_signal(signal.SIGSTOP),
            "station killed": lambda: self._station.kill(),
            "restarted": self._start_station,
            "off again": lambda: self._mesh.kill(),
        }


def run(setup: Setup, report: Report) -> None:
    clip, (near, far) = setup.clip, networks.two_cpus()
    runner = load_model(DetectorSettings(DETR), usable_cpus(), say)
    frames = with_progress(clip.frames(), DETR, len(clip.pictures))
    detr = [runner.detect(frame, None, ["person"]) for frame in frames]
    order, phases = clip.order(2 * len(detr)), list[_Phase]()
    statuses: list[tuple[float, OffloadStatus]] = []
    networks.enter_own_network()
    # The link's processes keep the first pinning, and what starts after them gets the second.
    with networks.pinned(far), networks.RadioLink() as link, networks.pinned(near), _Rig() as rig:
        link.set()
        rig.start(setup, link, far)
        camera = rig.enter_context(camera_for(setup, onboard_command(setup, classes="person")))
        camera.node.create_subscription(
            OffloadStatus, "offload_status", lambda s: statuses.append((time.monotonic(), s)), 10
        )
        give_up = time.monotonic() + _FIRST_RESULT_S
        while not (statuses and statuses[-1][1].answered):
            if time.monotonic() > give_up:
                raise UserError(
                    f"the station gave no result in {_FIRST_RESULT_S} s. If DETR is slow on one "
                    "core of this machine, add -p offload_deadline_ms:=5000"
                )
            camera.warm_up()
        for name, begin in rig.phases().items():
            begin()
            began = time.monotonic()
            if not phases:  # until the station's last result has expired
                camera.warm_up()
            phases.append(_Phase(name, began, camera.measure(name, len(order), linger=0.03)))
    people, best = clip.people_in(order), [detr[number] for number in order]
    sent = [frame.sent for phase in phases for frame in phase.run.frames]
    ages = [r.remote_age_ms if r else math.nan for phase in phases for r in phase.run.reports]
    waiting, rows = _remote_only_answers(sent, ages, best * len(phases)), []
    for number, phase in enumerate(phases):
        waiting_ap50 = person_ap50(waiting[number * len(order) :][: len(order)], people)
        rows.append(_row(phase, statuses) | {"waiting": waiting_ap50})
    note = f"{DETR} on every frame, with no delay, would score {person_ap50(best, people):.1f}. "
    note += "Waiting is the AP50 of its boxes for the newest frame that the station has answered."
    report.table("Offloading", rows, note)
    _plot(report, phases, sent, ages, waiting)


def _row(phase: _Phase, statuses: Sequence[tuple[float, OffloadStatus]]) -> Row:
    end, row = phase.run.frames[-1].sent, phase.run.row()
    answered, sent = [], []  # for each keyframe, the seconds into the phase
    for (_, old), (at, new) in itertools.pairwise(statuses):
        if phase.began <= at <= end:
            answered += [at - phase.began] * (new.answered - old.answered)
            sent += [at - phase.began] * (new.sent - old.sent)
    return {
        "phase": phase.name,
        "results a second": len(answered) / (end - phase.began),
        "the first, s": min(answered, default=None),
        "last sent, s": max(sent, default=None),
    } | {name: row[name] for name in ("on time, %", "p50, ms", "p99, ms", "own result, %", "AP50")}


def _remote_only_answers(sent: list[float], ages_ms: list[float], detr: Answers) -> Answers:
    """What a drone with no model of its own would know at each frame."""
    answers, newest = [], Detections.empty()
    for at, age in zip(sent, ages_ms, strict=True):
        if age >= 0:
            newest = detr[max(0, bisect.bisect(sent, at - age / 1e3 + 0.016) - 1)]
        answers.append(newest)
    return answers


def _plot(
    report: Report, phases: list[_Phase], sent: list[float], ages: list[float], waiting: Answers
) -> None:
    figure = report.figure("Latency, the age of the station's result and accuracy", 11, 6.5)
    latency, age, accuracy = figure.subplots(3, sharex=True)
    runs, seconds = [phase.run for phase in phases], np.subtract(sent, sent[0])
    top = runs[0].deadline_ms * 4 / 3
    latency.plot(seconds, np.concatenate([run.ms for run in runs]).clip(0, top), ".", markersize=1)
    latency.axhline(runs[0].deadline_ms, color="tab:red", linewidth=0.8)
    latency.set(ylabel="answered after, ms", ylim=(0, top + 1))
    age.plot(seconds, ages, ".", markersize=1, label="age of the station's newest result")
    age.fill_between(seconds, 0, 1300, np.isnan(ages), color="0.88", label="onboard alone")
    age.set(ylabel="ms", ylim=(0, 1300))
    people = [persons for run in runs for persons in run.people or ()]
    onboard = [answer for run in runs for answer in run.at_deadline]
    starts = range(0, len(seconds), _WINDOW)
    for name, answers in (("edge_perception", onboard), ("waiting for the station", waiting)):
        scores = [person_ap50(answers[n:][:_WINDOW], people[n:][:_WINDOW]) for n in starts]
        accuracy.plot([seconds[n:][:_WINDOW].mean() for n in starts], scores, label=name)
    accuracy.set(ylabel="person AP50 at the deadline", xlabel="seconds", xlim=(0, seconds[-1]))
    for phase, start in zip(phases, seconds[:: len(runs[0].ms)], strict=True):
        latency.text(start + 0.3, top + 2, phase.name, fontsize=7.5)
        for axes in figure.axes:
            axes.axvline(start, color="0.6", linewidth=0.5)
    age.legend(fontsize=8, loc="upper left", markerscale=8)
    accuracy.legend(fontsize=8, loc="lower left")
