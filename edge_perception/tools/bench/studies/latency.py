"""The latency of the onboard process and of the two reference nodes, on the same clip."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from edge_perception.tools.bench import runs
from edge_perception.tools.bench.accuracy import idf1, seconds_to_first_box
from edge_perception.tools.bench.report import Report, Row
from edge_perception.tools.bench.setup import Setup

FLOOR, ONBOARD, BASELINE = "DDS floor", "edge_perception", "usual node"
_MAX_ROUNDS, _MIN_FRAMES_IN_A_RUN = 3, 100


def commands(setup: Setup) -> dict[str, list[str]]:
    floor, baseline = runs.floor_command(setup), runs.baseline_command(setup)
    return {FLOOR: floor, ONBOARD: runs.onboard_command(setup), BASELINE: baseline}


def run(setup: Setup, report: Report) -> None:
    rounds = _measure_in_turns(setup)
    results = {name: runs.Run.joined(parts) for name, parts in rounds.items()}
    results[FLOOR].people = None  # it runs no model, so it has no accuracy
    rows = [{"node": name, **result.row()} for name, result in results.items()]
    rows[0]["own result, %"] = None
    report.table("Latency", rows, "Unanswered frames are late, and in no percentile.")
    floor_ms = results[FLOOR].percentile(50)
    rows = [{"node": n, **_floor_row(results[n], rounds[n], floor_ms)} for n in rounds]
    note = "Ratios are to the floor's median. A range is over the runs, for which nodes take turns."
    report.table("Against the floor", rows, note)
    _plot(report, results)
    if results[ONBOARD].people:
        length, models = len(setup.clip.pictures), (name for name in rounds if name != FLOOR)
        rows = [{"node": name, **tracking_row(rounds[name], length)} for name in models]
        report.table("Newcomers and tracks", rows, "Both need labels with ids, such as MOT's.")
    _report_stages(report, results[ONBOARD])


def _measure_in_turns(setup: Setup) -> dict[str, list[runs.Run]]:
    """Plays each part of the clip to every node, with the floor before and after each round."""
    nodes = commands(setup)
    floor = nodes.pop(FLOOR)
    for model in setup.extra_models:
        nodes[f"{ONBOARD}, with {model}"] = runs.onboard_command(setup, model=model)
    order = setup.clip.order(setup.frames)
    count = min(max(len(order) // _MIN_FRAMES_IN_A_RUN, 1), _MAX_ROUNDS)
    floor_frames = order[:_MIN_FRAMES_IN_A_RUN]
    rounds = defaultdict(list, {FLOOR: [runs.measure_node(setup, FLOOR, floor, floor_frames)]})
    for part in np.array_split(order, count):
        for name, command in nodes.items():
            rounds[name].append(runs.measure_node(setup, name, command, part.tolist()))
        rounds[FLOOR].append(runs.measure_node(setup, FLOOR, floor, floor_frames))
    return rounds


def _floor_row(whole: runs.Run, parts: Sequence[runs.Run], floor_ms: float) -> Row:
    row: Row = {"runs": len(parts)}
    for percent in 50, 99:
        times = [part.percentile(percent) for part in parts]
        row[f"p{percent} from, ms"], row[f"p{percent} to, ms"] = min(times), max(times)
        row[f"p{percent} / floor"] = whole.percentile(percent) / floor_ms
    return row


def tracking_row(parts: Sequence[runs.Run], clip_frames: int) -> Row:
    """Each part is a node's whole life, so its tracks are scored by themselves."""
    waits, scores = list[float](), list[float]()
    for part in parts:
        assert part.people
        waits += seconds_to_first_box(*part.timeline, part.people)
        if clip_frames > 0:  # on a later pass, people who had left come back under their old labels
            scores.append(idf1(part.at_deadline[:clip_frames], part.people[:clip_frames]))
        clip_frames -= len(part.frames)
    return {
        "boxes in a frame": statistics.fmean(len(each) for p in parts for each in p.at_deadline),
        "newcomers": len(waits),
        "never boxed": waits.count(math.inf),
        "to the first box, median ms": statistics.median(waits or [math.nan]) * 1e3,
        "IDF1": statistics.fmean(scores),
    }


def _report_stages(report: Report, result: runs.Run) -> None:
    frames, by_rung = list(filter(None, result.reports)), defaultdict(list)
    for frame in frames:
        by_rung[f"{frame.rung} {frame.exit_reason}".strip()].append(frame.stage_ms)
    rows = []
    for rung, times in sorted(by_rung.items()):
        medians = zip(frames[0].stage_names, np.median(times, axis=0), strict=True)
        rows.append({"rung": rung, "frames": len(times), **dict(medians)})
    causes = Counter(frame.degraded for frame in frames if frame.degraded).most_common(1)
    note = "".join(f"{count} frames were degraded: {why}." for why, count in causes)
    report.table("Our answers, and the median ms of their stages", rows, note)


def _plot(report: Report, results: Mapping[str, runs.Run]) -> None:
    figure = report.figure("Each frame's latency, and its cumulative distribution", 11, 3.8)
    over_time, shares = figure.subplots(1, 2)
    for name, result in results.items():
        over_time.plot(result.ms, ".", markersize=2)
        ordered = np.sort(result.ms)
        shares.step(ordered, np.linspace(0, 100, len(ordered) + 1)[1:], where="post", label=name)
    deadline = {"color": "0.4", "linestyle": "--", "linewidth": 1, "label": "deadline"}
    over_time.axhline(results[ONBOARD].deadline_ms, **deadline)
    shares.axvline(results[ONBOARD].deadline_ms, **deadline)
    over_time.set(xlabel="frame", ylabel="ms from publishing to the answer", ylim=(0, None))
    shares.set(xlabel="ms", ylabel="% of frames answered", xlim=(0, None), ylim=(0, 101))
    shares.legend(loc="lower right")
