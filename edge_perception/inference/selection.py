"""Picks the fastest backend and precision that work here."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from edge_perception.errors import ModelRejectedError, UserError, one_line
from edge_perception.inference.backends import CPU_BACKENDS, GPU_BACKEND, Engine, load_backend
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.compiled_cache import CompiledCache
from edge_perception.inference.engine_check import difference_from_cpu
from edge_perception.inference.runner import Runner, StagedRunner

Say = Callable[[str], None]
# A less preferred engine has to win clearly, so that noise in the timing doesn't choose.
_CLEAR_WIN = 0.85
_TIMED_RUNS = 3
BUILD_NOTICE = (
    "building the TensorRT engine, which can take 20 minutes on a Jetson; this happens once"
)


def open_runner(
    bundle: Bundle, backend: str, precision: str, threads: int, say: Say, batch: int = 1
) -> StagedRunner:
    """Opens a warmed-up runner on the best engine. Waits for a TensorRT engine to build."""
    if not (engine := gpu_engine(bundle, backend, precision, say)):
        return _open_on_cpu(bundle, backend, precision, threads, say)
    try:
        if not is_built(bundle, engine, batch):
            say(BUILD_NOTICE)
        runner = open_on_gpu(bundle, engine, batch, say)
    except UserError as error:
        if backend != "auto":
            raise
        say(f"{error}; using the CPU")
        return open_cpu_fallback(bundle, precision, threads, say)
    say(f"{bundle.name} runs on {runner.engine}")
    return runner


def open_cpu_fallback(bundle: Bundle, precision: str, threads: int, say: Say) -> StagedRunner:
    """Opens the CPU runner that is used while the GPU isn't available."""
    return _open_on_cpu(bundle, "auto", "auto" if precision == "fp16" else precision, threads, say)


def gpu_engine(bundle: Bundle, backend: str, precision: str, say: Say) -> Engine | None:
    """Picks the GPU engine, or None for the CPU. Builds are too slow to time each precision."""
    if backend == GPU_BACKEND or (backend == "auto" and find_spec(GPU_BACKEND)):
        try:
            return available_engines(bundle, [GPU_BACKEND], precision)[0]
        except UserError as error:
            if backend != "auto":
                raise
            say(f"not using the GPU: {error}")
    return None


def is_built(bundle: Bundle, engine: Engine, batch: int) -> bool:
    """Whether `open_on_gpu` will have nothing to build."""
    from edge_perception.inference.backends.tensorrt.plans import PlanCache

    caches = (PlanCache(bundle, each, batch) for each in _with_fp32(bundle, engine))
    return next((cache.is_complete() for cache in caches if not cache.verdict()), True)


def open_on_gpu(bundle: Bundle, engine: Engine, batch: int, say: Say) -> StagedRunner:
    """Opens an engine that agrees with the CPU: this one, or else FP32. Each is compared once."""
    from edge_perception.inference.backends.tensorrt.plans import PlanCache

    failures: list[str] = []
    for each in _with_fp32(bundle, engine):
        if failures:
            say(f"{failures[0]}; using {each} instead, which is slower and must be built once")
        plans = PlanCache(bundle, each, batch)
        if not (difference := plans.verdict()):
            with _explaining_errors(bundle, each):
                runner = StagedRunner(bundle, each, 1, batch=batch)
                if (difference := plans.verdict()) is None:  # it may just have been built again
                    plans.store_verdict(difference := difference_from_cpu(runner))
                if not difference:
                    time_run_ms(runner)
                    return runner
                runner.close()
        failures.append(f"{each} gives wrong results for {bundle.name}: {difference}")
    raise ModelRejectedError("; ".join(failures))


def _with_fp32(bundle: Bundle, engine: Engine) -> list[Engine]:
    engines = dict.fromkeys([engine, engine._replace(precision="fp32")])
    return [each for each in engines if each.variant(bundle)]


def available_engines(
    bundle: Bundle, backends: Sequence[str], precision: str = "auto"
) -> list[Engine]:
    """The engines that are installed, allowed and able to run the bundle, best guess first."""
    engines, reasons = [], []
    for name in backends:
        try:
            offered = [Engine(name, option) for option in load_backend(name).precisions()]
        except UserError as error:
            reasons.append(str(error))
            continue
        offered = [engine for engine in offered if engine.variant(bundle)]
        engines += [engine for engine in offered if precision in ("auto", engine.precision)]
        listed = ", ".join(engine.precision for engine in offered) or "no precision"
        reasons.append(f"{name} can run it here in {listed}, not in {precision}")
    if not engines:
        raise UserError(f"can't run {bundle.name}: " + "; ".join(reasons))
    return engines


def open_engine(
    bundle: Bundle, engine: Engine, threads: int, cache: bool = True, batch: int = 1
) -> StagedRunner:
    with _explaining_errors(bundle, engine):
        runner = StagedRunner(bundle, engine, threads, cache, batch)
        time_run_ms(runner)
    return runner


@contextmanager
def _explaining_errors(bundle: Bundle, engine: Engine) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"no stage of {bundle.name} makes the tensor {error}") from error
    except Exception as error:  # each runtime has errors of its own
        raise UserError(f"{engine} can't run {bundle.name}: {one_line(error, 400)}") from error


def time_run_ms(runner: Runner) -> float:
    frame = runner.blank_frame()
    start = time.perf_counter()
    runner.detect(frame)
    return (time.perf_counter() - start) * 1e3


def _open_on_cpu(
    bundle: Bundle, backend: str, precision: str, threads: int, say: Say
) -> StagedRunner:
    """Opens the fastest allowed CPU engine. They are timed once on each machine."""
    engines = available_engines(bundle, CPU_BACKENDS if backend == "auto" else [backend], precision)
    timings = ""
    if len(engines) > 1:
        times = _benchmark(bundle, engines, threads, say)
        good_enough = min(times.values()) / _CLEAR_WIN
        engines = [e for e in engines if times.get(str(e), math.inf) <= good_enough]
        timings = ", chosen from: " + ", ".join(f"{n} {ms:.1f} ms" for n, ms in times.items())
    runner = open_engine(bundle, engines[0], threads)
    unit = "threads" if threads > 1 else "thread"
    say(f"{bundle.name} runs on {runner.engine} with {threads} {unit}{timings}")
    return runner


def _benchmark(bundle: Bundle, engines: list[Engine], threads: int, say: Say) -> dict[str, float]:
    versions = [f"{engine} {load_backend(engine.backend).VERSION}" for engine in engines]
    cache = CompiledCache("times", bundle.hash, str(threads), *versions)
    if cached := cache.find():
        return json.loads(cached.read_text())
    say(f"timing {', '.join(map(str, engines))}; this happens once")
    times, failures = {}, []
    for engine in engines:
        try:
            runner = open_engine(bundle, engine, threads, cache=False)
        except UserError as error:
            failures.append(str(error))
            continue
        times[str(engine)] = min(time_run_ms(runner) for _ in range(_TIMED_RUNS))
        runner.close()
    if not times:
        raise UserError("; ".join(dict.fromkeys(failures)))
    for failure in dict.fromkeys(failures):
        say(failure)
    if not failures:  # a failed engine may work at the next start
        with suppress(OSError), cache.store() as draft:
            draft.write_text(json.dumps(times))
    return times
