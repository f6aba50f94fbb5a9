"""Starts a member's Prometheus endpoint."""

import ssl
from collections.abc import Callable, Iterable
from pathlib import Path

from edge_perception.agent.member import MeshMember
from edge_perception.errors import UserError
from edge_perception.metrics.readings import MetricSample, process_samples
from edge_perception.parameters.mesh import MetricsSettings
from edge_perception.system.addresses import listening_address
from edge_perception.system.event_loop import call_and_wait
from edge_perception.system.tls import server_context
from edge_perception.system.vitals import Thermometer


def serve_metrics(
    member: MeshMember,
    settings: MetricsSettings,
    process: str,
    read: Callable[[], Iterable[MetricSample]],
) -> str:
    """Returns the endpoint's URL, or "none" if it is off. `read` is called on the event loop."""
    if (address := listening_address("metrics_address", settings.metrics_address)) is None:
        return "none"
    from edge_perception.metrics.endpoint import MetricsEndpoint, metric_families

    thermometer = Thermometer(settings.temperature_files)

    def collect() -> list:
        samples = [*process_samples(process, thermometer.celsius), *read()]
        return metric_families(member.transport.name, samples)

    url = MetricsEndpoint(
        address, lambda: call_and_wait(member.loop, collect), metrics_tls(settings)
    ).url
    member.log.say(f"metrics are at {url}")
    return url


def metrics_tls(settings: MetricsSettings) -> ssl.SSLContext | None:
    """Returns the endpoint's TLS settings, or None for plain HTTP."""
    if not settings.metrics_certificate:
        if settings.metrics_key or settings.metrics_client_ca:
            raise UserError("metrics_key and metrics_client_ca need a metrics_certificate")
        return None
    context = server_context(Path(settings.metrics_certificate).expanduser(), settings.metrics_key)
    if settings.metrics_client_ca:
        path = Path(settings.metrics_client_ca).expanduser()
        try:
            context.load_verify_locations(path)
        except OSError as error:
            raise UserError(f"{path} must hold PEM certificates: {error.strerror}") from None
        context.verify_mode = ssl.CERT_REQUIRED
    return context
