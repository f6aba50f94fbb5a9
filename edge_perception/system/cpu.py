"""What the CPU says of itself."""

import platform
import re
from contextlib import suppress
from pathlib import Path


def cpu_name() -> str:
    return next(iter(_facts("model name")), platform.machine())


def cpu_flags() -> set[str]:
    return {flag for line in _facts("flags|Features") for flag in line.split()}


def cpu_identity() -> str:
    """The same on CPUs that can share compiled code."""
    return "\n".join([platform.machine(), *_facts("model name|flags|Features|CPU part")])


def int8_sums_overflow() -> bool:
    """Without VNNI, x86 adds pairs of 8-bit products in 16 bits."""
    return platform.machine() == "x86_64" and not cpu_flags() & {"avx_vnni", "avx512_vnni"}


def _facts(names: str) -> list[str]:
    with suppress(OSError):
        text = Path("/proc/cpuinfo").read_text()
        return sorted(set(re.findall(rf"^(?:{names})\s*: ?(.*)", text, re.MULTILINE)))
    return []
