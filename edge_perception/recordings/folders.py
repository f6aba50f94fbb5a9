"""A folder of photos and videos, such as a camera's SD card."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.recordings import bags, photos, videos
from edge_perception.recordings.base import Source, SourceFrame, Warn, natural_order

SEARCH_FOLDER = ".search"  # marks what `search` has written, whose pictures are no footage
_MAX_ENTRIES = 1_000_000
_SYSTEM_FOLDERS = {"$recycle.bin", "system volume information", "lost.dir", "__macosx"}
_OTHER_PHOTOS = ".heic .heif .avif .jxl .gif .dng .cr2 .cr3 .nef .arw .orf .rw2 .raf .gpr .raw"
_LEFT_OUT = {  # suffixes, and what to say of such files
    tuple(_OTHER_PHOTOS.split()): "photos such as {}; convert them to JPEG",
    (".lrf", ".lrv"): "small copies of videos, such as {}",
    bags.SUFFIXES: "files of bags, such as {}; read each bag by itself",
}
_SIDECARS = (
    ".srt",
    ".thm",
    ".xmp",
    ".txt",
    ".json",
    ".xml",
    ".csv",
    ".db",
    ".mrk",
    ".jsonl",
    ".ulg",
    ".tlog",
    ".obs",
    ".nav",
    ".rtk",
)
_MEDIA_BYTES = 1 << 20  # an unknown file of this size, or any from a camera, may hold pictures


class Folder(Source):
    """Plays its videos, and the runs of photos between them, one after another."""

    def __init__(self, folder: Path, parts: list[Source], warn: Warn) -> None:
        super().__init__(folder.resolve().name, warn)
        self._folder, self._parts = folder, parts
        self.files = [file for part in parts for file in part.files]
        counts = [part.count for part in parts]
        self.count = sum(filter(None, counts)) if all(counts) else None
        self.fps = max(parts, key=lambda part: part.count or 0).fps

    def undecoded_frames(self) -> Iterator[SourceFrame]:
        start_s = 0.0
        for part in self._parts:
            within, end_s = part.files[0].parent.relative_to(self._folder), start_s
            for frame in part.undecoded_frames():
                name, time_s = (within / frame.name).as_posix(), start_s + frame.time_s
                yield replace(frame, name=name, time_s=time_s, part=part, part_start_s=start_s)
                end_s = time_s + 1 / part.fps
            start_s = end_s

    def is_sequence(self, frame: SourceFrame | None = None) -> bool:
        if frame and frame.part:
            return frame.part.is_sequence()
        return all(part.is_sequence() for part in self._parts)


def open_folder(folder: Path, warn: Warn) -> Source:
    """Opens the photos and videos in a folder, and names all others that it leaves out."""
    parts: list[Source] = []
    chosen = _chosen(media_in(folder, warn), folder, warn)
    for (_, is_photo), run in groupby(chosen, lambda f: (f.parent, photos.is_photo(f))):
        if is_photo:
            parts.append(photos.Photos(folder, list(run), warn))
        else:
            parts += filter(None, (_open_video(file, warn) for file in run))
    if not parts:
        kinds = ", ".join(sorted(photos.SUFFIXES))
        raise UserError(
            f"{folder} holds no images ({kinds}), no video that can be read, and no bag"
        )
    is_flat = len(parts) == 1 and parts[0].files[0].parent == folder
    if is_flat and isinstance(parts[0], photos.Photos):
        return parts[0]
    return Folder(folder, parts, warn)


def media_in(folder: Path, warn: Warn) -> list[Path]:
    """Lists the photos and videos in order, also in subfolders, but not those of `search`."""
    files = list(_files_below(folder, warn))
    _name_unread([file for file in files if not is_media(file)], folder, warn)
    return [file for file in files if is_media(file)]


def is_media(path: Path) -> bool:
    """Whether a folder's reader would take it for a photo or a video."""
    return photos.is_photo(path) or path.suffix.lower() in videos.SUFFIXES


def _name_unread(files: list[Path], folder: Path, warn: Warn) -> None:
    by_text = defaultdict(list)
    for file in files:
        name, relative = file.name.lower(), file.relative_to(folder)
        text = next((text for suffixes, text in _LEFT_OUT.items() if name.endswith(suffixes)), "")
        is_from_camera = photos.CAMERA_FOLDER in map(str.lower, file.parts)
        may_be_media = is_from_camera or (file.is_file() and file.stat().st_size > _MEDIA_BYTES)
        if text or (may_be_media and not name.endswith(_SIDECARS)):
            by_text[text or f"{file.suffix} files such as {{}}, which can't be read"].append(
                relative
            )
    for text, names in by_text.items():
        warn(f"skipping {len(names)} {text.replace('{}', str(names[0]))}")


def _files_below(folder: Path, warn: Warn) -> Iterator[Path]:
    def report(error: OSError) -> None:
        warn(f"skipping {error.filename}: {error.strerror}")

    count = 0
    for parent, folders, files in os.walk(folder, onerror=report):
        if (count := count + len(folders) + len(files)) > _MAX_ENTRIES:
            raise UserError(f"{folder} holds over {_MAX_ENTRIES:,} files; name a folder within it")
        if SEARCH_FOLDER in folders and Path(parent) != folder:
            folders.clear()
            continue
        visible = (
            name for name in folders if name[0] != "." and name.lower() not in _SYSTEM_FOLDERS
        )
        folders[:] = sorted(visible, key=lambda name: natural_order(Path(name)))
        for link in (path for name in folders if (path := Path(parent, name)).is_symlink()):
            warn(f"skipping {link}, which is a link to a folder")
        paths = (Path(parent, name) for name in files if name[0] != ".")
        # A dangling link stays, so that it is named when it can't be read.
        yield from sorted((p for p in paths if p.is_file() or not p.exists()), key=natural_order)


def _chosen(media: list[Path], folder: Path, warn: Warn) -> list[Path]:
    """Leaves out the subfolders of a folder of photos, which tend to hold copies and results."""
    if not any(file.parent == folder and photos.is_photo(file) for file in media):
        return media
    tops = [file.relative_to(folder).parts[0] if file.parent != folder else "" for file in media]
    left_out = {top: None for top in tops if top.lower() not in ("", photos.CAMERA_FOLDER)}
    if left_out:
        names = ", ".join(list(left_out)[:10]) + (" and more" if len(left_out) > 10 else "")
        warn(f"skipping the subfolders {names}, since {folder} has photos of its own")
    return [file for file, top in zip(media, tops, strict=True) if top not in left_out]


def _open_video(file: Path, warn: Warn) -> Source | None:
    try:
        return videos.Video(file, warn)
    except UserError:
        warn(f"skipping {file}: it can't be read as a video, and may be cut off")
        return None
