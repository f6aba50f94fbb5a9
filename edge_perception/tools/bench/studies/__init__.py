"""What can be measured. Each study is a module with a function `run(setup, report)`."""

from typing import NamedTuple


class Study(NamedTuple):
    """What a study measures, for `--help`, and what it needs."""

    summary: str
    needs_ros: bool = True
    needs_labels: bool = False
    needs_root: bool = False  # for network namespaces, after which nothing can be downloaded
    uses_footage: bool = True  # else it makes its own


STUDIES = {
    "latency": Study("the onboard process and two reference nodes, as a subscriber sees them"),
    "rate": Study("the highest frame rate that each of them sustains"),
    "startup": Study("the time from a launch to the first detections"),
    "cameras": Study("a colour and a thermal camera at once, on one model"),
    "governor": Study("latency with busy processes on the detector's core"),
    "soak": Study("memory, while the camera, a station and peers come and go"),
    "people": Study("each exit's accuracy, picture by picture", False, needs_labels=True),
    "exits": Study("the time that the early exit saves", False),
    "robustness": Study("accuracy under blur, haze, darkness and attack", False, needs_labels=True),
    "engines": Study("the model on each backend and precision", False),
    "tiles": Study("how much accuracy survives in a 4K frame", False, needs_labels=True),
    "flyover": Study("tiles on a 4K camera that moves at 10 m/s", uses_footage=False),
    "pictures": Study("the bytes of candidates' pictures, against keyframes", False),
    "map": Study("positions and counts, on the sample clip", False, needs_labels=True),
    "offload": Study("accuracy over good and bad links", needs_labels=True, needs_root=True),
    "station": Study("a station under rising load", needs_root=True),
    "scaling": Study("a station's Ray workers, after a fourfold step in load", needs_root=True),
    "uplink": Study("a station whose link to a regional Ray cluster is cut", needs_root=True),
    "peers": Study("traffic and CPU among 19 peers", needs_root=True),
    "rollout": Study("a new model along a lossy chain of five drones", needs_root=True),
}

# Released names of studies that are gone, and the study that each now runs.
REPLACED = {"ablation": "latency", "features": "pictures"}
