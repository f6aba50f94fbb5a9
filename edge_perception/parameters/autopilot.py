"""The parameters that say where a drone's pose, fix, range and battery come from."""

from dataclasses import dataclass

from edge_perception.parameters.declaration import parameter
from edge_perception.parameters.kinds import Choice, Number, Text


@dataclass(frozen=True)
class BatterySettings:
    battery_id: str = parameter(
        Text(),
        "",
        "Which of several batteries powers the motors. By default the lowest-numbered.",
    )


@dataclass(frozen=True)
class AutopilotSettings:
    autopilot: str = parameter(
        Choice("topics", "px4", "ardupilot", "mavlink"),
        "topics",
        "The source of pose, fix and battery: topics of those names, PX4's or ArduPilot's DDS "
        "topics, or `mavlink_url`.",
    )
    autopilot_prefix: str = parameter(
        Text(),
        "",
        "The prefix of the autopilot's topics. By default `fmu/out` or `ap`, in the drone's "
        "namespace.",
    )
    mavlink_url: str = parameter(
        Text(),
        "",
        "`/dev/ttyTHS1:921600`, `udpin:HOST:PORT`, `udpout:HOST:PORT` or `tcp:HOST:PORT`. Unless "
        "`autopilot` is `mavlink`, it gives only gimbals and zoom.",
    )
    mavlink_system_id: int = parameter(
        Number(0, 255, whole=True),
        0,
        "The autopilot's id, on a link with several. 0 takes the only one.",
    )
    range_max_m: float | None = parameter(
        Number(0, 10_000, or_auto=True),
        "auto",
        "The rangefinder's maximum range. `auto` is what it reports, and 0 turns it off.",
    )
