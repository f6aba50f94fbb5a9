"""Writes the report of a `distill` run, as Markdown and a picture of plots."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from edge_perception.tools.training.architecture import EXITS
from edge_perception.tools.training.calibration import LEVELS, ThresholdCalibration
from edge_perception.tools.training.examples import Split
from edge_perception.tools.training.recipe import Recipe

_REPORT, _PLOTS = "report.md", "report.png"
_FEW_BOXES = 100
_PLANTED_NOTE = (
    "Planted people are rendered, so a score on them says little about real ones. "
    "Measure the model on footage of real people."
)


class StepResult(NamedTuple):
    """The model's size, accuracy and latency after one step, such as pruning."""

    name: str
    parameters: int
    ap50: Sequence[float]  # by exit
    ms: Sequence[float]


class TrainingSummary(NamedTuple):
    recipe: Recipe
    steps: Sequence[StepResult]
    splits: Sequence[tuple[Split, Sequence[float]]]  # with each exit's AP50 in INT8
    calibration: ThresholdCalibration
    losses: Sequence[Sequence[float]]  # of training, fine-tuning and any window network


def write_report(folder: Path, summary: TrainingSummary) -> str:
    """Writes both files, and returns the text."""
    recipe, ap50_headings = summary.recipe, [f"{stage} AP50" for stage in EXITS]
    width, height = recipe.size
    by_step = _table(
        ["step", "parameters", *ap50_headings, *(f"{stage} ms" for stage in EXITS)],
        ([name, f"{count:,}", *ap50, *ms] for name, count, ap50, ms in summary.steps),
    )
    sources = (
        [_escape(s.footage.name), s.footage.labelled_by, len(s.training), len(s.held_out), *ap50]
        for s, ap50 in summary.splits
    )
    paragraphs = [
        f"# {_escape(recipe.name)}",
        f"It finds {_escape(', '.join(recipe.classes))} at {width}x{height}, after "
        f"{recipe.steps} + {recipe.tune_steps} steps with seed {recipe.seed}. AP50 is on the "
        "held-out pictures; where those are model-labelled, it measures agreement with that model. "
        "Times are medians to each exit on one thread of the training machine, in FP32 up to the "
        "last row.",
        by_step,
        _table(["source", "labels", "trained on", "held out", *ap50_headings], sources),
        *([_PLANTED_NOTE] if recipe.ground else []),
        *_describe_calibration(summary),
    ]
    text = "\n\n".join(paragraphs)
    (folder / _REPORT).write_text(f"{text}\n\n![Plots]({_PLOTS})\n", "utf-8", "backslashreplace")
    _plots(summary).savefig(folder / _PLOTS, dpi=80)
    return text


def _describe_calibration(summary: TrainingSummary) -> Iterable[str]:
    calibration = summary.calibration
    threshold, (low, high) = calibration.threshold, calibration.doubt
    recall = np.interp(threshold, LEVELS, calibration.recall)
    precision = np.nan_to_num(np.interp(threshold, LEVELS, calibration.precision))
    yield (
        f"At the threshold of {threshold:g}, the final exit has a recall of {recall:.0%} and a "
        f"precision of {precision:.0%}. An early score from {low:g} to {high:g} calls for the "
        f"final exit. That covers {np.interp(low, LEVELS, calibration.coverage):.1%} of the final "
        f"exit's boxes ({summary.recipe.recall:.1%} was asked for). With no tracks to go by, "
        f"{np.interp(low, LEVELS, calibration.exit_rate):.0%} of the pictures stop early."
    )
    boxes = sum(example.certain.sum() for split, _ in summary.splits for example in split.held_out)
    if boxes < _FEW_BOXES:
        yield f"Only {boxes} boxes were held out, so the scores and the calibration are rough."


def _plots(summary: TrainingSummary) -> Figure:
    figure, calibration = Figure((12, 8), layout="constrained"), summary.calibration
    (learning, steps), (final, gate) = figure.subplots(2, 2)
    done = 0
    for name, values in zip(("training", "fine-tuning", "windows"), summary.losses, strict=False):
        window = max(1, len(values) // 100)
        starts = range(0, len(values), window)
        means = [np.mean(values[start : start + window]) for start in starts]
        learning.plot(np.add(starts, done), means, label=name)
        done += len(values)
    learning.set(title="Learning", xlabel="step", ylabel="loss")
    for step in summary.steps:
        steps.plot(step.ms, step.ap50, "o-", label=step.name)
    steps.set(title="Early and final exit", xlabel="ms", ylabel="AP50", xlim=(0, None))
    final.plot(LEVELS, calibration.recall, label="recall")
    final.plot(LEVELS, calibration.precision, label="precision")
    final.axvline(calibration.threshold, color="grey", linestyle=":", label="threshold")
    final.set(title="The final exit", xlabel="score")
    gate.plot(LEVELS, calibration.coverage, label="final boxes that are covered")
    gate.plot(LEVELS, calibration.exit_rate, label="pictures that stop early")
    gate.axvspan(*calibration.doubt, color="grey", alpha=0.2, label="uncertain range")
    gate.set(title="The early exit", xlabel="score at which the uncertain range begins")
    for axes in figure.axes:
        axes.legend()
    return figure


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Formats a Markdown table, padded so that it reads well on a terminal too."""
    lines = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.1f}"
    return str(value)


def _escape(name: str) -> str:
    """Escapes a user's text, so that it isn't read as Markdown."""
    plain = "".join(c if c.isprintable() else " " for c in name)
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)
