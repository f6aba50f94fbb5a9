"""Runs searches over several seeds, and tabulates them with 95% intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.labels import PERSON
from edge_perception.inference.catalog import find_bundle
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.perception.loading import load_model
from edge_perception.system.terminal import format_table, say, with_progress
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.missions import detectors
from edge_perception.tools.missions.mission import Outcome, SimulatedMission
from edge_perception.tools.missions.scenario import Settings
from edge_perception.tools.missions.scene import Ground, Scene

_TITLES = {
    "minutes": "minutes until done",
    "minutes_to_95": "minutes until 95% was covered",
    "covered_percent": "area covered, %",
    "stated_covered_percent": "  as the station states it, %",
    "stated_chance_percent": "stated chance of detection, %",
    "found_percent": "people found, %",
    "on_targets_percent": "  and on `targets`, %",
    "missing_from_review": "detected, but missing from review",
    "found_per_minute": "people found a minute",
    "false_candidates_per_ha": "false candidates a hectare",
    "false_targets_per_ha": "  of those, on `targets`",
    "position_error_m": "median position error, m",
    "mean_kbit_s": "coverage and planning, kbit/s a member",
    "peak_kbit_s": "  the most in any 30 s",
    "shadows_mapped_percent": "radio shadow that is mapped as poor, %",
    "false_shadows_percent": "other ground mapped as shadow, %",
    "drone_links_kbit_s": "link map, kbit/s a drone",
    "station_links_kbit_s": "  and the station",
}


def prepare_searches(
    settings: Settings, area: SearchArea, people: int, ground: Ground | None
) -> Callable[[int], Outcome]:
    """Loads the model, and returns what runs one seed. Without ground, detections are drawn."""
    wanted = replace(settings.detector, classes=settings.detector.classes or (PERSON,))
    camera, bundle = settings.world.camera, find_bundle(wanted.model, say)
    runner = load_model(wanted, usable_cpus(), say) if ground else None

    def run(seed: int) -> Outcome:
        scene = Scene(area, people, ground, seed)
        detector: Callable[[], detectors.SimulatedDetector]
        if runner:
            detector = partial(detectors.ModelDetector, scene, camera, runner, wanted)
        else:
            rates = detectors.MeasuredRates(scene, camera, bundle, wanted, seed)
            detector = partial(detectors.DrawnDetector, rates)
        mission = SimulatedMission(scene, settings, detector, seed)
        for _ in with_progress(mission.percents(), f"seed {seed}, percent covered", 100):
            pass
        if not mission.truth.covered_share:
            raise UserError(f"no ground was covered: {mission.drones[0].own.planner.plan.reason}")
        return mission.outcome()

    return run


def table(arms: Mapping[str, Sequence[Outcome]]) -> list[str]:
    """Each figure's mean. Two arms share their seeds, so their difference is taken seed by seed."""
    columns = {name: np.array(outcomes, float) for name, outcomes in arms.items()}
    if len(columns) == 2:
        first, second = columns.values()
        columns["difference"] = second - first
    rows = [
        [_TITLES[field], *(_mean_and_interval(values[:, n]) for values in columns.values())]
        for n, field in enumerate(Outcome._fields)
    ]
    return format_table([["", *columns], *rows], numbers=True)


def _mean_and_interval(values: np.ndarray) -> str:
    known = values[np.isfinite(values)]
    if not len(known):
        return "none"
    text = f"{known.mean():.2f}"
    if len(known) > 1:
        from scipy.stats import t

        text += f" ± {t.ppf(0.975, len(known) - 1) * known.std(ddof=1) / math.sqrt(len(known)):.2f}"
    return text if len(known) == len(values) else f"{text} ({len(known)} seeds)"
