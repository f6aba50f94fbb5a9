"""`edge-perception doctor`: whether this machine, or a running drone, is ready to fly."""

import dataclasses
from collections.abc import Iterator
from typing import Annotated

import typer

from edge_perception.checks.finding import FAIL, Finding
from edge_perception.cli.options import DEFAULTS, Model
from edge_perception.cli.ros import missing_ros, require_ros
from edge_perception.parameters.onboard import GovernorSettings
from edge_perception.system.terminal import printable


def doctor(
    model: Model = DEFAULTS.model,
    live: Annotated[
        bool, typer.Option("--live", help="Check the inputs of a running drone instead.")
    ] = False,
    namespace: Annotated[
        str | None, typer.Option(help="The one drone to check live. By default, all that run.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=1, max=3600, help="Seconds to wait for a running drone.")
    ] = 12,
) -> None:
    """Report what this machine can run. A non-zero exit means "not ready to fly"."""
    ready, is_live = True, live or namespace is not None
    for finding in _check_drones(namespace, timeout) if is_live else _check_machine(model):
        print(printable(str(finding)), flush=True)
        ready &= finding.level != FAIL
    print("ready to fly" if ready else "not ready to fly")
    raise typer.Exit(0 if ready else 1)


def _check_machine(model: str) -> Iterator[Finding]:
    from edge_perception.checks import machine, middleware, runtimes

    yield from machine.check_python()
    yield from machine.check_cores()
    yield from machine.check_temperature(GovernorSettings())
    yield from machine.check_network()
    yield from middleware.check_ros(missing_ros())
    yield from runtimes.check_runtimes(dataclasses.replace(DEFAULTS, model=model))
    yield from machine.check_realtime()


def _check_drones(namespace: str | None, timeout_s: float) -> Iterator[Finding]:
    require_ros()
    from edge_perception.checks.drone import DroneReports
    from edge_perception.ros.diagnostics_listener import listen_to_diagnostics

    reports = DroneReports(namespace)
    listen_to_diagnostics(reports.add, reports.is_complete, timeout_s)
    return reports.findings()
