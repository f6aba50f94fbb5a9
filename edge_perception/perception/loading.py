"""Loads a model as the detector's settings ask, and makes it ready to run."""

import dataclasses
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from edge_perception.errors import UserError
from edge_perception.imaging.frame import THUMBNAIL_PIXELS
from edge_perception.inference.backends import CPU_BACKENDS, Engine, load_backend
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.catalog import find_bundle
from edge_perception.inference.failover import FailoverRunner
from edge_perception.inference.mosaic_runner import MosaicRunner
from edge_perception.inference.resizing import resize_bundle
from edge_perception.inference.runner import Runner, StagedRunner
from edge_perception.inference.selection import (
    Say,
    gpu_engine,
    open_cpu_fallback,
    open_engine,
    open_runner,
)
from edge_perception.parameters.onboard import DetectorSettings, GovernorSettings
from edge_perception.perception.exit_policy import ExitPolicy
from edge_perception.perception.tile_policy import TilePolicy

_MAX_AUTO_THREADS = 8
_SMALLER_INPUTS = 0.75, 0.5
_TILED_THUMBNAIL_PIXELS = 960 * 540  # or the people that tiles find would be too small to track


@dataclass(frozen=True)
class ModelLoader:
    """Picks an engine for a bundle, and loads it."""

    settings: DetectorSettings
    cpus: Collection[int]
    scales: tuple[float, ...] = ()  # smaller inputs to have ready
    cpu_failover: bool = False  # the CPU takes over while the GPU builds, or after it fails
    preferred: Engine | None = None  # the running model's: timing others beside it would mislead

    def check_backend(self) -> None:
        """Raises UserError if the backend is missing. Call it before a long download."""
        if self.settings.backend != "auto":
            load_backend(self.settings.backend)

    def runner(self, bundle: Bundle, say: Say) -> Runner:
        settings, preferred = self.settings, self.preferred
        bundle.resolve_labels(settings.classes, settings.class_aliases)
        backend, precision = settings.backend, settings.precision
        batch = settings.tile_batch if settings.tiles else 1
        if engine := gpu_engine(bundle, backend, precision, lambda _: None):
            if self.cpu_failover:
                standby = open_cpu_fallback(bundle, precision, self._threads, say)
                return FailoverRunner(standby, engine, batch, say)
        elif preferred and preferred.precision == "int8" and preferred.variant(bundle):
            backend, precision = preferred
        return open_runner(bundle, backend, precision, self._threads, say, batch)

    def policy(self, bundle: Bundle, say: Say) -> ExitPolicy:
        runner = self.runner(bundle, say)
        policy = policy_for(runner, self.settings, time.monotonic)
        policy.warm_up()
        on_cpu = isinstance(runner, StagedRunner) and runner.engine.backend in CPU_BACKENDS
        if not on_cpu or self.settings.tiles:
            return policy
        assert isinstance(runner, StagedRunner)
        runner.cache_windows()
        try:
            policy.mosaic = MosaicRunner.open(bundle, runner.engine)
        except UserError as error:
            say(f"every frame is processed whole: {error}")
        for scale in self.scales:
            try:
                if smaller := resize_bundle(bundle, scale):
                    policy.smaller[scale] = open_engine(smaller, runner.engine, self._threads)
            except UserError as error:
                say(f"the governor can't shrink the model's input: {error}")
        return policy

    @property
    def _threads(self) -> int:
        return thread_count(self.settings.inference_threads, self.cpus)


def load_model(settings: DetectorSettings, cpus: Collection[int], say: Say) -> Runner:
    loader = ModelLoader(settings, cpus)
    loader.check_backend()
    return loader.runner(find_bundle(settings.model, say), say)


def smaller_inputs(bounds: GovernorSettings) -> tuple[float, ...]:
    scales = {max(scale, bounds.min_input_scale) for scale in _SMALLER_INPUTS} - {1}
    return tuple(sorted(scales, reverse=True)) if bounds.governor else ()


def thread_count(asked: int | None, cpus: Collection[int]) -> int:
    return asked or min(len(cpus), _MAX_AUTO_THREADS)


def policy_for(
    runner: Runner, settings: DetectorSettings, clock: Callable[[], float]
) -> ExitPolicy:
    return TilePolicy(runner, clock, settings) if settings.tiles else ExitPolicy(runner, clock)


def policy_sharing(loaded: ExitPolicy, settings: DetectorSettings) -> ExitPolicy:
    """Returns a camera's own policy for a model that is loaded and timed already."""
    policy = policy_for(loaded.runner, settings, loaded.clock)
    policy.timer, policy.smaller, policy.mosaic = loaded.timer, loaded.smaller, loaded.mosaic
    return policy


def thumbnail_pixels(settings: DetectorSettings) -> int:
    return _TILED_THUMBNAIL_PIXELS if settings.tiles else THUMBNAIL_PIXELS


def with_model_labels(settings: DetectorSettings, bundle: Bundle) -> DetectorSettings:
    labels = bundle.resolve_labels(settings.classes, settings.class_aliases)
    return dataclasses.replace(settings, classes=labels)
