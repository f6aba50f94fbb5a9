"""The bytes of candidates' pictures, against those of keyframes, on the same footage."""

import cv2
import numpy as np

from edge_perception.imaging.frame import Frame
from edge_perception.imaging.region import Region
from edge_perception.mapping.geolocation import Sighting
from edge_perception.offload.ranking import QUALITIES
from edge_perception.parameters.mesh import SelectorSettings
from edge_perception.perception.loading import load_model
from edge_perception.perception.offline import OfflineDetector
from edge_perception.perception.thumbnails import ThumbnailCutter
from edge_perception.recordings.base import frame_of
from edge_perception.system.terminal import say, with_progress
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.bench.report import Report
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm

_SERVER_SIDE = 640  # the longer one of DETR's input
_NOTE = (
    "Keyframes are at their lowest rate, offload_sure_rate_hz; uncertain boxes raise it. "
    "Each image track is a candidate, as when a drone has no position."
)


def run(setup: Setup, report: Report) -> None:
    detector = OfflineDetector(load_model(setup.settings, usable_cpus(), say), setup.settings, True)
    swarm, cutter, keyframes = SimulatedSwarm(["drone"]), ThumbnailCutter(), list[int]()
    drone, clip = swarm.members["drone"], setup.clip.pictures
    for number, bgr in enumerate(with_progress(clip, "frames", len(clip))):
        frame, now = frame_of(bgr), number / setup.fps
        found = detector.detect(frame, now)
        for thumbnail in cutter.cut_due(frame, found, now):
            drone.recorder.add_thumbnail(thumbnail.track, thumbnail.jpeg)
        seen = [Sighting(id_, name, score, *[np.nan] * 4) for _, score, name, id_ in found.rows()]
        drone.recorder.add_sightings(seen, swarm.clocks["drone"]())
        swarm.run(1 / setup.fps)
        if len(keyframes) <= now * SelectorSettings().offload_sure_rate_hz:
            keyframes.append(_keyframe_bytes(frame))
    swarm.run(1)
    sizes = {"keyframes": keyframes, "pictures": list(map(len, drone.store.pictures.values()))}
    rows = [
        {
            "what": name,
            "count": len(each),
            "mean bytes": sum(each) / max(len(each), 1),
            "kbit/s": sum(each) * 8e-3 * setup.fps / len(clip),
            "% of the keyframes' bytes": 100 * sum(each) / sum(keyframes),
        }
        for name, each in sizes.items()
    ]
    report.table(f"What a drone sends for {len(drone.store.records)} candidates", rows, _NOTE)


def _keyframe_bytes(frame: Frame) -> int:
    picture = Region.of(frame, (0, 0, *frame.size), _SERVER_SIDE / max(frame.size)).picture(frame)
    quality = cv2.IMWRITE_JPEG_QUALITY, QUALITIES[0].jpeg_quality
    return len(cv2.imencode(".jpg", picture, quality)[1])
