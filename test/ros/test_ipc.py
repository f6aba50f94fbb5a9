"""The typed topics between a drone's two processes."""

import msgspec
import pytest
from edge_perception.msg import KeyframeRequest
from rclpy.serialization import deserialize_message, serialize_message

from edge_perception import ipc
from edge_perception.ros.adapters.ipc_topics import from_ros, to_ros

MESSAGES = [
    ipc.KeyframeRequest(1 << 40, 640, 1 << 62, 0.75, 80, 0, "lost the server"),
    ipc.Keyframe(1, 1 << 48, 0.01, ("person", "Fuß"), 3, 64, 48, "ab", b"\xff\xd8", "t", (1, 2)),
    ipc.RemoteResult(1 << 48, "base", 0.5, ("person",), (0, 0, 0.5, 0.25, 1, 0), "t"),
    ipc.DetectorStatus(640, 480, "mount", "model", "hash", "track", 9.4, "why"),
    ipc.TrackThumbnail(7, b"\xff\xd8"),
    ipc.ModelLooks(640, 480, 0.5, (16, 32), (0.25, 0.5), "why", (1.5,), (0, 0, 640, 480)),
    ipc.CameraState(False, "why"),
    ipc.DetectorMetrics(
        "m", "h", ("paused",), (True,), ("none",), (3,), ("total",), (1, 2), (0.5,)
    ),
    ipc.RolloutAssignment(1 << 30, True, "pass"),
    ipc.RolloutStatus(1 << 30, "flying", "pass", "detail", "model", "hash"),
]


@pytest.mark.parametrize("kind", (ipc.ToMesh | ipc.ToOnboard).__args__)
def test_each_message_arrives_whole(kind):
    [message] = (each for each in MESSAGES if type(each) is kind)
    sent = to_ros(message)
    assert tuple(sent.get_fields_and_field_types()) == kind.__struct_fields__
    assert from_ros(deserialize_message(serialize_message(sent), type(sent)), kind) == message


def test_a_value_that_would_crash_the_frame_path_is_refused():
    with pytest.raises(msgspec.ValidationError, match="scale"):
        from_ros(KeyframeRequest(scale=float("nan")), ipc.KeyframeRequest)


def test_any_text_can_be_sent_and_arrives_short_and_printable():
    sent = to_ros(ipc.DetectorStatus(degraded="caf\udce9\n" + "x" * 1000))
    assert deserialize_message(serialize_message(sent), type(sent)).degraded == "caf??" + "x" * 295
