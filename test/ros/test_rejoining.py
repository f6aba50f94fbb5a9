"""A drone whose address comes late and then changes, in network namespaces joined by veth."""

import os
import shutil
import subprocess

import pytest

from support.commands import COMMAND
from support.rig import rules

LOCAL_ONLY = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"


class Host:
    def __init__(self, rig):
        script = "ip link set lo up && echo ready && exec sleep infinity"
        holder = rig.start(["unshare", "-n", "sh", "-c", script])
        rig.until(lambda: holder.log)
        if "ready" not in holder.log:
            pytest.skip(f"can't make a network namespace: {holder.log}")
        self._rig, self.pid = rig, holder.popen.pid
        self._prefix = ["nsenter", "-t", str(self.pid), "-n"]

    def ip(self, *commands):
        for command in commands:
            subprocess.run([*self._prefix, "ip", *command.split()], check=True)

    def member(self, distro, **parameters):
        environment = {name: value for name, value in os.environ.items() if name not in LOCAL_ONLY}
        command = [*self._prefix, *COMMAND, "mesh", "--ros-args", *rules(parameters)]
        return self._rig.start(command, env=environment | {"ROS_DISTRO": distro})


@pytest.mark.skipif(not shutil.which("ip"), reason="iproute2 is not installed")
def test_a_drone_follows_its_address_and_members_tell_their_distributions(rig):
    ground, air = Host(rig), Host(rig)
    ground.ip(f"link add radio type veth peer name radio netns {air.pid}", "link set radio up")
    ground.ip("address add 10.77.0.1/24 dev radio")
    air.ip("link set radio up")
    drone = air.member("humble", drone_id="scout")
    rig.until(lambda: "off the mesh: this machine has no network address" in drone.log)
    air.ip("address add 10.77.0.2/24 dev radio")
    rig.until(lambda: "anew, from radio (10.77.0.2)" in drone.log)
    air.ip("address flush dev radio", "address add 10.77.0.3/24 dev radio")
    rig.until(lambda: "anew, from radio (10.77.0.3)" in drone.log)
    base = ground.member("jazzy", drone_id="base")
    rig.until(
        lambda: "scout runs ROS 2 humble" in base.log and "base runs ROS 2 jazzy" in drone.log
    )
    drone.popen.terminate()
    assert (rig.exit_status(drone), "Traceback" in drone.log) == (0, False)
