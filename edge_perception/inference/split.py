"""Split inference: a bundle's first stage runs on one machine, and the others on another.

Both halves run on ONNX Runtime, so that the features mean the same to each.
"""

import zlib

import numpy as np

from edge_perception.errors import BadFrameError, UserError
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.pictures import Interleaved
from edge_perception.inference.backends import Engine
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.postprocessing import Postprocessor
from edge_perception.inference.preprocessing import layout_of, model_input

_ENGINE = Engine("onnxruntime", "int8")


def can_split(bundle: Bundle) -> bool:
    spec, stages = bundle.input, bundle.stages
    return len(stages) > 1 and spec.multiple == 1 and _ENGINE.variant(bundle) is not None


def cannot_split_error(name: str) -> UserError:
    return UserError(
        f"{name} can't be split. For offload_payload:=features, full_model must have two stages, "
        "a fixed size and INT8 files, as person-small and all that `distill` makes do"
    )


class SplitModel:
    def __init__(self, bundle: Bundle, threads: int) -> None:
        from edge_perception.inference.backends.onnxruntime import open_session

        if not can_split(bundle):
            raise cannot_split_error(bundle.name)
        self.bundle = bundle
        paths = [bundle.verified_file(stage, _ENGINE.variant(bundle)) for stage in bundle.stages]
        self._first, *self._later = (open_session("int8", threads, path, None) for path in paths)
        blank = np.zeros((1, bundle.input.height, bundle.input.width, 3), np.uint8)
        made = self._first.run({bundle.input.name: blank})
        later_inputs = {name for session in self._later for name in session.inputs}
        if bundle.input.name in later_inputs:
            raise UserError(f"{bundle.name} can't be split: a later stage takes the picture itself")
        self._features = {name: made[name] for name in sorted(later_inputs & made.keys())}

    def features(self, frame: Frame) -> bytes:
        """The drone's half: turns a frame into compressed features."""
        spec = self.bundle.input
        made = self._first.run({spec.name: model_input(spec, frame)})
        # Run-length coding is enough: features have only runs of zeros and a skewed histogram.
        compressor = zlib.compressobj(strategy=zlib.Z_RLE)
        parts = [compressor.compress(made[name].T.tobytes()) for name in self._features]
        return b"".join([*parts, compressor.flush()])

    def detect(self, features: bytes, size: tuple[int, int]) -> Detections:
        """The server's half. `size` is that of the picture that the features came from."""
        tensors = self._decompress(features)
        for session in self._later:
            tensors.update(session.run(tensors))
        exit_spec = self.bundle.stages[-1].exit
        frame = Frame.of(Interleaved(np.broadcast_to(np.uint8(0), size[::-1])), Header())
        outputs = [tensors[name][0] for name in exit_spec.outputs]
        layout, decoder = layout_of(self.bundle.input, frame), Postprocessor(self.bundle)
        try:
            return decoder.detections(exit_spec, outputs, layout, frame, exit_spec.threshold)
        except FloatingPointError:
            raise BadFrameError("the features give NaN") from None

    def _decompress(self, features: bytes) -> dict[str, np.ndarray]:
        length = sum(template.nbytes for template in self._features.values())
        try:
            data = zlib.decompressobj().decompress(features, length + 1)
        except zlib.error as error:
            raise BadFrameError(f"the features can't be unpacked: {error}") from None
        if len(data) != length:
            raise BadFrameError(f"the features don't unpack to {length:,} bytes")
        tensors, offset = {}, 0
        for name, template in self._features.items():
            flat = np.frombuffer(data, template.dtype, template.size, offset)
            tensors[name] = np.ascontiguousarray(flat.reshape(template.shape[::-1]).T)
            offset += template.nbytes
        return tensors
