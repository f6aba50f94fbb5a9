"""Decides which model a drone runs: validates a new one, trials it, and rolls back if need be."""

import statistics
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from edge_perception.errors import UserError, joined, one_line
from edge_perception.ipc import RolloutAssignment, RolloutStatus
from edge_perception.perception.exit_policy import ExitPolicy
from edge_perception.perception.model_validation import ValidationResult
from edge_perception.rollout.manifest import BUNDLE, FAIL, INCONCLUSIVE, PASS, RolloutManifest
from edge_perception.rollout.state import (
    CHECKING,
    FLYING,
    REFUSED,
    ROLLED_BACK,
    STOPPED,
    TAKEN_BACK,
    TRYING,
    WAITING,
    InstalledModel,
    RolloutState,
    read_state,
    write_state,
)
from edge_perception.rollout.store import RolloutStore

_TRIAL_RUNS, _TRIAL_S = 20, 30.0
_MAX_SLOWDOWN = 1.25  # over the present model, if that doesn't fit the deadline either
_SKIP_TRIAL_FACTOR = 3  # a model this many times over the latency limit isn't given a frame
_MAX_FAILURES_IN_A_ROW = _MAX_ATTEMPTS = 3


class ModelHost(Protocol):
    """What ModelUpdater needs of the detector. `validate` and `load` run in the background."""

    @property
    def policy(self) -> ExitPolicy: ...

    def validate(self, manifest: RolloutManifest, replaced: Path | None) -> ValidationResult: ...

    def load(self, folder: Path | None) -> ExitPolicy:
        """Loads a bundle or, given None, the model that the `model` parameter names."""

    def swap(self, policy: ExitPolicy) -> None: ...

    def budget_ms(self) -> float: ...

    def failures(self) -> tuple[int, str]:
        """Returns how many runs in a row have failed, and why."""


@dataclass
class _Trial:
    previous: ExitPolicy
    limit_ms: float
    started_at: float
    detail: str


class ModelUpdater:
    """A drone's rollout state machine. Not thread-safe.

    It never blocks: slow work goes to `loading` and `saving`, which each run one job at a time.
    """

    def __init__(
        self,
        name: str,
        base: str,
        store: RolloutStore,
        host: ModelHost,
        clock: Callable[[], float],
        loading: Executor,
        saving: Executor,
    ) -> None:
        self.state, self.problem = read_state(store, base), ""
        self._name, self._store, self._host, self._clock = name, store, host, clock
        self._loading, self._saving = loading, saving
        self._manifest: RolloutManifest | None = None
        self._assignment = RolloutAssignment()
        self._candidate: Future[tuple[ValidationResult, ExitPolicy | None]] | None = None
        self._rollback: Future[ExitPolicy] | None = None
        self._trial: _Trial | None = None
        self._standby: ExitPolicy | None = None  # the previous model, still loaded
        self._is_paused = False

    @property
    def is_loading(self) -> bool:
        return bool(self._candidate or self._rollback)

    @property
    def is_trying(self) -> bool:
        return self._trial is not None

    def set_paused(self, is_paused: bool) -> None:
        """Postpones a new model's trial while no frames reach it, since it would have no result."""
        self._is_paused = is_paused
        if is_paused and (self._candidate or self._trial):
            self._candidate = None
            self._abort_trial()
            self._update(attempts=self.state.attempts - 1)

    def release_standby(self) -> None:
        self._standby = None

    def load_newest_working(self) -> ExitPolicy:
        """Loads the newest installed model that still works, or else the `model` parameter's."""
        for model in reversed(self.state.installed):
            try:
                return self._host.load(self._store.model_folder(model.serial) / BUNDLE)
            except UserError as error:
                why = f"it no longer loads: {one_line(error, 200)}"
                self._update(installed=self.state.installed[:-1], phase=ROLLED_BACK, detail=why)
        return self._host.load(None)

    def status(self) -> RolloutStatus:
        state, model = self.state, self._host.policy.runner.bundle
        phase = CHECKING if self._candidate else TRYING if self._trial else state.phase
        is_postponed = self._is_paused and phase == WAITING
        why = joined(state.detail, self.problem, "its detector is paused" if is_postponed else "")
        return RolloutStatus(state.serial, phase, state.verdict, why, model.name, model.hash[:16])

    def on_assignment(self, assignment: RolloutAssignment) -> None:
        """Takes note of a rollout. Its manifest is read from disk, as only that is signed."""
        if assignment.serial < self.state.serial:
            return
        self._assignment = assignment
        if self._manifest is None or self._manifest.serial < assignment.serial:
            stored = self._store.manifest()
            self._manifest = stored if stored and stored.serial >= self.state.serial else None
        if self._manifest and (serial := self._manifest.serial) > self.state.serial:
            self._candidate = None
            self._abort_trial()
            self._update(serial=serial, phase=WAITING, verdict="", detail="", attempts=0)

    def tick(self) -> None:
        installed = self.state.installed
        if self._rollback:
            self._finish_rollback(self._rollback)
        elif self._trial:
            self._evaluate_trial(self._trial)
        # Once a model has passed, even its quick runs must be too slow, since any CPU can be busy.
        elif installed and (why := self._fault(installed[-1].limit_ms, quantile=0.1)):
            self._roll_back(ROLLED_BACK, why)
        elif self._candidate:
            self._start_trial(self._candidate)
        elif self._manifest and self._manifest.serial == self._assignment.serial:
            self._apply(self._manifest)

    @property
    def _is_canary(self) -> bool:
        return self._manifest is not None and self._name in self._manifest.canaries

    def _apply(self, manifest: RolloutManifest) -> None:
        state, decision = self.state, self._assignment.decision
        running = state.installed[-1].serial if state.installed else None
        is_rejected, why = decision in (FAIL, INCONCLUSIVE), f"the canaries' verdict is {decision}"
        if is_rejected and running == manifest.serial:
            self._roll_back(STOPPED, why)
        elif state.phase != WAITING:
            return
        elif running == manifest.takes_back:
            self._roll_back(TAKEN_BACK, "")
        elif manifest.takes_back:
            self._update(phase=TAKEN_BACK, detail="it wasn't running that model")
        elif is_rejected:
            self._update(phase=STOPPED, detail=why)
        elif state.attempts >= _MAX_ATTEMPTS:
            self._refuse(FAIL, f"the detector exited {state.attempts} times while trying it")
        elif self._is_paused:
            return
        elif self._assignment.complete and (self._is_canary or decision == PASS):
            self._update(attempts=state.attempts + 1)
            limit_ms = self._limit_ms(manifest)
            self._candidate = self._loading.submit(self._validate_and_load, manifest, limit_ms)

    def _limit_ms(self, manifest: RolloutManifest) -> float:
        present_ms = statistics.median(self._host.policy.timer.whole_runs.copy() or [0]) * 1e3
        return manifest.max_latency_ms or max(self._host.budget_ms(), _MAX_SLOWDOWN * present_ms)

    def _validate_and_load(
        self, manifest: RolloutManifest, limit_ms: float
    ) -> tuple[ValidationResult, ExitPolicy | None]:
        # Only canaries compare: drones that run different models must still end with the same one.
        replaced = self._host.policy.runner.bundle.folder if self._is_canary else None
        try:
            result = self._host.validate(manifest, replaced)
            if result.verdict != FAIL and result.fastest_ms > _SKIP_TRIAL_FACTOR * limit_ms:
                result = ValidationResult(FAIL, _too_slow(result.fastest_ms, limit_ms))
            # A borderline result on another drone's engine is accepted: the canaries have passed.
            borderline = result.verdict == INCONCLUSIVE and result.fastest_ms > 0
            if result.verdict == PASS or (borderline and not self._is_canary):
                return result, self._host.load(self._store.model_folder(manifest.serial) / BUNDLE)
            return result, None
        except (UserError, OSError) as error:
            return ValidationResult(FAIL, one_line(error, 250)), None

    def _start_trial(self, candidate: Future[tuple[ValidationResult, ExitPolicy | None]]) -> None:
        if not candidate.done() or self._manifest is None:
            return
        self._candidate = None
        result, policy = candidate.result()
        if policy is None:
            self._refuse(result.verdict, result.detail)
        else:
            limit_ms = self._limit_ms(self._manifest)
            self._trial = _Trial(self._host.policy, limit_ms, self._clock(), result.detail)
            self._swap(policy)

    def _evaluate_trial(self, trial: _Trial) -> None:
        runs = self._host.policy.timer.whole_runs.copy()
        if why := self._fault(trial.limit_ms, quantile=0.5):
            self._refuse(FAIL, why)
        elif len(runs) >= _TRIAL_RUNS:
            self._install(trial, f"it takes {statistics.median(runs) * 1e3:.1f} ms")
        elif self._clock() - trial.started_at > _TRIAL_S + _TRIAL_RUNS * trial.limit_ms / 1e3:
            why = f"it got only {len(runs)} frames to be timed on"
            if self._is_canary:
                self._refuse(INCONCLUSIVE, why)
            else:
                self._install(trial, why)

    def _fault(self, limit_ms: float, quantile: float) -> str:
        """Returns why the running model is unfit, by its errors or its latency. Empty if fit."""
        failures, why = self._host.failures()
        if failures >= _MAX_FAILURES_IN_A_ROW:
            return f"it failed: {why}"
        runs = sorted(self._host.policy.timer.whole_runs.copy())
        if len(runs) >= _TRIAL_RUNS and (ms := runs[int(len(runs) * quantile)] * 1e3) > limit_ms:
            return _too_slow(ms, limit_ms)
        return ""

    def _install(self, trial: _Trial, timing: str) -> None:
        self._trial, self._standby = None, trial.previous
        installed = *self.state.installed[-1:], InstalledModel(self.state.serial, trial.limit_ms)
        detail = joined(trial.detail, timing)
        self._update(installed=installed, phase=FLYING, verdict=PASS, detail=detail)

    def _refuse(self, verdict: str, why: str) -> None:
        self._abort_trial()
        self._update(phase=REFUSED, verdict=verdict, detail=why)

    def _abort_trial(self) -> None:
        trial, self._trial = self._trial, None
        if trial:
            self._swap(trial.previous)

    def _roll_back(self, phase: str, why: str) -> None:
        if phase == ROLLED_BACK and self.state.phase == WAITING:
            phase = WAITING  # a pending rollout stays pending, whatever became of the model before
        self._update(installed=self.state.installed[:-1], phase=phase, detail=why)
        if self._standby:
            self._swap(self._standby)
        else:
            self._rollback = self._loading.submit(self.load_newest_working)
        self._standby = None

    def _finish_rollback(self, rollback: Future[ExitPolicy]) -> None:
        if rollback.done():
            self._rollback = None
            try:
                self._swap(rollback.result())
            except UserError as error:
                self._update(detail=f"the earlier model no longer loads: {one_line(error, 200)}")

    def _swap(self, policy: ExitPolicy) -> None:
        policy.timer.whole_runs.clear()
        self._host.swap(policy)

    def _update(self, **changes: Any) -> None:
        self.state = self.state._replace(**changes)
        self._saving.submit(self._save, self.state)

    def _save(self, state: RolloutState) -> None:
        try:
            write_state(self._store, state)
            self.problem = ""
        except OSError as error:
            self.problem = f"a restart would undo this: {self._store.folder}: {error.strerror}"


def _too_slow(ms: float, limit_ms: float) -> str:
    return f"it takes {ms:.1f} ms, and the limit is {limit_ms:.1f}"
