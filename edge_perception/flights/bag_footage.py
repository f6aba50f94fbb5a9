"""A bag's frames, placed by its own pose, fix, calibration and TF."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.standard_messages import StandardReader
from edge_perception.errors import BadFrameError, UserError
from edge_perception.flights import footage
from edge_perception.flights.footage import Footage, Shot
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.photo_tags import is_thermal
from edge_perception.flights.poses import CameraPose
from edge_perception.flights.telemetry import Size, Telemetry
from edge_perception.flights.vehicle_camera import LEVEL, Reader, Report, VehicleCamera, VehicleLog
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.imaging.frame import EncodedFrame, Header
from edge_perception.mapping.navigation import Navigation
from edge_perception.recordings.bags import Bag
from edge_perception.recordings.navigation_topics import (
    INPUTS,
    TF_TOPICS,
    TF_TYPE,
    navigation_topics,
)

_TYPES = get_typestore(Stores.ROS2_HUMBLE)
_YEAR_2001 = 1e9  # an earlier stamp counts from a boot, or a simulation's start


def bag_footage(bag: Bag, options: FlightOptions) -> Footage:
    first = next(iter(bag))
    header, start_s, size = first.header or Header(), first.time_s, first.decoded.size
    camera = VehicleCamera(_navigation_log(bag, options), options, header.frame_id)
    lens = Telemetry(calibration=_calibration(bag, size))

    def shots(from_s: float) -> Iterator[Shot]:
        due_s = from_s
        for frame in bag.undecoded_frames():
            if (time_s := frame.time_s - start_s) >= due_s:
                due_s = time_s + footage.min_gap_s(options.fps)
                try:
                    shot = footage.decoded_shot(time_s, frame.picture())
                except BadFrameError as error:
                    shot = Shot(time_s, size, EncodedFrame.damaged(header, 0, str(error)).picture)
                stamp = frame.header.stamp_ns / 1e9 if frame.header else None
                yield shot._replace(problem=frame.problem, stamp=stamp)

    def pose(time_s: float, size: Size, stamp: float | None) -> CameraPose:
        return camera.pose(start_s + time_s, stamp or start_s + time_s, size, lens)

    fps = footage.sampled_fps(bag.fps, options.fps)
    return Footage(
        bag.name,
        footage.identity_of(*bag.files) + bag.topic,
        header.stamp_ns / 1e9 if header.stamp_ns / 1e9 > _YEAR_2001 else start_s,
        shots,
        pose,
        pixels=math.prod(size),
        count=math.ceil((bag.count or 1) * fps / bag.fps),
        fps=fps,
        rotation_deg=options.rotation,
        is_thermal=is_thermal(bag.topic, size),
    )


def _navigation_log(bag: Bag, options: FlightOptions) -> VehicleLog:
    topics = navigation_topics(bag, {"pose": options.pose_topic, "fix": options.fix_topic})
    for name in ("pose", "fix"):
        if name not in topics:
            bag.warn(f"{bag.name} has no {INPUTS[name][0]} for the {name}, and so no positions")
    gimbal = "none" if options.gimbal in ("", LEVEL) else options.gimbal
    if "gimbal_orientation" in topics and gimbal == "none" and options.camera_pitch is None:
        raise UserError(
            f"what is {topics['gimbal_orientation']} relative to? Give --gimbal body, heading or "
            "enu; or --camera-pitch, for a camera that isn't on that gimbal"
        )
    kinds = {topic: name for name, topic in topics.items()}
    if options.camera_pitch is None and gimbal == "none":
        kinds |= {topic: topic for topic in TF_TOPICS}
    reports = [Report(ns / 1e9, kinds[topic], data) for topic, ns, data in bag.messages(kinds)]
    is_ardupilot = topics.get("pose", "").endswith("/pose/filtered")
    return VehicleLog(bag.name, reports, partial(_new_reader, is_ardupilot), gimbal=gimbal)


def _new_reader(is_ardupilot: bool, inputs: VehicleInputs, navigation: Navigation) -> Reader:
    standard = StandardReader(inputs, is_ardupilot)

    def read(report: Report) -> None:
        time_s, kind, data = report
        if kind == "pose":
            standard.on_pose(data, time_s)
        elif kind == "fix":
            standard.on_fix(data, time_s)
        elif kind == "range":
            standard.on_range(_message(data, INPUTS[kind][0]), time_s)
        elif kind == "gimbal_orientation":
            message = _message(data, INPUTS[kind][0])
            navigation.gimbal.add(_stamp(message), *_values(message.quaternion))
        else:
            for each in _message(data, TF_TYPE).transforms:
                values = _values(each.transform.translation) + _values(each.transform.rotation)
                stamp = None if kind == "/tf_static" else _stamp(each)
                frames = each.header.frame_id, each.child_frame_id
                navigation.mount.transforms.add(*frames, stamp, *values)

    return read


def _calibration(bag: Bag, size: Size) -> CameraCalibration | None:
    if data := bag.camera_info():
        with suppress(UserError):  # as when a driver publishes zeros
            info = _message(data, "sensor_msgs/msg/CameraInfo")
            window = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
            stated = (info.width, info.height) if info.width else size
            return CameraCalibration.of(
                stated, info.k, info.distortion_model, info.d, window, info.p
            )
    return None


def _message(data: bytes, kind: str) -> Any:
    try:
        return _TYPES.deserialize_cdr(data, kind)
    except (SerdeError, AssertionError, ValueError) as error:
        raise BadFrameError(str(error)) from None


def _stamp(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def _values(vector: Any) -> list[float]:
    return [getattr(vector, axis) for axis in "xyzw" if hasattr(vector, axis)]
