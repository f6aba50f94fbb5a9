"""Opens whatever a user names as a source of frames."""

import os
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.recordings import photos
from edge_perception.recordings.bags import METADATA, Bag, bag_at
from edge_perception.recordings.base import Source, Warn
from edge_perception.recordings.folders import is_media, open_folder
from edge_perception.recordings.live import open_camera
from edge_perception.recordings.videos import Video


def open_frame_source(name: str, warn: Warn, topic: str = "") -> Source:
    try:
        source = _open(name, warn, topic)
    except OSError as error:
        raise UserError(f"can't read {name}: {error.strerror}") from error
    if topic and not isinstance(source, Bag):
        warn(f"{source.name} is not a bag, so the topic {topic} has no effect")
    return source


def open_recording(name: str, warn: Warn, topic: str = "") -> Source:
    """Opens a source that isn't live: for labels, or to read the same frames twice."""
    if (source := open_frame_source(name, warn, topic)).live:
        raise UserError(f"{source.name} is live; record it first")
    return source


def _open(name: str, warn: Warn, topic: str) -> Source:
    path = Path(name).expanduser()
    looks_live = name.isdecimal() or "://" in name or "!" in name
    # Not Path.exists, which raises for a pipeline that is longer than any file name.
    if (looks_live and not os.path.exists(path)) or path.is_char_device():
        return open_camera(name, warn)
    if not name or not path.exists():
        raise UserError(f"{name!r} does not exist")
    if path.name == METADATA:
        path = path.parent
    if bag_at(path):
        if beside := list(filter(is_media, path.rglob("*"))):
            warn(f"{path} is a bag, so skipping {len(beside)} files in it such as {beside[0].name}")
        return Bag(path, topic, warn)
    if path.is_dir():
        return open_folder(path, warn)
    if photos.is_photo(path):
        return photos.Photos(path, [path], warn)
    return Video(path, warn)
