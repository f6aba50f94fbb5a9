"""The detector's end of the topics that it shares with the `mesh` process."""

import time
from collections.abc import Callable
from contextlib import suppress

from edge_perception.errors import BadFrameError, joined
from edge_perception.metrics.tally import Tally
from edge_perception.msg import Packet
from edge_perception.nodes import packets
from edge_perception.nodes.base import BaseNode, waiting
from edge_perception.nodes.camera_preprocessor import Arrival
from edge_perception.nodes.qos import qos_profile
from edge_perception.pipeline.glimpses import Glimpses
from edge_perception.pipeline.keyframes import Keyframes
from edge_perception.pipeline.verdicts import Verdicts
from edge_perception.rollout.changeover import Changeover
from edge_perception.vision.detections import Detections
from edge_perception.wire import mesh
from edge_perception.wire.mesh import Assignment, Bearing, Labels, Order, Pulse, Verdict

_PULSE_S, _BEARING_STANDS_S = 0.5, 2.0


class MeshTopics:
    """`tidy` is called when a verdict has come."""

    def __init__(
        self,
        node: BaseNode,
        verdicts: Verdicts,
        tidy: Callable[[], None],
        changeover: Changeover | None,
    ) -> None:
        self.alone = False  # a server has been lost, and none has answered since
        self._changeover = changeover
        self._keyframes = Keyframes(verdicts)
        self._node, self._verdicts, self._tidy = node, verdicts, tidy
        qos = qos_profile("offload")
        self._publisher = node.create_publisher(Packet, packets.KEYFRAMES, qos)
        self._glimpses = node.create_publisher(Packet, packets.GLIMPSES, qos_profile("glimpses"))
        self._news = node.create_publisher(Packet, packets.NEWS, qos)
        self.bearing, self._bearing_at = Bearing(True), 0.0
        self._cutter, self._pulse, self._pulse_at = Glimpses(), Pulse(), 0.0
        self._orders = node.create_subscription(
            Packet, packets.ORDERS, self._on_packet, qos, raw=True, callback_group=node.polled
        )
        node.create_subscription(
            Packet, packets.VERDICTS, self._on_packet, qos, raw=True, callback_group=node.urgent
        )

    def read_orders(self) -> None:
        for packet in waiting(self._orders):
            self._on_packet(packet)

    def degraded(self, now: float) -> str:
        lost_position = self.bearing.degraded * (now - self._bearing_at < _BEARING_STANDS_S)
        return joined(self._keyframes.degraded(now), lost_position)

    def offer(self, arrival: Arrival, shown: Detections, labels: Labels, quality: float) -> None:
        """A frame that has been answered goes to the mesh, if that has ordered one."""
        try:
            keyframe = self._keyframes.fill(arrival.frame, arrival.at, shown, labels, quality)
        except BadFrameError as error:
            self._node.warn(f"can't make a keyframe: {error}", about="keyframe")
            return
        if keyframe:
            keyframe = keyframe._replace(age_s=time.monotonic() - arrival.at, trace=arrival.trace)
            packets.publish(self._publisher, mesh.encode(keyframe))

    def share(self, arrival: Arrival, shown: Detections | None, pulse: Callable[[], Pulse]) -> None:
        """What the map needs besides the detections."""
        if not self._glimpses.get_subscription_count():
            return
        if arrival.at - self._pulse_at > _PULSE_S or arrival.frame.size != self._pulse[:2]:
            self._pulse, self._pulse_at = pulse(), arrival.at
            packets.publish(self._glimpses, mesh.encode(self._pulse))
        with suppress(BadFrameError):
            if shown and (glimpse := self._cutter.next(arrival.frame, shown, arrival.at)):
                packets.publish(self._glimpses, mesh.encode(glimpse))

    def tell(self, tally: Tally) -> None:
        if self._news.get_subscription_count():
            packets.publish(self._news, mesh.encode(tally.message()))
            if self._changeover:
                packets.publish(self._news, mesh.encode(self._changeover.standing()))

    def _on_packet(self, serialised: bytes, _info: object = None) -> None:
        try:
            message = mesh.decode(packets.contents(serialised))
            if isinstance(message, Order):
                self._keyframes.order(message, time.monotonic())
                self.alone |= bool(message.degraded)
            elif isinstance(message, Assignment) and self._changeover:
                self._changeover.assign(message)
            elif isinstance(message, Bearing):
                self.bearing, self._bearing_at = message, time.monotonic()
            elif isinstance(message, Verdict) and self._verdicts.receive(message):
                self.alone = False
                self._tidy()
        except mesh.BadMessageError as error:
            self._node.warn(f"a message from the mesh process was dropped: {error}", about="mesh")
