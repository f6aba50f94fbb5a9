"""Has tf2_ros look up transforms. Importing this needs that package."""

import math

import numpy as np
import tf2_ros
from geometry_msgs.msg import TransformStamped
from rclpy.time import Time

from edge_perception.errors import one_line
from edge_perception.mapping.time_series import TIME_JUMP_S, NoPositionError
from edge_perception.mapping.transforms import Link, Transform, TransformTree


class Tf2Tree(TransformTree):
    """Adds what tf2 leaves to its users: holding the newest sample, and limits on age."""

    def __init__(self) -> None:
        super().__init__()
        self._buffer = tf2_ros.Buffer()
        self._newest: dict[str, float] = {}

    def _store(self, child: str, link: Link, stamp: float, values: tuple[float, ...]) -> None:
        super()._store(child, link, stamp, values)
        if link.samples.problem:
            return
        if stamp < self._newest.get(child, -math.inf) - TIME_JUMP_S:
            self._start_again()
        self._newest[child] = stamp
        self._give(child, link, stamp, np.array(values))

    def _start_again(self) -> None:
        """tf2 would refuse every older stamp, and its `clear` may forget what is static."""
        self._buffer, self._newest = tf2_ros.Buffer(), {}
        for child, link in self._links.items():
            if link.is_static and not link.samples.problem:
                self._give(child, link, *link.samples.nearest(0, 0))

    def _give(self, child: str, link: Link, stamp: float, values: np.ndarray) -> None:
        message = TransformStamped(child_frame_id=child)
        message.header.frame_id, message.header.stamp = link.parent, _time(stamp).to_msg()
        offset, turn = message.transform.translation, message.transform.rotation
        offset.x, offset.y, offset.z = map(float, values[:3])
        turn.x, turn.y, turn.z, turn.w = map(float, values[3:] / math.hypot(*values[3:]))
        give = self._buffer.set_transform_static if link.is_static else self._buffer.set_transform
        give(message, "edge_perception")

    def _interpolate(self, reference: str, frame: str, stamp: float, within: float) -> Transform:
        # tf2 would interpolate across a gap of any length, and never holds a sample.
        if any(link.at(stamp, within)[1] for link in self.links_between(reference, frame)):
            return super()._interpolate(reference, frame, stamp, within)
        try:
            found = self._buffer.lookup_transform(reference, frame, _time(stamp)).transform
        except tf2_ros.ExtrapolationException:
            return super()._interpolate(reference, frame, stamp, within)
        except tf2_ros.TransformException as error:
            raise NoPositionError(f"TF: {one_line(error, 200)}") from None
        offset, turn = found.translation, found.rotation
        values = offset.x, offset.y, offset.z, turn.x, turn.y, turn.z, turn.w
        return Transform.of(np.array(values))


def _time(stamp: float) -> Time:
    return Time(nanoseconds=max(0, round(stamp * 1e9)))
