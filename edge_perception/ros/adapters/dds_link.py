"""Carries the mesh's packets over DDS, with a participant of its own on `mesh_domain_id`."""

import struct
import time
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress

import rclpy
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions

from edge_perception.errors import BadFrameError
from edge_perception.mesh.authentication import EVERYONE
from edge_perception.msg import Packet
from edge_perception.ros.runtime.base_node import no_callback
from edge_perception.ros.runtime.qos import qos_profile
from edge_perception.ros.runtime.rclpy_internals import take_all, wait_for
from edge_perception.serialization import cdr
from edge_perception.system.event_loop import start_thread

try:
    from rclpy.event_handler import PublisherEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks

_WAIT_S = 0.2
_BROADCAST_PAUSE_S = 0.06  # waking for each of a swarm's packets costs more than handling it
_MAX_PACKETS_IN_A_ROW = 64  # from one topic


class DdsLink:
    """Implements PacketLink. Each member listens on one topic for all, and on one of its own."""

    receive_pause_s = 0.0

    def __init__(
        self,
        domain: int | None,
        loop: AbstractEventLoop,
        member: int,
        on_packet: Callable[[bytes], None],
    ) -> None:
        self._context = context = rclpy.Context()
        no_signals = SignalHandlerOptions.NO
        rclpy.init(args=[], context=context, domain_id=domain, signal_handler_options=no_signals)
        self.domain_id = context.get_domain_id()
        self._node = Node(
            f"_radio_{member:016x}",
            namespace="/edge_perception",
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._publishers: dict[int, Publisher] = {}
        self.connect(EVERYONE)
        qos = qos_profile("mesh")
        self._subscriptions = [
            self._node.create_subscription(Packet, _topic(recipient), no_callback, qos, raw=True)
            for recipient in (EVERYONE, member)
        ]
        self._on_packet, self._closed = on_packet, False
        self._receiver = start_thread(loop, self._receive)

    def connect(self, member: int) -> None:
        if member not in self._publishers:
            # rclpy's default event handlers would outlive a publisher that is destroyed.
            events = PublisherEventCallbacks(use_default_callbacks=False)
            self._publishers[member] = self._node.create_publisher(
                Packet, _topic(member), qos_profile("mesh_out"), event_callbacks=events
            )

    def disconnect(self, member: int) -> None:
        if member != EVERYONE and (publisher := self._publishers.pop(member, None)):
            self._node.destroy_publisher(publisher)

    def send(self, member: int, packet: bytes) -> bool:
        if publisher := self._publishers.get(member):
            publisher.publish(cdr.message(struct.pack("<I", len(packet)), packet))
        return publisher is not None

    def close(self) -> None:
        self._closed = True
        self._receiver.join()
        self._node.destroy_node()
        self._context.try_shutdown()

    def _receive(self) -> None:
        """Takes this member's own packets at once or after a pause, and broadcasts in batches."""
        (to_all, own), pause_ends = self._subscriptions, 0.0
        while not self._closed:
            pause_s = pause_ends - time.monotonic()
            awaited, wait_s = ([own], pause_s) if pause_s > 0 else ([to_all, own], _WAIT_S)
            is_drained = True
            for subscription in wait_for(self._context, awaited, (), wait_s)[0]:
                taken = list(take_all(subscription, _MAX_PACKETS_IN_A_ROW))
                if len(taken) >= _MAX_PACKETS_IN_A_ROW:
                    is_drained = False
                elif subscription is to_all:
                    pause_ends = time.monotonic() + _BROADCAST_PAUSE_S
                for serialised in taken:
                    packet = b""  # which is counted as malformed
                    with suppress(BadFrameError):
                        packet = bytes(cdr.CdrReader(serialised).octets())
                    self._on_packet(packet)
            if is_drained and (seconds := self.receive_pause_s):
                time.sleep(seconds)


def _topic(member: int) -> str:
    return "/edge_perception/to_all" if member == EVERYONE else f"/edge_perception/to_{member:016x}"
