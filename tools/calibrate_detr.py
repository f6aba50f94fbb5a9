"""Measures the activation ranges that make DETR's backbone INT8.

    ./dev python tools/calibrate_detr.py FOLDER_OF_PHOTOS

Use some sixty varied photos, and none that the model is evaluated on.
"""

import json
import sys

import numpy as np
from safetensors.numpy import load_file

from edge_perception.inference.detr.conversion import RANGES, SOURCE
from edge_perception.inference.detr.graph import build_detr
from edge_perception.inference.quantization import measure_ranges
from edge_perception.recordings.sources import open_frame_source


def main(photos: str) -> None:
    model = build_detr(load_file(SOURCE.download("model.safetensors")))
    frames = open_frame_source(photos, warn=print).undecoded_frames()
    batches = (frame.picture().bgr(np.empty((480, 640, 3), np.uint8))[None] for frame in frames)
    (ranges,) = measure_ranges([model], "image", batches)
    lines = [f" {json.dumps(name)}: {np.round(pair, 3).tolist()}" for name, pair in ranges.items()]
    RANGES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
