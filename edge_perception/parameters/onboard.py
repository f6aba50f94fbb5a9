"""The parameters of the two nodes in the `onboard` process."""

from dataclasses import dataclass

from edge_perception.parameters.declaration import parameter
from edge_perception.parameters.kinds import (
    Choice,
    Cpus,
    Flag,
    NamePairs,
    Names,
    Number,
    QuarterTurn,
    Text,
)
from edge_perception.system.vitals import THERMAL_ZONES


@dataclass(frozen=True)
class CameraSettings:
    image_transport: str = parameter(
        Choice("raw", "compressed", "ffmpeg", "foxglove"),
        "raw",
        "`raw` subscribes to `image_raw`, and the others to `image_raw/TRANSPORT`.",
    )
    camera_rotation_deg: int = parameter(
        QuarterTurn(),
        0,
        "The clockwise rotation that makes the image upright for the model. Boxes stay in the "
        "pixels of the unrotated frame.",
    )
    source: str = parameter(
        Text(), "", "An image, folder, video, camera or bag to read instead of subscribing."
    )
    source_topic: str = parameter(Text(), "", "The image topic, for a bag that has several.")
    source_loop: bool = parameter(Flag(), False, "Start `source` again when it ends.")
    frame_id: str = parameter(
        Text(), "camera", "The `frame_id` of frames from `source`. A bag's frames keep their own."
    )


@dataclass(frozen=True)
class DetectorSettings:
    model: str = parameter(
        Text(), "person-aerial", "A bundle's folder, an ONNX file, or a built-in model's name."
    )
    backend: str = parameter(
        Choice("auto", "tensorrt", "openvino", "onnxruntime"),
        "auto",
        "`auto` takes TensorRT where it works, else the fastest on the CPU.",
    )
    precision: str = parameter(
        Choice("auto", "int8", "fp16", "bf16", "fp32"),
        "auto",
        "`auto` is `fp16` on TensorRT, and the fastest on the CPU.",
    )
    classes: tuple[str, ...] = parameter(Names(), "all", "The labels to keep.", live=True)
    class_aliases: tuple[tuple[str, str], ...] = parameter(
        NamePairs(), "", "Labels that count as another class. Set it under `/**`, for every node."
    )
    publish_aliases: bool = parameter(
        Flag(), False, "Publish the names from `class_aliases` instead of the model's own."
    )
    score_threshold: float | None = parameter(
        Number(0, 1, or_auto=True),
        "auto",
        "The lowest score that is published. `auto` takes the model's own.",
        live=True,
    )
    deadline_ms: float = parameter(
        Number(1, 60_000), 30.0, "The time allowed from a frame's arrival to its answer.", live=True
    )
    max_result_age_ms: float = parameter(
        Number(1, 60_000),
        1000.0,
        "If the model's newest result is older than this, `fallback_model` answers, or nothing is "
        "published.",
        live=True,
    )
    fallback_model: str = parameter(
        Text(),
        "auto",
        "The model that answers while `model` is too slow, or `none`. `auto` is person-aerial, or "
        "`none` if you set `max_result_age_ms`.",
    )
    final_exit_rate_hz: float = parameter(
        Number(0.1, 1000),
        4.0,
        "A model with an early exit runs its final stage at least this often.",
        live=True,
    )
    whole_frame_rate_hz: float = parameter(
        Number(1, 1000),
        8.0,
        "On a CPU, such a model processes the whole frame at least this often, and only regions "
        "of interest in between. Above the camera's rate, it processes every frame whole.",
        live=True,
    )
    tracked_share: float = parameter(
        Number(0, 0.95),
        0.0,
        "The share of frames that the model skips and the tracker answers, to save power.",
        live=True,
    )
    tiles: bool = parameter(
        Flag(), False, "Split a large frame into overlapping tiles, to find small objects."
    )
    tile_scale: float = parameter(
        Number(0.25, 16), 1.0, "A tile's size, as a multiple of the model's input."
    )
    tile_overlap: float = parameter(
        Number(0.05, 0.5), 0.2, "The minimum overlap of tiles, as a share of their shorter side."
    )
    tile_batch: int = parameter(
        Number(1, 64, whole=True), 4, "How many tiles TensorRT runs at once, if the model can."
    )
    max_tile_wait_ms: float = parameter(
        Number(1, 60_000),
        5000.0,
        "With tiles, `degraded` is set if any ground in view has waited longer for the model.",
    )
    cpu_affinity: frozenset[int] = parameter(
        Cpus(), "all", "CPUs for the frame path, DDS, and a model that fits the deadline."
    )
    background_cpu_affinity: frozenset[int] = parameter(
        Cpus(), "all", "CPUs for a model that doesn't fit the deadline."
    )
    inference_threads: int | None = parameter(
        Number(1, 256, whole=True, or_auto=True),
        "auto",
        "The model's threads. `auto` is one for each CPU that it may use, up to 8.",
    )
    realtime_priority: int = parameter(
        Number(0, 99, whole=True), 0, "SCHED_FIFO priority for the frame path; 0 turns it off."
    )
    key_file: str = parameter(
        Text(),
        "",
        "This machine's file from `edge-perception keys`. It restricts the mesh to the fleet, and "
        "models to signed ones.",
    )


@dataclass(frozen=True)
class LifecycleSettings:
    autostart: bool = parameter(
        Flag(), True, "Configure and activate at the start. Turn it off for a lifecycle manager."
    )


@dataclass(frozen=True)
class GovernorSettings:
    governor: bool = parameter(
        Flag(),
        True,
        "Reduce accuracy under CPU load, heat or a low battery.",
    )
    min_doubt_share: float = parameter(
        Number(0, 1),
        0.5,
        "The share of the early exit's uncertain range that the governor must keep.",
        live=True,
    )
    max_tracked_share: float = parameter(
        Number(0, 0.95), 0.75, "The highest `tracked_share` that the governor may set.", live=True
    )
    min_input_scale: float = parameter(
        Number(0.25, 1),
        1.0,
        "How far the governor may shrink the model's input, which loses small people.",
    )
    hot_celsius: float = parameter(
        Number(0, 200),
        85.0,
        "Above this temperature, accuracy drops by one level every 5 s.",
        live=True,
    )
    low_battery: float = parameter(
        Number(0, 1), 0.2, "Below this charge, `max_tracked_share` applies.", live=True
    )
    temperature_files: str = parameter(
        Text(),
        THERMAL_ZONES,
        "A glob of files with temperatures in millidegrees. The hottest counts.",
    )
