"""The parameters of the `mesh` and `ground-station` processes."""

from dataclasses import dataclass

from edge_perception.parameters.declaration import parameter, parameter_of
from edge_perception.parameters.kinds import Choice, Cpus, Names, Number, Text
from edge_perception.parameters.onboard import DetectorSettings, GovernorSettings


@dataclass(frozen=True)
class MeshSettings:
    drone_id: str = parameter(
        Text(), "", "This member's name. By default it is the namespace, else the host name."
    )
    mesh_domain_id: int | None = parameter(
        Number(0, 232, whole=True, or_auto=True),
        "auto",
        "The DDS domain of all traffic between members. `auto` is the ROS domain.",
    )
    mesh_peers: tuple[str, ...] = parameter(
        Names("host names or IPv4 addresses"), "", "Other members, for a radio without multicast."
    )
    mesh_interface: str = parameter(
        Text(), "", "The radio's interface, or its IPv4 address. By default all are used."
    )
    key_file: str = parameter_of(DetectorSettings, "key_file")


@dataclass(frozen=True)
class MetricsSettings:
    metrics_address: str = parameter(
        Text(), "", "Where Prometheus can scrape: `PORT` for this machine alone, or `HOST:PORT`."
    )
    temperature_files: str = parameter_of(GovernorSettings, "temperature_files")
    metrics_certificate: str = parameter(Text(), "", "A PEM file, to serve metrics over HTTPS.")
    metrics_key: str = parameter(
        Text(), "", "That certificate's private key, if it is in a file of its own."
    )
    metrics_client_ca: str = parameter(
        Text(), "", "A PEM file of the authorities that must have signed a scraper's certificate."
    )


@dataclass(frozen=True)
class SelectorSettings:
    offload_mode: str = parameter(
        Choice("auto", "never", "always"),
        "auto",
        "`never` sends no frame off the drone. `always` takes another member's server whenever "
        "one can answer in time, and sends every frame as readily as an uncertain one.",
        live=True,
    )
    offload_rate_hz: float = parameter(
        Number(0.1, 100), 15.0, "The most keyframes in a second.", live=True
    )
    offload_sure_rate_hz: float = parameter(
        Number(0.01, 100),
        2.0,
        "How often a keyframe goes although no onboard detection is uncertain.",
        live=True,
    )
    offload_deadline_ms: float = parameter(
        Number(10, 5000), 800.0, "A server's result is discarded if its frame is older.", live=True
    )
    offload_payload: str = parameter(
        Choice("pictures", "features"),
        "pictures",
        "`features` sends what the first stage of `full_model` makes of a picture.",
    )
    serve: str = parameter(
        Choice("nobody", "self", "peers"),
        "nobody",
        "For whom this drone runs `full_model`. `peers` includes itself, and it goes first.",
    )


@dataclass(frozen=True)
class ServerSettings:
    full_model: str = parameter(
        Text(), "detr-resnet-50", "What is served: a bundle's folder, an ONNX file or a known name."
    )
    full_model_quality: float | None = parameter(
        Number(0, 100, or_auto=True),
        "auto",
        "Drones prefer a higher one. `auto` goes by the model's size.",
    )
    class_aliases: tuple[tuple[str, str], ...] = parameter_of(DetectorSettings, "class_aliases")
    backend: str = parameter_of(DetectorSettings, "backend")
    precision: str = parameter_of(DetectorSettings, "precision")
    inference_threads: int | None = parameter_of(DetectorSettings, "inference_threads")
    max_batch: int = parameter(
        Number(1, 64, whole=True), 8, "The most pictures that TensorRT runs at once."
    )
    background_cpu_affinity: frozenset[int] = parameter(Cpus(), "all", "CPUs for `full_model`.")


@dataclass(frozen=True)
class StationSettings:
    second_opinion: str = parameter(
        Text(),
        "auto",
        "The classifier for candidates' pictures: `auto` for the shipped one, a head's file, "
        "or `none`.",
    )
    ray_address: str = parameter(
        Text(), "", "A Ray cluster whose actors run the model: `auto` or `HOST:PORT`."
    )
    ray_workers: int | None = parameter(
        Number(1, 256, whole=True, or_auto=True),
        "auto",
        "`auto` is one for each GPU or, without any, for each `inference_threads` CPUs (2).",
    )
    harvest_folder: str = parameter(
        Text(), "", "Where to keep pictures on which a drone's model and `full_model` disagree."
    )
    harvest_quota_mb: float = parameter(
        Number(0.1, 1e6), 1000.0, "Beyond this, the oldest of those are deleted."
    )
