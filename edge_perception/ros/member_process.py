"""The processes that are members of the mesh: `mesh`, `ground-station` and operators' commands."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import cv2
from rclpy.executors import SingleThreadedExecutor

from edge_perception.agent.drone import MeshAgent
from edge_perception.agent.member import MemberContext, MeshMember
from edge_perception.agent.station import StationAgent
from edge_perception.parameters.mesh import MeshSettings
from edge_perception.ros.adapters.diagnostics import DIAGNOSTICS_PERIOD_S, DiagnosticsPublisher
from edge_perception.ros.adapters.rejoining_link import RejoiningLink
from edge_perception.ros.nodes.ground_station import GroundStationNode
from edge_perception.ros.nodes.offload_selector import OffloadSelectorNode
from edge_perception.ros.nodes.peer_exchange import PeerExchangeNode
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.context import rmw_name, ros_context
from edge_perception.ros.runtime.unused_parameters import warn_of_unused_parameters
from edge_perception.system.address_watch import AddressWatch
from edge_perception.system.dds import plan_mesh_dds, stays_on_this_machine
from edge_perception.system.dds_discovery import DiscoveryScope
from edge_perception.system.event_loop import every, run_loop, start_thread
from edge_perception.system.health import Health

NodeType = TypeVar("NodeType", bound=BaseNode)
_SCOPE_VARIABLE = "EDGE_PERCEPTION_MESH_REACH"
_GIL_SWITCH_INTERVAL_S, _SPIN_S = 0.001, 2.0
_DRONE_NICENESS = 5  # a lower priority than `onboard`'s


def run_mesh(arguments: Sequence[str], stop: threading.Event) -> None:
    with _MemberProcess(arguments, stop) as process:
        selector = process.add_node(OffloadSelectorNode)
        context = process.member_context(selector)
        exchange = process.add_node(PeerExchangeNode)
        os.nice(_DRONE_NICENESS)
        agent = MeshAgent(
            context, selector.settings, exchange.settings, selector.ipc.send, exchange
        )
        selector.connect(agent)
        exchange.connect(agent)
        process.callback(exchange.vehicle.close)

        def map_health() -> Health:
            return Health.merged(agent.map_health(), exchange.vehicle.health())

        process.run(agent, {exchange: map_health}, {exchange: agent.camera_health})


def run_ground_station(arguments: Sequence[str], stop: threading.Event) -> None:
    with _MemberProcess(arguments, stop) as process:
        node = process.add_node(GroundStationNode)
        agent = StationAgent(process.member_context(node), node.settings, node.targets.publish)
        node.search.connect(agent.search)
        process.run(agent)


def run_operator(
    make_client: Callable[[MemberContext, Callable[[], None]], MeshMember],
    arguments: Sequence[str],
    stop: threading.Event,
) -> None:
    with _MemberProcess(arguments, stop) as process:
        node = process.add_node(partial(BaseNode, "operator"))
        process.run(make_client(process.member_context(node), stop.set))


class _MemberProcess(ExitStack):
    """Runs a member on an asyncio loop, and its nodes' executor on another thread."""

    def __init__(self, arguments: Sequence[str], stop: threading.Event) -> None:
        super().__init__()
        cv2.setNumThreads(1)
        sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
        self._arguments, self._stop, self._nodes = arguments, stop, list[Any]()
        self._loop, self._environment = asyncio.new_event_loop(), dict(os.environ)
        self._scope = DiscoveryScope.parse(os.getenv(_SCOPE_VARIABLE, ""))
        self._is_local = stays_on_this_machine(self._scope)
        self._watch = AddressWatch(self._scope)
        self._addresses = self._watch.addresses()  # before DDS reads them, so that none is missed
        self._dds = plan_mesh_dds(rmw_name(), self._scope._replace(peers=self._addresses.peers))
        self.enter_context(ros_context(arguments, self._dds))

    def add_node(self, make: Callable[[Sequence[str]], NodeType]) -> NodeType:
        self._nodes.append(node := make(self._arguments))
        self.callback(node.destroy_node)
        return node

    def member_context(self, node: BaseNode) -> MemberContext:
        """Declares the mesh's parameters, and restarts the process if DDS must change for them."""
        settings = node.declare_settings(MeshSettings())
        if (scope := DiscoveryScope(settings.mesh_interface, settings.mesh_peers)) != self._scope:
            # Fast DDS reads its profile once, and by then a node must exist to read the parameters.
            self.close()
            environment = self._environment | {_SCOPE_VARIABLE: str(scope)}
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)

        def open_link(member: int, on_packet: Callable[[bytes], None]) -> RejoiningLink:
            self._link = link = RejoiningLink(
                settings.mesh_domain_id, self._loop, member, on_packet
            )
            if not self._is_local:
                link.follow(self._watch, self._addresses, scope, self._environment, node)
            return link

        return MemberContext(settings, node.get_namespace().strip("/"), self._loop, open_link, node)

    def run(
        self,
        member: MeshMember,
        others: Mapping[BaseNode, Callable[[], Health]] = {},
        cameras: Mapping[BaseNode, Callable[[], Mapping[str, Health]]] = {},
    ) -> None:
        """The first node reports the member's health, and `others` their own and their cameras'."""
        self.callback(member.close)
        diagnostics = DiagnosticsPublisher(self._nodes[0])
        dds = Health({"dds": self._dds.summary}, warning=self._dds.problem)

        def publish_diagnostics() -> None:
            if (link := self._link.health).warning:
                self._nodes[0].warn(link.warning)
            healths = {self._nodes[0]: Health.merged(link, member.health(), dds)}
            healths |= {node: get_health() for node, get_health in others.items()}
            for node, health in healths.items():
                if health.error:
                    node.warn(health.error)
            diagnostics.publish(healths, {node: by_name() for node, by_name in cameras.items()})

        every(self._loop, DIAGNOSTICS_PERIOD_S, publish_diagnostics)
        warn_of_unused_parameters(self._nodes, self._arguments)
        executor = SingleThreadedExecutor()
        for node in self._nodes:
            executor.add_node(node)
        self.callback(start_thread(self._loop, partial(self._spin, executor)).join)
        self.callback(executor.wake)
        self.callback(self._stop.set)
        run_loop(self._loop, self._stop)

    def _spin(self, executor: SingleThreadedExecutor) -> None:
        while not self._stop.is_set():
            executor.spin_once(_SPIN_S)
