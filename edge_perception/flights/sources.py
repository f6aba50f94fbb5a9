"""Opens whatever holds a recorded flight, as the footage of each of its cameras."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.flights.autopilot_logs import READERS, read_autopilot_log
from edge_perception.flights.footage import Series
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.photo_footage import photo_series, read_photos
from edge_perception.flights.remarks import Remarks
from edge_perception.flights.vehicle_camera import VehicleLog, take_off_s
from edge_perception.flights.video_footage import video_footage
from edge_perception.recordings import bags, folders, photos
from edge_perception.recordings.base import Warn
from edge_perception.recordings.videos import Video
from edge_perception.system.terminal import printable, with_progress

_MANY_FILES = 200  # whose tags take long enough for a progress bar


def open_flight(source: Path, options: FlightOptions, remarks: Remarks, warn: Warn) -> list[Series]:
    """Reads tags, subtitles and logs, so that a question about them comes before the search."""
    if source.suffix.lower() in (".srt", *READERS):
        raise UserError(f"{source.name} has no pictures; name the video, and a log with --log")
    bag_path = bags.bag_at(source)
    _warn_of_unused(options, bool(bag_path or options.log), warn)
    if bag_path:
        if options.log:
            raise UserError("a bag is placed by its own pose and fix, and takes no --log")
        from edge_perception.flights.bag_footage import bag_footage  # slow to import

        return [[bag_footage(bags.Bag(bag_path, options.topic, warn), options)]]
    if source.is_dir():
        paths = folders.media_in(source, warn)
        files = [(printable(path.relative_to(source).as_posix()), path) for path in paths]
    else:
        files = [(printable(source.name), source)]
    photo_files = [file for file in files if photos.is_photo(file[1])]
    videos = dict(_videos((file for file in files if not photos.is_photo(file[1])), remarks, warn))
    if options.log and len(videos) + bool(photo_files) > 1:
        raise UserError("--time-offset holds for one video, or for photos; name only those")
    log = _open_log(options) if options.log else None
    is_slow = len(photo_files) > _MANY_FILES
    read = with_progress(photo_files, "reading tags", len(photo_files)) if is_slow else photo_files
    stills = read_photos(read, options, remarks)
    near = [place for photo in stills if (place := photo.tags.telemetry.place)]
    flight = list(photo_series(stills, log, options, remarks))
    clips = (
        video_footage(name, video, log, near, options, remarks) for name, video in videos.items()
    )
    flight += [[clip] for clip in {clip.identity: clip for clip in clips}.values()]
    if not flight:
        reasons = "".join(f"\n  {line}" for line in remarks.lines())
        raise UserError(f"{source} holds no photo, video or bag that can be read{reasons}")
    return flight


def _warn_of_unused(options: FlightOptions, has_vehicle: bool, warn: Warn) -> None:
    """Names the options that are for another kind of source."""
    unused: dict[str, object]
    if has_vehicle:
        why = "a log or a bag has its own; see --ground-z and --camera-yaw"
        unused = {"--height": options.height, "--heading": options.heading is not None}
        unused["--take-off"] = options.take_off
    else:
        why = "it is for a log or a bag"
        unused = {"--camera-yaw": options.camera_yaw, "--ground-z": options.ground_z}
        unused["--gimbal"] = options.gimbal
    for name in filter(unused.get, unused):
        warn(f"{name} isn't used, since {why}")


def _videos(
    files: Iterable[tuple[str, Path]], remarks: Remarks, warn: Warn
) -> Iterator[tuple[str, Video]]:
    for name, path in files:
        try:
            yield name, Video(path, warn)
        except UserError as error:
            remarks.add_unsearched(name, str(error).replace(str(path), "it"))


def _open_log(options: FlightOptions) -> VehicleLog:
    assert options.log
    log = read_autopilot_log(options.log)
    duration_s, offset = log.reports[-1].time_s, options.time_offset
    if offset is None or offset > duration_s:
        take_off = take_off_s(log)
        raise UserError(
            "give --time-offset: the second of the log at which the video begins, or the first "
            f"photo was taken. {log.name} lasts {duration_s:.0f} s"
            + ("" if take_off is None else f", and the aircraft is 1.5 m up at {take_off:.1f} s")
        )
    return log
