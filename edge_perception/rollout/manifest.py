"""What the operator signs: which files every drone should get, the canaries, and the limits."""

import json
import re
import secrets
from dataclasses import asdict, dataclass, replace

import msgspec

from edge_perception.errors import UserError
from edge_perception.mesh import keys
from edge_perception.mesh.keys import SIGNATURE_BYTES, Fleet

VERSION = 1
CHUNK_BYTES, HASH_BYTES = 16 << 10, 32
MAX_BYTES, MAX_FILES = 256 << 20, 256
BUNDLE, REFERENCE = "bundle", "reference"
EMPTY = "empty-"  # starts the name of a reference frame of empty ground, which has no answers
PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
# A serial's low part is random, so that two operators who are out of contact get different ones.
_RANDOM_BITS = 24
_FILE = re.compile(rf"({BUNDLE}|{REFERENCE})/(?!\.\.?$)[^/\\\0]{{1,200}}")


@dataclass(frozen=True)
class RolloutManifest:
    serial: int
    model: str
    model_hash: str
    takes_back: int = 0  # the serial of a rollout to undo; then nothing below applies
    canaries: tuple[str, ...] = ()
    max_latency_ms: float = 0.0  # 0 leaves it to each drone
    min_recall: float = 0.0
    min_precision: float = 0.0
    bytes_per_s: float = 1.0
    files: tuple[tuple[str, int], ...] = ()  # paths and sizes, in the package's order
    hashes: bytes = b""  # of the package's chunks
    # A canary's false boxes on empty ground, over those of the model that it runs. 0 is no limit.
    max_false_ratio: float = 0.0

    @property
    def size(self) -> int:
        return sum(size for _, size in self.files)

    @property
    def chunks(self) -> int:
        return len(self.hashes) // HASH_BYTES

    @property
    def compares_false_boxes(self) -> bool:
        has_empty_ground = any(path.startswith(f"{REFERENCE}/{EMPTY}") for path, _ in self.files)
        return self.max_false_ratio > 0 and has_empty_ground

    def with_next_serial(self) -> "RolloutManifest":
        number, random_part = rollout_number(self.serial) + 1, secrets.randbits(_RANDOM_BITS)
        return replace(self, serial=(number << _RANDOM_BITS) + random_part)

    def sign(self, fleet: Fleet) -> bytes:
        """Serialises it: the fleet's signature, a line of JSON, and the hashes."""
        head = {"version": VERSION, **asdict(self)}
        hashes = head.pop("hashes")
        body = json.dumps(head).encode() + b"\n" + hashes
        return fleet.sign(keys.ROLLOUT + body) + body

    @classmethod
    def from_signed(cls, signed: bytes, fleet: bytes) -> "RolloutManifest":
        signature, body = signed[:SIGNATURE_BYTES], signed[SIGNATURE_BYTES:]
        if not keys.is_signed(fleet, signature, keys.ROLLOUT + body):
            raise UserError("the fleet hasn't signed this rollout")
        text, _, hashes = body.partition(b"\n")
        head = json.loads(text)
        if head["version"] != VERSION:
            raise UserError(f"this rollout has version {head['version']}; update edge_perception")
        manifest = msgspec.convert(head | {"hashes": hashes}, cls)
        check_files(manifest.files)
        if len(hashes) != -(-manifest.size // CHUNK_BYTES) * HASH_BYTES:
            raise UserError("this rollout's chunks don't match its size")
        return manifest


def check_files(files: tuple[tuple[str, int], ...]) -> None:
    for path, size in files:
        if not _FILE.fullmatch(path) or size < 0:
            raise UserError(f"{path!r:.80} is not a file in the bundle's own folder")
    if (size := sum(size for _, size in files)) > MAX_BYTES or len(files) > MAX_FILES:
        raise UserError(
            f"this rollout has {size >> 20} MB in {len(files)} files, "
            f"and the limits are {MAX_BYTES >> 20} MB and {MAX_FILES}"
        )


def rollout_number(serial: int) -> int:
    """Returns the part of a serial that counts up, which is what people are shown."""
    return serial >> _RANDOM_BITS
