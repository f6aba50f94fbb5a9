"""The frames of one topic in a ROS 2 or ROS 1 bag.

Each storage file is opened by itself, since a recording that was cut off has no metadata.yaml.
"""

import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from edge_perception.errors import UserError
from edge_perception.imaging.encodings import RawDecoder
from edge_perception.imaging.frame import EncodedFrame
from edge_perception.recordings import salvage
from edge_perception.recordings.base import Source, SourceFrame, Warn, natural_order
from edge_perception.recordings.photos import CAMERA_FOLDER, is_photo
from edge_perception.serialization.images import TRANSPORTS, FrameReader, without_transport

METADATA = "metadata.yaml"
_ROS2_SUFFIXES = ".mcap", ".db3", ".mcap.zstd", ".db3.zstd"
_ROS1_SUFFIXES = ".bag", ".bag.active"
SUFFIXES = _ROS2_SUFFIXES + _ROS1_SUFFIXES


def storage_files(path: Path) -> list[Path]:
    """Lists the storage files of the bag at `path` in order; none if it isn't a bag."""
    files = list(path.iterdir()) if path.is_dir() else [path]
    found = [p for p in files if p.name.endswith(_ROS2_SUFFIXES)]
    if not (found or any(map(is_photo, files))):  # frames are often extracted beside their bag
        found = [p for p in files if _is_ros1(p) and p.is_file()]
    # A recorder that stopped while compressing leaves both, and the plain one is whole.
    found = [p for p in found if p.name[0] != "." and p.with_suffix("") not in found]
    return sorted(found, key=natural_order)


def bag_at(path: Path) -> Path | None:
    """Returns the bag that a path names, unless it is a camera's card that also holds one."""
    path = path.parent if path.name == METADATA else path
    is_card = any(each.name.lower() == CAMERA_FOLDER for each in path.glob("*"))
    return path if storage_files(path) and not is_card else None


def is_in_bag_folder(file: Path) -> bool:
    return file.name.endswith(_ROS2_SUFFIXES) and (file.resolve().parent / METADATA).exists()


class Bag(Source):
    def __init__(self, path: Path, topic: str, warn: Warn) -> None:
        super().__init__(path.resolve().name, warn)
        self._temp_folder = Path(tempfile.mkdtemp(prefix="edge_perception-bag-"))
        weakref.finalize(self, shutil.rmtree, self._temp_folder, ignore_errors=True)
        self._parts: list[Path] = []  # the storage files, or readable copies of them
        self.types: dict[str, str] = {}  # of the topics that have messages
        self._counts: dict[str, int] = {}
        self._duration_s = 0.0
        self.files = storage_files(path)
        if path.is_dir() and not _is_ros1(self.files[0]):
            self._check_folder(path)
        for file in self.files:
            self._add_file(file)
        if not self._parts:
            raise UserError(f"nothing can be read from the bag {path}")
        self.topic = self._choose_topic(topic)
        self.message_type = self.types[self.topic]
        self.count = count = self._counts[self.topic]
        self.fps = (count - 1) / self._duration_s if count > 1 and self._duration_s > 1e-3 else 10.0

    def undecoded_frames(self) -> Iterator[SourceFrame]:
        reader = FrameReader(RawDecoder(name=self.topic))
        for _, recorded_ns, data in self.messages([self.topic]):
            for frame in reader.read(data, self.types[self.topic], recorded_ns):
                yield self._source_frame(frame, None if reader.is_video else data)
        yield from (self._source_frame(frame, None) for frame in reader.flush())

    def camera_info(self) -> bytes | None:
        camera = without_transport(self.topic).rpartition("/")[0]
        if self.types.get(f"{camera}/camera_info") != "sensor_msgs/msg/CameraInfo":
            return None
        return next((data for *_, data in self.messages([f"{camera}/camera_info"])), None)

    def _source_frame(self, frame: EncodedFrame, message: bytes | None) -> SourceFrame:
        header, received_ns, picture, problem = frame
        return SourceFrame(self.name, received_ns / 1e9, picture, header, message, problem)

    def _check_folder(self, folder: Path) -> None:
        if not (folder / METADATA).exists():
            self.warn(f"{folder} has no {METADATA}; the recording may have been cut off")
            return
        text = (folder / METADATA).read_text(errors="replace")
        for name in dict.fromkeys(re.findall(r"([^/'\"\s]+\.(?:mcap|db3))\b", text)):
            if not any(file.name.removesuffix(".zstd").endswith(name) for file in folder.iterdir()):
                self.warn(f"{METADATA} lists {name}, which is missing from {folder}")

    def _add_file(self, file: Path) -> None:
        suffix = Path(file.name.removesuffix(".zstd")).suffix
        copy = self._temp_folder / f"{len(self._parts)}{suffix}"
        try:
            if _is_ros1(file):
                self._read_index(file)
                return
            part = file
            if file.suffix == ".zstd":
                part = copy.with_stem(f"{copy.stem}-plain")
                salvage.decompress_file(file, part)
            if not salvage.needs_recovery(part):
                with suppress(Exception):  # rosbags passes on the errors of what it reads with
                    self._read_index(part)
                    return
            salvage.recover(part, copy)
            self._read_index(copy)
            self.warn(f"{file} is cut off or damaged; reading what it holds")
        except Exception as error:
            fix = "; if it was cut off, run `rosbag reindex` on it" if _is_ros1(file) else ""
            self.warn(f"can't read {file}: {error}{fix}")

    def _read_index(self, part: Path) -> None:
        with _reader_of(part) as reader:
            for connection in (each for each in reader.connections if each.msgcount):
                topic = _absolute(connection.topic)
                self.types[topic] = connection.msgtype
                self._counts[topic] = self._counts.get(topic, 0) + connection.msgcount
            self._duration_s += max(0, reader.duration) / 1e9
        self._parts.append(part)

    def _choose_topic(self, wanted: str) -> str:
        images = TRANSPORTS.values()
        topics = sorted(t for t, kind in self.types.items() if kind in images)
        listing = "".join(f"\n  {topic} ({self._counts[topic]} frames)" for topic in topics)
        if not topics:
            raise UserError(f"the bag {self.name} holds no images and no video")
        if wanted and _absolute(wanted) not in topics:
            raise UserError(f"the bag {self.name} has no images on {wanted}. It has:{listing}")
        if not wanted and len(topics) > 1:
            raise UserError(
                f"the bag {self.name} has several image topics; choose one with --topic "
                f"(in a node, source_topic; in Python, topic):{listing}"
            )
        return _absolute(wanted) if wanted else topics[0]

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Yields each message's topic, its time of recording in ns, and its bytes in CDR."""
        for part in self._parts:
            try:
                with _reader_of(part) as reader:
                    wanted = [c for c in reader.connections if _absolute(c.topic) in topics]
                    to_cdr = {
                        c.id: _ros1_to_cdr(c) if _is_ros1(part) else _plain_cdr for c in wanted
                    }
                    for connection, recorded_ns, data in reader.messages(wanted) if wanted else ():
                        yield _absolute(connection.topic), recorded_ns, to_cdr[connection.id](data)
            except Exception as error:
                self.warn(f"{self.name}: the rest of {part.name} is damaged ({error})")


def _is_ros1(file: Path) -> bool:
    return file.name.endswith(_ROS1_SUFFIXES)


def _reader_of(part: Path) -> rosbag1.Reader | rosbag2.Reader:
    return rosbag1.Reader(part) if _is_ros1(part) else rosbag2.Reader(part)


def _plain_cdr(data: bytes) -> bytes:
    return salvage.decompress_message(bytes(data))


def _ros1_to_cdr(connection: Connection) -> Callable[[bytes], bytes]:
    types = get_typestore(Stores.ROS2_HUMBLE)
    own = get_types_from_msg(connection.msgdef.data, connection.msgtype)
    types.register({name: fields for name, fields in own.items() if name not in types.types})
    return lambda data: bytes(types.ros1_to_cdr(data, connection.msgtype))


def _absolute(topic: str) -> str:
    return "/" + topic.strip("/")
