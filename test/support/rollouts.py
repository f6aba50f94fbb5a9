"""A fleet, signed models of known quality, and rollouts of them."""

import dataclasses

import cv2

from edge_perception.rollout.coordinator import bundle_files, pack_files
from edge_perception.rollout.manifest import RolloutManifest
from edge_perception.rollout.signing import sign
from edge_perception.tools.evaluation.annotations import Annotation
from edge_perception.tools.evaluation.reference_frames import reference_files
from support.scenes import RED, frame_of, scene
from support.spotter import write_spotter

BLIND = 5  # a midpoint that no colour reaches
BOXES = [(20 + 18 * n, 40 + 5 * n, 70 + 18 * n, 150 + 5 * n) for n in range(12)]


def signed_spotter(folder, fleet, midpoint):
    folder.mkdir()
    sign(bundle := write_spotter(folder, midpoint), fleet)
    return bundle


def draft_for(bundle, ground=(), **changes):
    """Returns a manifest without a serial, and its package. `ground` has empty pictures."""
    labelled = [
        (frame_of(scene((b, RED))), [Annotation("person", (*b[:2], b[2] - b[0], b[3] - b[1]))])
        for b in BOXES
    ] + [(frame_of(picture), []) for picture in ground]
    manifest = RolloutManifest(
        0, bundle.name, bundle.hash, min_recall=0.5, min_precision=0.5, bytes_per_s=25e4
    )
    files = bundle_files(bundle) | reference_files(labelled, bundle)
    return pack_files(dataclasses.replace(manifest, **changes), files)


def write_reference(folder):
    """Writes labelled pictures, and returns the rollout options that name them."""
    (folder / "pictures").mkdir()
    rows = []
    for number, (left, top, right, bottom) in enumerate(BOXES, 1):
        cv2.imwrite(str(folder / f"pictures/{number}.png"), scene((BOXES[number - 1], RED)))
        rows.append(f"{number},{number},{left},{top},{right - left},{bottom - top},1,1,1\n")
    (folder / "gt.txt").write_text("".join(rows))
    return "--reference", folder / "pictures", "--labels", folder / "gt.txt"
