"""The model that the detector flies: loads it, places its threads, and swaps it for another."""

import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edge_perception.inference.bundle import read_bundle
from edge_perception.nodes.base import BaseNode
from edge_perception.parameters.onboard import DetectorSettings, GovernorSettings
from edge_perception.pipeline.exit_policy import ExitPolicy
from edge_perception.pipeline.ladder import Ladder
from edge_perception.pipeline.loading import Loader, smaller_inputs
from edge_perception.pipeline.workers import ThreadWorker
from edge_perception.rollout.changeover import Changeover
from edge_perception.rollout.decree import Decree
from edge_perception.rollout.examination import Findings, examine
from edge_perception.rollout.shelf import Shelf
from edge_perception.rollout.signing import trusted_bundle, verified
from edge_perception.swarm.keys import Identity
from edge_perception.system.threads import ThreadPlacer

_TICK_S = 0.2


class OnboardModel:
    """Its constructor starts the loading. `on_swap` is called between two frames."""

    def __init__(
        self,
        node: BaseNode,
        settings: DetectorSettings,
        bounds: GovernorSettings,
        wake: Callable[[], None],
        on_swap: Callable[[], None],
    ) -> None:
        self.progress = "starting"
        self.in_background = False
        self.changeover: Changeover | None = None
        self.placer = placer = ThreadPlacer(
            settings.cpu_affinity, settings.background_cpu_affinity, settings.realtime_priority
        )
        self._node, self._on_swap, self._news = node, on_swap, ""
        cpus = placer.background_cpus if settings.background_cpu_affinity else placer.cpus
        self._loader = Loader(settings, cpus, smaller_inputs(bounds), in_flight=True)
        self._shelf: Shelf | None = None
        self._placed: ExitPolicy | None = None  # None until the first has loaded
        if settings.key_file:
            identity = Identity.read(Path(settings.key_file).expanduser())
            self._shelf = Shelf.of(identity)
            threads = (ThreadPoolExecutor(1, initializer=placer.step_aside) for _ in range(2))
            self.changeover = Changeover(
                identity.name, settings.model, self._shelf, self, time.monotonic, *threads
            )
            node.every(_TICK_S, self._tick)
        self.worker = ThreadWorker(self._load_first, wake)
        self.ladder = Ladder(self.worker, settings, time.monotonic)

    @property
    def policy(self) -> ExitPolicy:
        assert self.worker.policy
        return self.worker.policy

    def place_threads(self) -> None:
        """Only once it has loaded, since the runtimes size their pools by the CPUs they see."""
        policy, placer = self.policy, self.placer
        in_background = policy.fastest > self.ladder.model_budget()
        if self.changeover and self.changeover.is_trying:
            # Without privileges, threads that go to the background can't come back.
            in_background &= self.in_background
        if in_background != self.in_background or policy is not self._placed:
            self._placed = policy
            self.in_background = policy.runner.background = in_background
            placer.place(in_background)
            role = (
                "in the background, and the tracker answers" if in_background else "on each frame"
            )
            self._node.say(f"the model takes {policy.fastest * 1e3:.1f} ms, so it runs {role}")
            for refusal in placer.refusals.values():
                self._node.warn(refusal)
        elif placer.pins and not (self.changeover and self.changeover.is_loading):
            placer.place(in_background)  # a runtime's thread that starts late unpins itself

    def examine(self, decree: Decree) -> Findings:
        assert self._shelf
        return examine(self._shelf, decree, dataclasses.replace(self._next(), in_flight=False))

    def load(self, folder: Path | None) -> ExitPolicy:
        fleet = self._shelf.fleet if self._shelf else None
        if folder and fleet:
            bundle = verified(read_bundle(folder), fleet)
        else:
            bundle = trusted_bundle(self._loader.settings.model, fleet, self._say)
        return self._next().policy(bundle, self._say)

    def swap(self, policy: ExitPolicy) -> None:
        self.worker.swap(policy)
        self._on_swap()

    def budget_ms(self) -> float:
        return self.ladder.model_budget() * 1e3

    def failures(self) -> tuple[int, str]:
        return self.worker.failures_in_a_row, self.worker.failure

    def _load_first(self) -> ExitPolicy:
        self._loader.check_backend()
        return self.changeover.newest_that_loads() if self.changeover else self.load(None)

    def _next(self) -> Loader:
        if self._placed is None:
            return self._loader
        settings, like = self.ladder.settings, self.policy.runner.engine
        return dataclasses.replace(self._loader, settings=settings, like=like)

    def _say(self, progress: str) -> None:
        self.progress = progress
        self._node.say(progress)

    def _tick(self) -> None:
        if self.changeover and self._placed:
            self.changeover.tick()
            standing = self.changeover.standing()
            news = f"{standing.state}, with {standing.model}; {standing.detail}".rstrip("; ")
            if (standing.state or standing.detail) and news != self._news:
                self._news = news
                self._node.say(f"rollout: {news}")
