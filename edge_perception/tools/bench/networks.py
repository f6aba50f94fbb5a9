"""CPU pinning, and network namespaces with emulated radio links between them. Needs root.

Debian's vde-switch and vde-wirefilter delay and drop packets, and the kernel limits the rate.
"""

import ctypes
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_perception.errors import UserError
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.processes import running

NEAR_ADDRESS, FAR_ADDRESS = "10.77.0.1", "10.77.0.2"
_CLONE_NEWNET = 0x40000000
_TOOLS = {"ip": "iproute2", "vde_switch": "vde-switch", "wirefilter": "vde-wirefilter"}


def two_cpus() -> tuple[int, int]:
    if len(cpus := sorted(usable_cpus())) < 2:
        raise UserError("this study needs two CPUs")
    return cpus[0], cpus[-1]


@contextmanager
def pinned(cpu: int) -> Iterator[None]:
    """Keeps this thread, and all that it starts, on one CPU."""
    before = usable_cpus()
    os.sched_setaffinity(0, [cpu])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def enter_own_network() -> None:
    """Moves this thread into a namespace with only loopback, where DDS may safely multicast."""
    _require("ip")
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise UserError(f"can't make a network namespace: {os.strerror(ctypes.get_errno())}")
    _run("ip link set lo up")
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"
    os.environ.pop("ROS_LOCALHOST_ONLY", None)


class RadioLink(ExitStack):
    """A link from this namespace, or from the far end of `previous`, to a new namespace.

    A command runs at the far end when it is prefixed with `far_prefix`.
    """

    def __init__(self, previous: "RadioLink | None" = None) -> None:
        super().__init__()
        self._previous = previous
        self._number: int = previous._number + 1 if previous else 0

    def __enter__(self) -> "RadioLink":
        _require(*_TOOLS)
        folder, number = Path(self.enter_context(TemporaryDirectory())), self._number
        self._pid: int = self.enter_context(running("unshare", "-n", "sleep", "infinity")).pid
        self.far_prefix: list[str] = ["nsenter", "-t", str(self._pid), "-n"]
        hub, control = folder / "hub", folder / "control"
        near, far = f"near{number}", f"far{number}"
        _run(f"ip tuntap add {near} mode tap", f"ip tuntap add {far} mode tap")
        for command in (
            ("vde_switch", "--hub", "--tap", near, "--sock", hub),
            ("wirefilter", "-v", f"{hub}:tap://{far}", "-M", control),
        ):
            self.enter_context(running(*command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL))
            time.sleep(1)
        self._control = self.enter_context(socket.socket(socket.AF_UNIX))
        self._control.connect(str(control))
        _run(f"ip link set {far} netns {self._pid}")
        self._prefixes = {near: "", far: " ".join(self.far_prefix)}
        if self._previous:
            _run(f"ip link set {near} netns {self._previous._pid}")
            self._prefixes[near] = " ".join(self._previous.far_prefix)
        for host, (device, prefix) in enumerate(self._prefixes.items(), 1):
            _run(
                f"{prefix} ip address add 10.77.{number}.{host}/24 dev {device}",
                f"{prefix} ip link set lo up",
                f"{prefix} ip link set {device} up",
                f"{prefix} ip route replace 224.0.0.0/4 dev {device}",
            )
        return self

    def set(self, delay: str = "0", loss: float = 0, mbit_s: float = 100) -> None:
        """Sets both directions. `delay` is in ms, such as 100+20, and `loss` in percent."""
        for command in (f"delay {delay}", f"loss {loss}"):
            self._control.sendall(f"{command}\n".encode())
            answer = b""
            while b"1000 Success" not in answer:
                answer += self._control.recv(4096)
        rate = f"root tbf rate {mbit_s}mbit burst {max(3000, mbit_s * 500)} latency 300ms"
        for device, prefix in self._prefixes.items():
            _run(f"{prefix} tc qdisc replace dev {device} {rate}")


def _require(*tools: str) -> None:
    if missing := [_TOOLS[tool] for tool in tools if not shutil.which(tool)]:
        raise UserError(f"this study needs: apt install {' '.join(missing)}")


def _run(*commands: str) -> None:
    for command in commands:
        subprocess.run(command.split(), check=True)
