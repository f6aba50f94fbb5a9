"""Recorded flights over drawn ground, whose people lie at known places. Red is a person.

The geometry is written out here, so that it checks the product's.
"""

import math
import threading
from datetime import datetime, timedelta, timezone
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import pymap3d
from PIL import Image
from rosbags.rosbag2 import Writer

from edge_perception.flights.detectors import ModelOptions
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.search import FlightSearch
from edge_perception.parameters.onboard import DetectorSettings
from support.bags import STORE, image_message
from support.scenes import texture

ORIGIN = -34.6, -58.4  # south and west, and a valid place in either order
START = datetime(2021, 6, 5, 14, 30, tzinfo=timezone.utc)
SIZE, FOCAL_35MM, FOCAL = (480, 360), 24, 24 * 600 / 43.267
FOV = math.degrees(2 * math.atan(SIZE[0] / 2 / FOCAL))
PERSON = 6.0, -3.0  # metres east and north
_PER_M, _HALF_M = 10, 60


class Camera(NamedTuple):
    east: float = 0
    north: float = 0
    height: float = 25
    heading: float = 0  # clockwise from north
    pitch: float = 90  # downwards

    @property
    def place(self):
        return tuple(map(float, pymap3d.enu2geodetic(self.east, self.north, 0, *ORIGIN, 0)[:2]))


@cache
def _ground(people):
    side = 2 * _HALF_M * _PER_M
    ground = cv2.cvtColor(texture(side, side, 5), cv2.COLOR_GRAY2BGR)
    for east, north in people:
        x, y = round((_HALF_M + east) * _PER_M), round((_HALF_M - north) * _PER_M)
        ground[y - 4 : y + 4, x - 4 : x + 4] = 0, 0, 255
    return ground


def view(camera, people=(PERSON,)):
    heading, pitch = np.radians([camera.heading, camera.pitch])
    level = np.array([np.sin(heading), np.cos(heading), 0])
    forward = level * np.cos(pitch) - (0, 0, np.sin(pitch))
    right = np.array([np.cos(heading), -np.sin(heading), 0])
    axes = np.array([right, np.cross(forward, right), forward])
    lens = np.array([[FOCAL, 0, SIZE[0] / 2 - 0.5], [0, FOCAL, SIZE[1] / 2 - 0.5], [0, 0, 1]])
    corner = -_HALF_M - camera.east, _HALF_M - camera.north, -camera.height
    offsets = np.column_stack([(1 / _PER_M, 0, 0), (0, -1 / _PER_M, 0), corner])
    return cv2.warpPerspective(_ground(tuple(people)), lens @ axes @ offsets, SIZE)


def write_photo(path, camera, seconds=0, people=(PERSON,), turn=0, orientation=1, **changes):
    """`changes` replace tags, and None leaves one out. `turn` rotates the stored pixels."""
    tags = {
        "RelativeAltitude": camera.height,
        "AbsoluteAltitude": camera.height + 100,
        "GimbalYawDegree": camera.heading,
        "GimbalPitchDegree": -camera.pitch,
        "GimbalRollDegree": 0,
        "place": camera.place,
        "focal": FOCAL_35MM,
    } | changes
    exif = Image.Exif()
    exif[0x0112], exif[0x0110] = orientation, tags.pop("model", "FC0")
    exif[0x8769] = {0x9003: f"{START + timedelta(seconds=seconds):%Y:%m:%d %H:%M:%S}"} | (
        {0xA405: focal} if (focal := tags.pop("focal")) else {}
    )
    if place := tags.pop("place"):
        parts = [(int(d), int(d % 1 * 60), d * 3600 % 60) for d in map(abs, place)]
        exif[0x8825] = {1: "NS"[place[0] < 0], 2: parts[0], 3: "EW"[place[1] < 0], 4: parts[1]}
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.ascontiguousarray(np.rot90(view(camera, people), turn)[..., ::-1])
    Image.fromarray(pixels).save(path, "JPEG", exif=exif, quality=90)
    fields = " ".join(f'drone-dji:{k}="{v:+.2f}"' for k, v in tags.items() if v is not None)
    xmp = f"http://ns.adobe.com/xap/1.0/\0<rdf:RDF><rdf:Description {fields}/></rdf:RDF>".encode()
    segment = b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", segment + b"\xff\xdb", 1))
    return path


def pass_at(seconds, pitch=90):
    """A flight east over the person, at 8 m/s."""
    return Camera(
        east=-8 + 8 * seconds - 25 / math.tan(math.radians(pitch)), heading=90, pitch=pitch
    )


def write_video(path, cameras, fps=5):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), fps, SIZE)
    for camera in cameras:
        writer.write(view(camera))
    writer.release()
    return path


def write_subtitles(path, texts, fps=5):
    def timecode(number):
        return f"00:00:{number / fps:06.3f}".replace(".", ",")

    cues = (f"{n + 1}\n{timecode(n)} --> {timecode(n + 1)}\n{t}\n" for n, t in enumerate(texts))
    path.write_text("\n".join(cues), encoding="utf-8")
    return path


def write_flight_bag(path, seconds=3.0, prefix="/mavros", has_tf=False, people=(PERSON,)):
    """A level vehicle whose camera looks straight down, with poses at 20 Hz and frames at 10."""

    def new(kind, *fields):
        return STORE.types[kind.replace("/", "/msg/")](*fields)

    with Writer(path, version=8) as writer:
        connections = {}

        def write(topic, message):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=STORE)
            writer.write(connections[topic], stamp_ns, STORE.serialize_cdr(message, kind))

        for step in range(round(seconds * 20)):
            camera, stamp_ns = pass_at(step / 20), round(START.timestamp() * 20 + step) * 50_000_000
            image = image_message(view(camera, people), stamp_ns, compressed=True)
            header = new("std_msgs/Header", image.header.stamp, "map")
            position = new("geometry_msgs/Point", camera.east, camera.north, camera.height)
            pose = new("geometry_msgs/Pose", position, new("geometry_msgs/Quaternion", 0, 0, 0, 1))
            for name in ("local_position/pose", "setpoint_position/local"):
                write(f"{prefix}/{name}", new("geometry_msgs/PoseStamped", header, pose))
            if has_tf and not step:
                down = new("geometry_msgs/Quaternion", 0.5**0.5, -(0.5**0.5), 0, 0)
                link = new("geometry_msgs/Transform", new("geometry_msgs/Vector3", 0, 0, 0), down)
                body = new("std_msgs/Header", header.stamp, "base_link")
                links = [new("geometry_msgs/TransformStamped", body, "recorded", link)]
                write("/tf_static", new("tf2_msgs/TFMessage", links))
            if step % 2 == 0:
                status, spread = new("sensor_msgs/NavSatStatus", 0, 1), np.eye(3).ravel()
                fix = new("sensor_msgs/NavSatFix", header, status, *camera.place, 125, spread, 2)
                write(f"{prefix}/global_position/global", fix)
                lens = np.array([FOCAL, 0, SIZE[0] / 2, 0, FOCAL, SIZE[1] / 2, 0, 0, 1])
                window = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
                rest = np.zeros(5), lens, np.zeros(9), np.zeros(12), 0, 0, window
                info = new("sensor_msgs/CameraInfo", image.header, *SIZE[::-1], "plumb_bob", *rest)
                write("/camera/camera_info", info)
                write("/camera/image_raw/compressed", image)
    return path


def search(source, out, spotter, stop=None, threshold=None, **options):
    """Runs what `edge-perception search` does, in this process."""
    settings = DetectorSettings(
        model=str(spotter.folder), backend="onnxruntime", tiles=True, score_threshold=threshold
    )
    job = FlightSearch(source, out, FlightOptions(**{"time_zone": timezone.utc} | options))
    return job.run(ModelOptions(settings), stop or threading.Event())


def miss_m(latitude, longitude, person=PERSON):
    return math.dist(pymap3d.geodetic2enu(latitude, longitude, 0, *ORIGIN, 0)[:2], person)


def only_target(result, within_m):
    [target] = result.mission.targets
    assert miss_m(target.latitude, target.longitude) < min(within_m, target.uncertainty_m)
    return target
