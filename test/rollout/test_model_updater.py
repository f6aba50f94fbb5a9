"""A drone's decisions, with real bundles and a real scheduler on a simulated clock."""

import dataclasses
import itertools
import json
import shutil
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_perception.errors import UserError
from edge_perception.inference.bundle import read_bundle
from edge_perception.ipc import RolloutAssignment
from edge_perception.mesh.keys import Fleet, Identity
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception import model_validation
from edge_perception.perception.exit_policy import ExitPolicy
from edge_perception.perception.loading import ModelLoader
from edge_perception.perception.model_updater import ModelUpdater
from edge_perception.perception.scheduler import DeadlineScheduler
from edge_perception.perception.workers import DirectWorker
from edge_perception.rollout.manifest import RolloutManifest
from edge_perception.rollout.signing import find_trusted_bundle, verify_signature
from edge_perception.rollout.state import InstalledModel, read_state
from edge_perception.rollout.store import RolloutStore
from support.commands import run
from support.rollouts import BLIND, BOXES, draft_for, signed_spotter
from support.scenes import FAINT_RED, RED, frame_of, scene

LOADER = ModelLoader(DetectorSettings(backend="onnxruntime"), [0])
FRAME = frame_of(scene((BOXES[0], RED)))


class InlineExecutor(Executor):
    def submit(self, job, *arguments):
        (future := Future()).set_result(job(*arguments))
        return future


class Drone:
    """A ModelHost. Between two readings of a model's clock, its entry in `seconds` passes."""

    def __init__(self, fleet, base):
        self.fleet, self.base = fleet, base
        self.store = RolloutStore.of(Identity.read(fleet.file_of("a")))
        self.now, self.seconds, self.failure, self.serials = 0.0, {}, (0, ""), itertools.count(1)
        self.assignment = RolloutAssignment()
        self.restart()

    def restart(self):
        base, now = str(self.base.folder), lambda: self.now
        self.updater = ModelUpdater(
            "a", base, self.store, self, now, InlineExecutor(), InlineExecutor()
        )
        self.policy = self.updater.load_newest_working()
        self._worker = DirectWorker(self)
        self._scheduler = DeadlineScheduler(
            self._worker, DetectorSettings(final_exit_rate_hz=1000), now
        )

    def __getattr__(self, name):
        """Stands for the present policy, to the worker."""
        return getattr(self.policy, name)

    def validate(self, manifest, replaced):
        result = model_validation.validate_model(self.store, manifest, LOADER, replaced)
        return result._replace(fastest_ms=1)

    def load(self, folder):
        bundle = verify_signature(read_bundle(folder), self.fleet.public) if folder else self.base
        ticks = itertools.accumulate(
            self.seconds.get(bundle.hash, 0.001) for _ in itertools.count()
        )
        return ExitPolicy(LOADER.runner(bundle, print), lambda: next(ticks))

    def swap(self, policy):
        self.policy, self.failure = policy, (0, "")

    def budget_ms(self):
        return 24

    def failures(self):
        return self.failure

    def offer(self, bundle, canary="a", **changes):
        draft, package = draft_for(bundle, canaries=(canary,), **changes)
        return self.receive(draft, package)

    def receive(self, draft, package=b""):
        manifest = dataclasses.replace(draft, serial=next(self.serials))
        self.store.put_manifest(manifest.sign(self.fleet))
        self.store.package(manifest).path.write_bytes(package)
        self.assignment = RolloutAssignment(manifest.serial, True)
        return manifest

    def fly(self, decision="", frames=30, period=1 / 30, camera=True):
        """Returns the state, the verdict and the model. Every frame must show its person."""
        for _ in range(frames):
            self.now += period
            self.updater.on_assignment(replace(self.assignment, decision=decision))
            self.updater.tick()
            if camera:
                assert len(self._scheduler.answer(FRAME, self.now).detections) == 1
        status = self.updater.status()
        self.detail = status.detail
        return status.state, status.verdict, self.policy.runner.bundle.hash


@pytest.fixture
def drone(fleet, spotter):
    return Drone(fleet, spotter)


@pytest.fixture
def good(fleet, tmp_path):
    return signed_spotter(tmp_path / "good", fleet, 0.3)


def test_a_pause_postpones_a_canarys_trial_however_often_it_comes(drone, good):
    drone.offer(good)
    for _ in range(4):
        assert drone.fly(frames=3) == ("trying", "", good.hash)
        drone.updater.set_paused(True)
        assert drone.fly(period=10, camera=False) == ("waiting", "", drone.base.hash)
        assert drone.detail == "its detector is paused"
        drone.updater.set_paused(False)
    assert drone.fly() == ("flying", "pass", good.hash)


def test_a_canary_keeps_a_good_model_until_it_is_taken_back(drone, good):
    manifest = drone.offer(good)
    assert drone.fly() == ("flying", "pass", good.hash)
    assert "found 12 of 12 reference objects, with 0 false boxes" in drone.detail
    drone.restart()
    assert drone.fly("pass") == ("flying", "pass", good.hash)
    drone.receive(RolloutManifest(0, "", "", takes_back=manifest.serial))
    assert drone.fly() == ("taken back", "", drone.base.hash)
    drone.store.put_manifest(manifest.sign(drone.fleet))  # a replay
    drone.assignment = RolloutAssignment(manifest.serial + 5, True)
    drone.restart()
    assert drone.fly("pass") == ("taken back", "", drone.base.hash)


def test_a_model_that_detects_nothing_never_gets_a_frame(drone, fleet, tmp_path):
    drone.offer(signed_spotter(tmp_path / "blind", fleet, BLIND))
    assert drone.fly() == ("refused", "fail", drone.base.hash)
    assert "found 0 of 12" in drone.detail


@pytest.mark.parametrize(
    ("decoys", "canary", "ratio", "state"),
    [
        (8, "a", 1, "refused"),
        (2, "a", 1, "flying"),  # chance explains so few
        (8, "a", 10, "flying"),
        (8, "a", 0, "flying"),
        (8, "b", 1, "flying"),  # the canaries have decided that
    ],
)
def test_a_canary_refuses_clearly_more_false_boxes(fleet, tmp_path, decoys, canary, ratio, state):
    strict, eager = (signed_spotter(tmp_path / str(m), fleet, m) for m in (0.7, 0.3))
    ground = [scene((box, FAINT_RED)) for box in BOXES[:decoys]] + [scene()]
    drone = Drone(fleet, strict)
    drone.offer(eager, canary, ground=ground, max_false_ratio=ratio)
    assert drone.fly("pass" if canary == "b" else "")[0] == state
    counts = f"{decoys} false boxes in {decoys + 1} frames of empty ground, where spotter has 0"
    assert (counts in drone.detail) == (canary == "a" and ratio > 0)


def test_false_boxes_dont_keep_a_model_from_replacing_a_blind_one(fleet, good, tmp_path):
    drone = Drone(fleet, signed_spotter(tmp_path / "blind", fleet, BLIND))
    ground = [scene((box, FAINT_RED)) for box in BOXES]
    manifest = drone.offer(good, ground=ground, max_false_ratio=1)
    result = drone.validate(manifest, drone.base.folder)
    assert result.verdict == "pass"
    assert "12 false boxes in 12 frames of empty ground, where spotter has 0" in result.detail


def test_false_boxes_are_compared_with_the_last_rollouts_model(fleet, tmp_path):
    strict, eager, alike = (signed_spotter(tmp_path / str(m), fleet, m) for m in (0.7, 0.3, 0.31))
    checks = {"ground": [scene((box, FAINT_RED)) for box in BOXES], "max_false_ratio": 1}
    drone = Drone(fleet, strict)
    drone.offer(eager)
    drone.fly()
    drone.offer(alike, **checks)
    assert drone.fly() == ("flying", "pass", alike.hash)
    assert "where spotter has 12" in drone.detail
    (drone.policy.runner.bundle.folder / "final.onnx").unlink()
    drone.offer(strict, **checks)
    assert drone.fly() == ("refused", "inconclusive", alike.hash)
    assert "the present model doesn't run" in drone.detail


def test_a_slow_model_is_dropped_in_its_trial_or_later(drone, good):
    drone.seconds[good.hash] = 0.02
    drone.offer(good)
    assert drone.fly() == ("refused", "fail", drone.base.hash)
    assert "the limit is 24.0" in drone.detail
    drone.offer(good, max_latency_ms=100)
    assert drone.fly() == ("flying", "pass", good.hash)
    drone.seconds[good.hash] = 0.2
    assert drone.fly(frames=70) == ("rolled back", "pass", drone.base.hash)


def test_a_model_that_fails_in_flight_is_rolled_back_for_good(drone, good):
    drone.offer(good)
    drone.fly()
    drone.failure = 3, "it gave NaN"
    assert drone.fly("pass") == ("rolled back", "pass", drone.base.hash)
    drone.restart()
    assert drone.fly("pass") == ("rolled back", "pass", drone.base.hash)
    assert "it gave NaN" in drone.detail


def test_without_frames_a_canary_has_no_verdict_to_give(drone, good):
    drone.offer(good)
    assert drone.fly(period=2, camera=False) == ("refused", "inconclusive", drone.base.hash)


@pytest.mark.parametrize("decision", ["pass", "fail", "inconclusive"])
@pytest.mark.parametrize("canary", ["a", "b"])
def test_only_a_pass_leaves_the_model_on_any_drone(drone, good, canary, decision):
    drone.offer(good, canary)
    assert drone.fly()[0] == ("flying" if canary == "a" else "waiting")
    state, _, model = drone.fly(decision)
    assert (state, model) == (
        ("flying", good.hash) if decision == "pass" else ("stopped", drone.base.hash)
    )


def test_a_power_cut_at_any_write_leaves_a_model_and_the_rollout_goes_on(drone, good, monkeypatch):
    class PowerCut(BaseException):
        pass

    def cut_before_or_after(draft, target):
        if not next(left):
            raise PowerCut
        replace(draft, target)
        if not next(left):
            raise PowerCut

    replace, rollout = Path.replace, draft_for(good, canaries=("a",))
    for step in itertools.count():
        shutil.rmtree(drone.store.folder, ignore_errors=True)
        drone.restart()
        drone.receive(*rollout)
        left = itertools.count(step, -1)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", cut_before_or_after)
            try:
                drone.fly()
                break
            except PowerCut:
                pass
        drone.restart()
        assert drone.fly() == ("flying", "pass", good.hash)
    assert step >= 8


@pytest.mark.parametrize(
    "corrupt", ["final.onnx", "manifest.json", "signature.json", "../../../record.json"]
)
def test_a_corrupt_file_falls_back_on_the_model_before(drone, good, corrupt):
    manifest = drone.offer(good)
    drone.fly()
    (drone.store.model_folder(manifest.serial) / "bundle" / corrupt).write_bytes(b"")
    drone.restart()
    assert drone.policy.runner.bundle.hash == drone.base.hash


def test_a_version_1_record_is_read_and_a_new_model_parameter_overrules_it(drone):
    drone.store.folder.mkdir(parents=True)
    (drone.store.folder / "record.json").write_text(
        '{"version": 1, "base": "x", "given": [[7, 24.0]], "serial": 7, "state": "flying", '
        '"verdict": "pass", "detail": "", "attempts": 1}'
    )
    assert read_state(drone.store, "x").installed == (InstalledModel(7, 24.0),)
    assert read_state(drone.store, "y")[:4] == ("y", (), 7, "overruled")


def test_with_a_key_only_signed_and_unaltered_bundles_load(fleet, spotter, tmp_path):
    signed, other = tmp_path / "signed", Fleet.create(tmp_path / "other")
    run("model", "sign", spotter.folder, "--fleet", fleet.folder, "--out", signed)
    assert find_trusted_bundle(str(signed), fleet.public, print).hash == spotter.hash
    assert find_trusted_bundle("person-small", fleet.public, print).name == "person-small"
    for model, key, why in (
        (spotter.folder, fleet, "isn't signed"),
        (signed / "final.onnx", fleet, "must be a signed bundle"),
        (signed, other, "another fleet's"),
    ):
        with pytest.raises(UserError, match=why):
            find_trusted_bundle(str(model), key.public, print)
    (signed / "manifest.json").write_text(json.dumps({**spotter.manifest, "labels": ["a", "b"]}))
    with pytest.raises(UserError, match="altered"):
        find_trusted_bundle(str(signed), fleet.public, print)
