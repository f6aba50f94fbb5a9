"""Searches a recorded flight, and stores the mission in a folder."""

import itertools
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edge_perception.errors import UserError
from edge_perception.flights.detectors import DetectorPool, ModelOptions
from edge_perception.flights.journal import Journal, open_journal
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.placing import record_series
from edge_perception.flights.remarks import Remarks
from edge_perception.flights.scanning import FlightScanner, Searched, worker_count
from edge_perception.flights.sources import open_flight
from edge_perception.mapping.export import MissionExport, write_export
from edge_perception.mapping.export.fields import picture_files
from edge_perception.mapping.flight_recorder import FlightRecorder
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.mission_log import logs_in
from edge_perception.mapping.search_warnings import WARNINGS_FILE, write_warnings
from edge_perception.mapping.stored_missions import StoredMission
from edge_perception.parameters.mapping import LocationSettings
from edge_perception.recordings.folders import SEARCH_FOLDER
from edge_perception.system.files import lock_folder
from edge_perception.system.terminal import printable, say, with_progress

TARGETS_FILE, PICTURES_FOLDER = "targets.geojson", "pictures"
_JOURNAL_FILE = "scans.sqlite"
_AIRCRAFT = "aircraft"
_MAX_NAME_LENGTH = 60


class SearchResult(NamedTuple):
    mission: MissionExport
    searched: int  # pictures
    reused: int  # of those, from an earlier run
    is_complete: bool
    warnings: list[str]


class FlightSearch:
    """Opens the flight, or raises UserError. It writes nothing until `run`."""

    def __init__(self, source: Path, folder: Path, options: FlightOptions) -> None:
        if not (source.is_dir() or source.is_file()):
            raise UserError(f"{str(source)!r} is not a file or a folder; `search` reads recordings")
        self._source, self._folder, self._options = source.resolve(), folder.resolve(), options
        self._check_folder()
        self._remarks, self._warnings = Remarks(), list[str]()
        self._flight = open_flight(self._source, options, self._remarks, self._warnings.append)

    def run(self, model: ModelOptions, stop: threading.Event) -> SearchResult:
        """After `stop` is set, it stores a mission of the pictures that are done."""
        try:
            return self._run(model, stop)
        except OSError as error:
            if error.filename:
                raise
            # Only a write fails without a name, as on a full disk.
            raise UserError(
                f"can't write to {self._folder}: {error.strerror}; "
                "the same command goes on from here"
            ) from None

    def _run(self, model: ModelOptions, stop: threading.Event) -> SearchResult:
        workers, work_folder = worker_count(self._flight), self._folder / SEARCH_FOLDER
        detectors = DetectorPool(model, workers, say)
        with lock_folder(work_folder), open_journal(work_folder / _JOURNAL_FILE) as journal:
            self._check_source(journal)
            name = journal.mission_name(printable(self._source.name)[:_MAX_NAME_LENGTH].strip())
            scanner = FlightScanner(detectors, journal, self._folder, stop)
            total = sum(footage.count for series in self._flight for footage in series)
            pictures = list(with_progress(scanner.scan(self._flight, workers), "pictures", total))
            mission = self._store(name, pictures, detectors.method)
        searched = sum(picture.scan.looks is not None for picture in pictures)
        if not scanner.is_complete:
            self._remarks.add_unsearched("the remaining pictures", "the search was stopped early")
        warnings = list(dict.fromkeys(self._warnings)) + self._remarks.lines()
        write_warnings(self._folder, warnings)
        return SearchResult(mission, searched, scanner.reused, scanner.is_complete, warnings)

    def _check_folder(self) -> None:
        folder = self._folder
        if folder == self._source or (folder.exists() and not folder.is_dir()):
            raise UserError(f"{folder} is the source, or a file; name a new folder with --out")
        is_new = not (folder / SEARCH_FOLDER).exists()
        if is_new and self._source in folder.parents and folder.exists() and any(folder.iterdir()):
            # Whatever it holds would be taken for results, and never be searched.
            raise UserError(f"{folder} is part of the source; name a new folder with --out")
        is_taken = any(
            (folder / n).exists() for n in (TARGETS_FILE, WARNINGS_FILE, PICTURES_FOLDER)
        )
        if is_new and (is_taken or logs_in(folder)):
            raise UserError(f"{folder} holds other results; name a new folder with --out")

    def _check_source(self, journal: Journal) -> None:
        present = {footage.identity for series in self._flight for footage in series}
        if (earlier := journal.identities()) and not earlier & present:
            raise UserError(
                f"{self._folder} holds the search of another flight; name a new folder with --out. "
                "For one mission of both, put both into one folder and search that"
            )
        if gone := earlier - present:
            self._warnings.append(
                f"{len(gone)} files that were searched before are gone or changed, and their "
                "candidates are no longer in the mission"
            )

    def _store(self, name: str, pictures: list[Searched], method: str) -> MissionExport:
        options, folder = self._options, self._folder
        earlier = StoredMission(folder).contents() if logs_in(folder) else None
        confirm_after_s = LocationSettings.confirm_after_ms / 1e3
        recorder = FlightRecorder(folder, name, _AIRCRAFT, method + options.digest, confirm_after_s)
        for _, series in itertools.groupby(pictures, lambda picture: picture.series):
            record_series(list(series), recorder, options, self._remarks)
        if options.terrain and options.terrain.fallbacks:
            outside = "some ground lies outside the terrain, or in a hole, and was taken to be flat"
            self._warnings.append(options.terrain.tiles.problem or outside)
        if earlier:
            self._keep_lost_decisions(earlier, recorder)
        recorder.save()
        write_export(folder / TARGETS_FILE, mission := StoredMission(folder).contents())
        _write_pictures(
            folder / PICTURES_FOLDER, mission.candidates, earlier.candidates if earlier else ()
        )
        return mission

    def _keep_lost_decisions(self, earlier: MissionExport, recorder: FlightRecorder) -> None:
        """Other options give other candidates, on which no earlier decision may fall."""
        lost = [
            target
            for target in earlier.candidates
            if (target.decision or target.notes)
            and not any(seen.key in recorder.store.records for seen in target.records)
        ]
        if lost:
            paths = (self._folder / f"earlier-{number}.geojson" for number in itertools.count(1))
            path = next(path for path in paths if not path.exists())
            write_export(path, MissionExport(earlier.mission, lost, everything=True))
            self._warnings.append(
                f"{len(lost)} reviewed candidates didn't come again with these options and files; "
                f"they are kept in {path}"
            )


def _write_pictures(folder: Path, candidates: Sequence[Target], earlier: Sequence[Target]) -> None:
    """Writes the files that targets.geojson names, in place of an earlier run's."""
    folder.mkdir(exist_ok=True)
    for target in earlier:
        for name in picture_files(target):
            (folder / name).unlink(missing_ok=True)
    for target in candidates:
        for name, jpeg in picture_files(target).items():
            (folder / name).write_bytes(jpeg)
