"""Downloads DETR's weights from Hugging Face and writes them as a bundle."""

import json
from collections.abc import Callable
from pathlib import Path

import onnx
from safetensors.numpy import load_file

from edge_perception.inference.bundle import Input, write_bundle
from edge_perception.inference.detr.graph import build_detr
from edge_perception.inference.graphs.qdq import VARIANTS, layers_of, quantise
from edge_perception.inference.hub import HubModel
from edge_perception.inference.known_models import DETR

SOURCE = HubModel(
    f"facebook/{DETR}",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    {
        "config.json": "e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6",
        "model.safetensors": "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    },
    "copy the bundle from another machine and give its path",
)
RANGES = Path(__file__).with_name("activation_ranges.json")
# COCO numbers these classes but has no examples of them, so the model never learnt them.
_UNTRAINED = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}


def write_detr_bundle(folder: Path, say: Callable[[str], None]) -> None:
    say(f"downloading {SOURCE.repository} from Hugging Face (167 MB); this happens once")
    names = json.loads(SOURCE.download("config.json").read_text())["id2label"]
    weights = load_file(SOURCE.download("model.safetensors"))
    say(f"converting {DETR} to ONNX")
    folder.mkdir()
    files = {variant: f"detr.{variant}.onnx" for variant in ("fp32", *VARIANTS)}
    model, ranges = build_detr(weights), json.loads(RANGES.read_text())
    onnx.save(model, folder / files["fp32"])
    for variant in VARIANTS:
        onnx.save(quantise(model, ranges, layers_of(model), variant), folder / files[variant])
    exit_spec = {"decoder": "detr", "outputs": ["logits", "boxes"], "threshold": 0.5}
    manifest = {
        "name": DETR,
        "licence": "Apache-2.0",
        "source": SOURCE.url,
        "labels": ["" if n in _UNTRAINED else names[str(n)] for n in range(len(names))],
        "input": Input("image", 640, 480, "fit", multiple=32, batched=True),
        "stages": [{"name": "detr", "files": files, "exit": exit_spec}],
    }
    write_bundle(folder, manifest)
