"""Every metric, with its meaning, and where its value comes from."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from edge_perception.ipc import DetectorMetrics
from edge_perception.mapping.link_quality.trends import PlaceLatency
from edge_perception.mesh.protocol import MemberStatus
from edge_perception.offload.ray_tier import RayTier
from edge_perception.offload.selector import OffloadClient
from edge_perception.offload.server import InferenceServer
from edge_perception.system.histogram import LATENCY_BOUNDS_S, Histogram
from edge_perception.system.vitals import resident_bytes

PREFIX = "edge_perception_"
# A name that ends in _total is a counter's.
MEANINGS = {
    "frame_seconds": "From a frame's arrival to its answer, by `stage`; `total` is all of it.",
    "frames_total": "Frames, by the `rung` that answered.",
    "deadline_misses_total": "Frames that were answered late, or not at all.",
    "dropped_frames_total": "Frames that were replaced by a newer one, lost or undecodable.",
    "paused": "1 while the detector's lifecycle state is not active.",
    "deadline_seconds": "The deadline.",
    "tracked_share": "The share of frames that the model is told to skip.",
    "doubt_share": "The share of the early exit's range of uncertain scores that is in use.",
    "input_scale": "The model's input, as a share of its usual sides.",
    "model_info": "1, with the onboard `model` and its `hash`.",
    "placement": "1 for the `server` that gets the keyframes, and 0 for the others.",
    "link_round_trip_seconds": "To each `server`.",
    "link_loss_ratio": "The share of packets that is lost on the way to each `server`.",
    "link_bytes_per_second": "The estimated bandwidth to each `server`.",
    "keyframes_total": "Keyframes, by `outcome`.",
    "full_model_info": "1, with the `model` that is served and its `hash`.",
    "request_seconds": "From a request's arrival to its result. Exemplars hold the `trace_id`.",
    "requests_total": "Requests, by `outcome`.",
    "batch_size": "Pictures that the served model ran at once.",
    "queued_requests": "Requests that wait.",
    "ray_connected": "1 while the Ray cluster answers. Its `tier` is `local` or `regional`.",
    "ray_round_trip_seconds": "To the head of each `tier`'s cluster.",
    "ray_workers": "Workers that take requests, by `tier`.",
    "ray_wanted_workers": "Workers that the station has asked Ray for, by `tier`.",
    "ray_wait_p95_seconds": "The 95th percentile of waiting time that scales each `tier`.",
    "ray_regional_requests_total": "Requests that were sent to the regional cluster.",
    "ray_recalled_requests_total": "Those of them that were overdue, and queued locally again.",
    "drone_silence_seconds": "Since the station last had a message from each `drone`.",
    "drone_latency_seconds": "The median that each `drone` reports.",
    "drone_model_info": "1, with the `model` and `hash` that each `drone` reports.",
    "place_round_trip_seconds": "From drones to a station, in each `place` measured lately.",
    "place_latency_rising": "1 while the round trip in that `place` keeps rising.",
    "cpu_seconds_total": "CPU time, by `process`.",
    "memory_bytes": "Resident memory, by `process`.",
    "temperature_celsius": "The hottest sensor, if there is one.",
}
_KEYFRAME_OUTCOMES = "sent", "answered", "hedged", "refused", "late", "lost"
_REQUEST_OUTCOMES = "answered", "refused", "cached"


class MetricSample(NamedTuple):
    """One value of a metric in MEANINGS."""

    name: str
    value: float | Histogram
    labels: Mapping[str, str] = {}


def process_samples(process: str, celsius: float | None) -> Iterator[MetricSample]:
    yield MetricSample("cpu_seconds_total", time.process_time(), {"process": process})
    yield MetricSample("memory_bytes", resident_bytes(), {"process": process})
    if celsius is not None:
        yield MetricSample("temperature_celsius", celsius)


def detector_samples(metrics: DetectorMetrics) -> Iterator[MetricSample]:
    size = len(LATENCY_BOUNDS_S) + 1
    for n, (stage, total) in enumerate(zip(metrics.stages, metrics.stage_sums_s, strict=True)):
        histogram = Histogram(counts=list(metrics.stage_buckets[n * size :][:size]), sum=total)
        yield MetricSample("frame_seconds", histogram, {"stage": stage})
    frames = {"none": 0} | dict(zip(metrics.rungs, metrics.rung_frames, strict=True))
    for rung, count in frames.items():
        yield MetricSample("frames_total", count, {"rung": rung})
    if metrics.model:
        model = {"model": metrics.model, "hash": metrics.model_hash[:16]}
        yield MetricSample("model_info", 1, model)
    for name, value in zip(metrics.names, metrics.values, strict=True):
        by_process = name in ("cpu_seconds_total", "memory_bytes")
        yield MetricSample(name, value, {"process": "onboard"} if by_process else {})


def offload_samples(client: OffloadClient, now: float) -> Iterator[MetricSample]:
    for name, server in {known.name: known for known in client.servers.values()}.items():
        labels, link = {"server": name}, server.link
        yield MetricSample("placement", server is client.ranking.chosen, labels)
        yield MetricSample("link_round_trip_seconds", link.round_trip, labels)
        yield MetricSample("link_loss_ratio", link.loss, labels)
        yield MetricSample("link_bytes_per_second", link.bytes_per_s(now), labels)
    for outcome in _KEYFRAME_OUTCOMES:
        yield MetricSample("keyframes_total", client.counts[outcome], {"outcome": outcome})


def server_samples(server: InferenceServer) -> Iterator[MetricSample]:
    if model := server.model:
        yield MetricSample("full_model_info", 1, {"model": model.name, "hash": model.hash[:16]})
    yield MetricSample("request_seconds", server.times)
    yield MetricSample("batch_size", server.batch_sizes)
    yield MetricSample("queued_requests", len(server.batcher.queue))
    for outcome in _REQUEST_OUTCOMES:
        yield MetricSample("requests_total", server.counts[outcome], {"outcome": outcome})


def place_samples(latencies: Iterable[PlaceLatency]) -> Iterator[MetricSample]:
    for latency in latencies:
        place = {"place": latency.name}
        yield MetricSample("place_round_trip_seconds", latency.round_trip_ms / 1e3, place)
        yield MetricSample("place_latency_rising", latency.rose_from_ms is not None, place)


def ray_samples(tiers: Iterable[RayTier], server: InferenceServer) -> Iterator[MetricSample]:
    for tier in tiers:
        labels = {"tier": "regional" if tier.regional else "local"}
        running, wanted = tier.worker_counts()
        yield MetricSample("ray_connected", not tier.connection.problem(), labels)
        yield MetricSample("ray_round_trip_seconds", tier.connection.round_trip_s, labels)
        yield MetricSample("ray_workers", running, labels)
        yield MetricSample("ray_wanted_workers", wanted, labels)
        yield MetricSample("ray_wait_p95_seconds", tier.wait_p95_s(), labels)
        if tier.regional:
            yield MetricSample("ray_regional_requests_total", server.batcher.regional_count)
            yield MetricSample("ray_recalled_requests_total", server.batcher.recalled_count)


def drone_samples(
    drones: Iterable[tuple[float, MemberStatus]], now: float
) -> Iterator[MetricSample]:
    for at, status in drones:
        drone = {"drone": status.name}
        yield MetricSample("drone_silence_seconds", now - at, drone)
        if status.model:
            yield MetricSample("drone_latency_seconds", status.latency_ms / 1e3, drone)
            model = {"model": status.model, "hash": status.model_hash}
            yield MetricSample("drone_model_info", 1, drone | model)
