"""Unpacks and validates a new model in a subprocess, so that a crash can't stop the detector.

That also fills the caches, from which the detector then loads it quickly.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from edge_perception.errors import UserError, joined, one_line
from edge_perception.inference.bundle import read_bundle
from edge_perception.inference.selection import time_run_ms
from edge_perception.perception.loading import ModelLoader
from edge_perception.rollout.manifest import (
    BUNDLE,
    FAIL,
    INCONCLUSIVE,
    PASS,
    REFERENCE,
    RolloutManifest,
)
from edge_perception.rollout.reference import check_accuracy, check_false_boxes, count_boxes
from edge_perception.rollout.signing import verify_signature
from edge_perception.rollout.store import RolloutStore
from edge_perception.system.lifetime import end_with_parent, exit_now

_TIMEOUT_S = 3600  # TensorRT may have to build it
_TIMED_RUNS = 3
_NICENESS = 10  # at 19, a busy drone would take minutes


class ValidationResult(NamedTuple):
    verdict: str
    detail: str
    fastest_ms: float = 0.0  # 0 if the model never ran


def validate_in_subprocess(
    store: RolloutStore, manifest: RolloutManifest, loader: ModelLoader, replaced: Path | None
) -> ValidationResult:
    command = [sys.executable, "-m", __name__]
    job = pickle.dumps((store, manifest, loader, replaced))
    try:
        done = subprocess.run(command, input=job, stdout=subprocess.PIPE, timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return ValidationResult(FAIL, f"it hadn't loaded after {_TIMEOUT_S // 60} minutes")
    if done.returncode:
        return ValidationResult(FAIL, f"it crashed in validation, with status {done.returncode}")
    return ValidationResult(*json.loads(done.stdout.splitlines()[-1]))


def validate_model(
    store: RolloutStore, manifest: RolloutManifest, loader: ModelLoader, replaced: Path | None
) -> ValidationResult:
    """Checks a rollout's model. Its false boxes are compared with those of bundle `replaced`."""
    folder = store.model_folder(manifest.serial)
    try:
        shutil.rmtree(folder, ignore_errors=True)
        store.package(manifest).unpack(folder)
    except (OSError, UserError) as error:  # not the model's fault
        return ValidationResult(INCONCLUSIVE, f"it couldn't be unpacked: {one_line(error, 200)}")
    try:
        bundle = verify_signature(read_bundle(folder / BUNDLE), store.fleet)
        if bundle.hash != manifest.model_hash:
            raise UserError("its bundle is not the one that the rollout names")
        runner = loader.policy(bundle, lambda _: None).runner
        fastest_ms = min(time_run_ms(runner) for _ in range(_TIMED_RUNS))
        replaced = replaced if manifest.compares_false_boxes else None
        counts = count_boxes(runner, folder / REFERENCE, with_empty_ground=bool(replaced))
    except UserError as error:
        return ValidationResult(FAIL, one_line(error, 250))
    verdict, detail = check_accuracy(counts, manifest)
    if replaced and verdict == PASS:
        try:
            old = loader.runner(read_bundle(replaced), lambda _: None)
            old_counts = count_boxes(old, folder / REFERENCE, with_empty_ground=True)
        except UserError as error:  # not the new model's fault
            why = f"the present model doesn't run, to compare false boxes: {one_line(error, 150)}"
            return ValidationResult(INCONCLUSIVE, f"{why}; --max-false-ratio 0 skips that")
        verdict, comparison = check_false_boxes(counts, old_counts, manifest.max_false_ratio)
        detail = joined(detail, comparison)
    return ValidationResult(verdict, detail, fastest_ms)


if __name__ == "__main__":
    end_with_parent()
    os.nice(_NICENESS)
    print(json.dumps(validate_model(*pickle.load(sys.stdin.buffer))))
    exit_now(0)
