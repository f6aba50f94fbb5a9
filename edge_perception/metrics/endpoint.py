"""Serves metrics to Prometheus."""

import itertools
import ssl
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from wsgiref.simple_server import WSGIRequestHandler, make_server

from edge_perception.errors import UserError
from edge_perception.metrics.readings import MEANINGS, PREFIX, MetricSample
from edge_perception.system.histogram import Histogram

try:
    from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
    from prometheus_client.exposition import ThreadingWSGIServer
    from prometheus_client.samples import Exemplar
    from prometheus_client.utils import floatToGoString
except ImportError:
    raise UserError("metrics_address needs: pip install 'prometheus_client>=0.20'") from None


class _Handler(WSGIRequestHandler):
    timeout = 30  # frees the thread of a client that stays silent

    def handle(self) -> None:
        with suppress(OSError):  # such as a client without a certificate
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass


class MetricsEndpoint:
    """An HTTP or HTTPS server for /metrics. It calls `collect` on its own threads."""

    def __init__(
        self,
        address: tuple[str, int],
        collect: Callable[[], list[Metric]],
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.collect = collect
        (host, port), registry = address, CollectorRegistry()
        registry.register(self)
        try:
            server = make_server(host, port, make_wsgi_app(registry), ThreadingWSGIServer, _Handler)
        except OSError as error:
            raise UserError(f"can't serve metrics at {host}:{port}: {error.strerror}") from None
        if tls:
            # prometheus_client's own TLS shakes hands while it accepts, so that one silent client
            # would stop every scrape.
            server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"{'https' if tls else 'http'}://{host}:{server.server_port}/metrics"


def metric_families(member: str, samples: Iterable[MetricSample]) -> list[Metric]:
    """Groups samples by name, and labels each with the member's name."""
    by_name: dict[str, Metric] = {}
    for name, value, sample_labels in samples:
        labels = {"member": member, **sample_labels}
        if name not in by_name:
            kind = "counter" if name.endswith("_total") else "gauge"
            kind = "histogram" if isinstance(value, Histogram) else kind
            by_name[name] = Metric(PREFIX + name.removesuffix("_total"), MEANINGS[name], kind)
        if isinstance(value, Histogram):
            _add_histogram(by_name[name], labels, value)
        else:
            by_name[name].add_sample(PREFIX + name, labels, float(value))
    return list(by_name.values())


def _add_histogram(family: Metric, labels: dict[str, str], histogram: Histogram) -> None:
    bounds = [*map(floatToGoString, histogram.bounds), "+Inf"]
    for bucket, count in enumerate(itertools.accumulate(histogram.counts)):
        trace, value = histogram.traces.get(bucket, ("", 0))
        exemplar = Exemplar({"trace_id": trace}, value) if trace else None
        upto = labels | {"le": bounds[bucket]}
        family.add_sample(f"{family.name}_bucket", upto, count, exemplar=exemplar)
    family.add_sample(f"{family.name}_count", labels, sum(histogram.counts))
    family.add_sample(f"{family.name}_sum", labels, histogram.sum)
