"""The parameters of the `mesh` and `ground-station` processes."""

from dataclasses import dataclass

from edge_perception.parameters.declaration import parameter, parameter_of
from edge_perception.parameters.kinds import Choice, Cpus, Names, Number, Text
from edge_perception.parameters.onboard import DetectorSettings, GovernorSettings


@dataclass(frozen=True)
class MeshSettings:
    drone_id: str = parameter(
        Text(),
        "",
        "This machine's name on the mesh. By default the namespace, or else the host name.",
    )
    mesh_domain_id: int | None = parameter(
        Number(0, 232, whole=True, or_auto=True),
        "auto",
        "The DDS domain of all traffic between drones and stations. `auto` is the ROS domain.",
    )
    mesh_peers: tuple[str, ...] = parameter(
        Names("host names or IPv4 addresses"),
        "",
        "The other drones and stations, for a radio without multicast.",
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
        "`never` sends no frame off the drone. `always` uses a remote server whenever one can "
        "answer in time, and treats every frame as uncertain.",
        live=True,
    )
    offload_rate_hz: float = parameter(
        Number(0.1, 100), 15.0, "The most keyframes in a second.", live=True
    )
    offload_sure_rate_hz: float = parameter(
        Number(0.01, 100),
        2.0,
        "The keyframe rate while no onboard detection is uncertain.",
        live=True,
    )
    offload_deadline_ms: float = parameter(
        Number(10, 5000), 800.0, "A server's result is discarded if its frame is older.", live=True
    )
    offload_payload: str = parameter(
        Choice("pictures", "features"),
        "pictures",
        "`features` is experimental: it sends the output of `full_model`'s first stage, which is "
        "slower and larger than JPEG.",
    )
    serve: str = parameter(
        Choice("nobody", "self", "peers"),
        "nobody",
        "Whose keyframes this drone runs `full_model` on. With `peers`, its own go first.",
    )


@dataclass(frozen=True)
class ServerSettings:
    full_model: str = parameter(
        Text(),
        "detr-resnet-50",
        "The model to serve: a bundle's folder, an ONNX file or a built-in model's name.",
    )
    full_model_quality: float | None = parameter(
        Number(0, 100, or_auto=True),
        "auto",
        "Drones prefer servers with a higher value. `auto` estimates it from the model's size.",
    )
    class_aliases: tuple[tuple[str, str], ...] = parameter_of(DetectorSettings, "class_aliases")
    backend: str = parameter_of(DetectorSettings, "backend")
    precision: str = parameter_of(DetectorSettings, "precision")
    inference_threads: int | None = parameter_of(DetectorSettings, "inference_threads")
    max_batch: int = parameter(
        Number(1, 64, whole=True), 8, "The largest batch of images that TensorRT runs."
    )
    background_cpu_affinity: frozenset[int] = parameter(Cpus(), "all", "CPUs for `full_model`.")


@dataclass(frozen=True)
class StationSettings:
    second_opinion: str = parameter(
        Text(),
        "auto",
        "The classifier for candidates' pictures: `auto` for the shipped one, a head's JSON file, "
        "or `none`.",
    )
    ray_address: str = parameter(
        Text(),
        "",
        "A Ray cluster at the station, whose actors run the model for every request: `auto`, "
        "`HOST:PORT` or `ray://HOST:PORT`.",
    )
    ray_workers: int | None = parameter(
        Number(1, 256, whole=True, or_auto=True),
        "auto",
        "`auto` is one for each GPU or, without any, for each `inference_threads` CPUs (2). With "
        "`ray_max_workers`, this is the lower bound, and `auto` is 1.",
    )
    ray_max_workers: int | None = parameter(
        Number(1, 256, whole=True, or_auto=True),
        "auto",
        "Lets the workers on `ray_address` grow to this many. `auto` keeps their number fixed.",
    )
    regional_address: str = parameter(
        Text(),
        "",
        "A Ray cluster beyond the uplink, as `ray://HOST:PORT`. It helps the station's own workers "
        "with requests that can bear the delay.",
    )
    regional_workers: int = parameter(
        Number(1, 256, whole=True), 1, "The fewest workers that this station keeps there."
    )
    regional_max_workers: int = parameter(
        Number(1, 256, whole=True), 8, "The most workers that this station takes there."
    )
    target_wait_ms: float = parameter(
        Number(1, 5000),
        100.0,
        "Workers are added when more than 5% of the requests wait longer than this.",
    )
    harvest_folder: str = parameter(
        Text(),
        "",
        "Where to keep hard examples: images on which a drone's model and `full_model` disagree.",
    )
    harvest_quota_mb: float = parameter(
        Number(0.1, 1e6), 1000.0, "Beyond this size, the oldest hard examples are deleted."
    )
