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
        "Subscribe to `image_raw`, or to the topic of this name under it.",
    )
    camera_rotation_deg: int = parameter(
        QuarterTurn(),
        0,
        "The clockwise rotation that makes the picture upright for the model. "
        "Boxes stay in the pixels of the frame as it was published.",
    )
    source: str = parameter(
        Text(), "", "An image, folder, video, camera or bag to read instead of subscribing."
    )
    source_topic: str = parameter(Text(), "", "The image topic, for a bag that has several.")
    source_loop: bool = parameter(Flag(), False, "Start `source` again when it ends.")
    frame_id: str = parameter(
        Text(), "camera", "For frames from `source`. A bag's frames keep their own."
    )


@dataclass(frozen=True)
class DetectorSettings:
    model: str = parameter(
        Text(), "person-aerial", "A bundle's folder, an ONNX file, or a known name."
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
        Number(1, 60_000), 30.0, "The time from a frame's arrival to its answer.", live=True
    )
    max_result_age_ms: float = parameter(
        Number(1, 60_000),
        1000.0,
        "Once the newest frame that the model has seen is older, `fallback_model` answers, or else "
        "no detections are published.",
        live=True,
    )
    fallback_model: str = parameter(
        Text(),
        "auto",
        "What stands in while `model` is too slow, or `none`. `auto` is person-aerial, but `none` "
        "if you have set `max_result_age_ms`.",
    )
    final_exit_rate_hz: float = parameter(
        Number(0.1, 1000),
        4.0,
        "A model with early exits runs to its end at least this often.",
        live=True,
    )
    tracked_share: float = parameter(
        Number(0, 0.95),
        0.0,
        "The share of frames that the model skips and the tracker answers, to save power.",
        live=True,
    )
    tiles: bool = parameter(
        Flag(), False, "Look at a large frame in overlapping tiles, to find small objects."
    )
    tile_scale: float = parameter(
        Number(0.25, 16), 1.0, "A tile's size, as a multiple of the model's input."
    )
    tile_overlap: float = parameter(
        Number(0.05, 0.5), 0.2, "The least that neighbouring tiles share, of a tile's shorter side."
    )
    tile_batch: int = parameter(
        Number(1, 64, whole=True), 4, "How many tiles TensorRT runs at once, if the model can."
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
        "This member's file from `edge-perception keys`. With it, only the fleet is let in, and "
        "only its signed bundles are loaded.",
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
        "Reduce accuracy, within the next three bounds, under load, heat or low battery.",
    )
    min_doubt_share: float = parameter(
        Number(0, 1), 0.5, "How much of the early exit's uncertain range is always kept.", live=True
    )
    max_tracked_share: float = parameter(
        Number(0, 0.95), 0.75, "The highest that `tracked_share` is raised to.", live=True
    )
    min_input_scale: float = parameter(
        Number(0.25, 1), 1.0, "How far the model's input may shrink. Small people are then lost."
    )
    hot_celsius: float = parameter(
        Number(0, 200), 85.0, "From here on, accuracy drops by one level every 5 s.", live=True
    )
    low_battery: float = parameter(
        Number(0, 1), 0.2, "Below this charge, `max_tracked_share` applies.", live=True
    )
    temperature_files: str = parameter(
        Text(), THERMAL_ZONES, "A pattern of files in millidegrees, of which the hottest counts."
    )
