"""Checks the inference backends, and the model on the best of them."""

import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator

from edge_perception.checks.finding import FAIL, NOTE, OK, WARN, Finding
from edge_perception.checks.machine import ALL_CORES_FIX
from edge_perception.errors import UserError
from edge_perception.inference.backends import BACKENDS, load_backend
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.system.cpu import offline_cpus
from edge_perception.system.threads import usable_cpus

_TRIAL_TIMEOUT_S = 120
_TRIAL = """
import os
from edge_perception.inference import backends, catalog, known_models, selection
bundle = catalog.find_bundle(known_models.DEFAULT_MODEL, print)
selection.open_engine(bundle, backends.Engine("onnxruntime", "fp32"), {threads}, cache=False)
os._exit(0)
"""


def check_runtimes(settings: DetectorSettings) -> Iterator[Finding]:
    if crash := _onnxruntime_crash():
        another = "try another version, with `pip install onnxruntime==VERSION`"
        fix = f"{ALL_CORES_FIX}, or {another}" if offline_cpus() else another
        yield Finding(FAIL, "onnxruntime", f"{crash}, and would end the detector too: {fix}")
        return  # or it would end this process
    for name in BACKENDS:
        try:
            backend = load_backend(name)
        except UserError as error:
            yield Finding(NOTE, name, str(error))
        else:
            yield Finding(OK, name, f"{backend.VERSION}: {', '.join(backend.precisions())}")
    try:
        yield from _check_model(settings)
    except (UserError, ImportError) as error:
        yield Finding(FAIL, "model", str(error))


def _onnxruntime_crash() -> str:
    """Runs a model in a child process, and says if that dies. Plain errors are found later."""
    command = [sys.executable, "-c", _TRIAL.format(threads=len(usable_cpus()))]
    try:
        trial = subprocess.run(command, capture_output=True, timeout=_TRIAL_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return f"it hung for {_TRIAL_TIMEOUT_S} s"
    if trial.returncode >= 0:
        return ""
    last_words = trial.stderr.decode(errors="replace").strip().splitlines()[-1:]
    causes = [signal.strsignal(-trial.returncode) or "a signal", *last_words]
    return f"it crashed ({': '.join(causes):.300})"


def _check_model(settings: DetectorSettings) -> Iterator[Finding]:
    from edge_perception.inference.catalog import cached_folder, find_bundle
    from edge_perception.inference.selection import gpu_engine, is_built, time_run_ms
    from edge_perception.perception.loading import ModelLoader

    model = settings.model
    build = f"run `edge-perception model build {shlex.quote(model)}`"
    if (folder := cached_folder(model)) and not folder.is_dir():
        raise UserError(f"{model} isn't downloaded yet; while online, {build}")
    bundle = find_bundle(model, lambda _: None)
    engine = gpu_engine(bundle, "auto", "auto", lambda _: None)
    if engine and not is_built(bundle, engine, 1):
        raise UserError(f"{bundle.name} has no TensorRT engine yet; {build}")
    said: list[str] = []
    runner = ModelLoader(settings, usable_cpus()).runner(bundle, said.append)
    if engine and runner.engine != engine:
        yield Finding(WARN, "GPU", said[0])
    ms = time_run_ms(runner)
    text = f"{runner.bundle.name} takes {ms:.0f} ms on {runner.engine}"
    # A result is one run old when it comes, and two by the time the next one does.
    if 2 * ms > settings.max_result_age_ms:
        raise UserError(f"{text}: set max_result_age_ms above {2 * ms:.0f}")
    yield Finding(OK, "model", text)
