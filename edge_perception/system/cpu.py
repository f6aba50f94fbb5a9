"""The CPU's model, features and cores."""

import platform
import re
from contextlib import suppress
from pathlib import Path

CPU_FOLDER = Path("/sys/devices/system/cpu")


def offline_cpus() -> list[int]:
    """The cores that are fitted but switched off, as by a Jetson's power mode."""
    switches = CPU_FOLDER.glob("cpu[0-9]*/online")
    return sorted(int(each.parent.name[3:]) for each in switches if not int(each.read_text()))


def cpu_name() -> str:
    return next(iter(_cpuinfo("model name")), platform.machine())


def cpu_flags() -> set[str]:
    return {flag for line in _cpuinfo("flags|Features") for flag in line.split()}


def cpu_identity() -> str:
    """Returns a cache key that is the same on CPUs that can share compiled code."""
    return "\n".join([platform.machine(), *_cpuinfo("model name|flags|Features|CPU part")])


def int8_sums_overflow() -> bool:
    """Returns whether INT8 can saturate: without VNNI, x86 adds pairs of products in 16 bits."""
    return platform.machine() == "x86_64" and not cpu_flags() & {"avx_vnni", "avx512_vnni"}


def _cpuinfo(names: str) -> list[str]:
    with suppress(OSError):
        text = Path("/proc/cpuinfo").read_text()
        return sorted(set(re.findall(rf"^(?:{names})\s*: ?(.*)", text, re.MULTILINE)))
    return []
