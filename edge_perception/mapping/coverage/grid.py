"""A member's replica of one mission's coverage.

A cell only ever rises, and replicas merge by taking the higher value. So the order of updates,
their repetition and the number of drones make no difference, and a cell takes one byte.
"""

import bisect
import itertools
import zlib

import numpy as np

from edge_perception.mapping.coverage.blocks import CHANCE, SIDE, is_valid, layer_of
from edge_perception.mesh.protocol import BadMessageError

MAX_BLOCKS = 8192  # 8 MB, for 200 km²
UNSEEN = np.zeros((SIDE, SIDE), np.uint8)
UNSEEN.flags.writeable = False
# Positive, so that a checksum rises with any cell, and uneven, so that it tells blocks apart.
_WEIGHTS = np.array([zlib.crc32(b"%d" % n) % 4096 + 1 for n in range(SIDE * SIDE)])


class CoverageGrid:
    """Blocks of cells by key. A block that has been handed out never changes. Not thread-safe."""

    def __init__(self) -> None:
        self.blocks: dict[int, np.ndarray] = {}
        self.checksums: dict[int, int] = {}
        self.sorted_keys: list[int] = []
        self.version = 0
        self.is_full = False  # a block has been refused
        self._versions: dict[int, int] = {}  # of each block's last change, in that order
        self._packed: dict[int, bytes] = {}

    def cells(self, key: int) -> np.ndarray:
        return self.blocks.get(key, UNSEEN)

    def merge(self, key: int, cells: np.ndarray) -> bool:
        """Raises a block's cells to these. Returns whether any has changed."""
        known = self.cells(key)
        if not (cells > known).any():
            return False
        if known is UNSEEN:
            if len(self.blocks) >= MAX_BLOCKS:
                self.is_full = True
                return False
            bisect.insort(self.sorted_keys, key)
        self.blocks[key] = merged = np.maximum(known, cells)
        self.checksums[key] = int(merged.ravel() @ _WEIGHTS)
        self.version += 1
        self._packed.pop(key, None)
        self._versions.pop(key, None)
        self._versions[key] = self.version
        return True

    def changed_since(self, version: int) -> list[int]:
        newest_first = reversed(self._versions)
        return list(itertools.takewhile(lambda key: self._versions[key] > version, newest_first))

    def packed(self, key: int) -> bytes:
        """A block as it is sent and stored."""
        if key not in self._packed:
            self._packed[key] = zlib.compress(self.blocks[key].tobytes())
        return self._packed[key]


def unpack_block(key: int, packed: bytes) -> np.ndarray:
    """Reads what `CoverageGrid.packed` gave, or raises BadMessageError."""
    try:
        data = (stream := zlib.decompressobj()).decompress(packed, SIDE * SIDE + 1)
    except zlib.error as error:
        raise BadMessageError(f"a block of coverage is damaged: {error}") from None
    if not (stream.eof and len(data) == SIDE * SIDE and is_valid(key)):
        raise BadMessageError("a block of coverage has the wrong size, or lies nowhere")
    cells = np.frombuffer(data, np.uint8).reshape(SIDE, SIDE)
    if layer_of(key) == CHANCE and cells.max() > 100:
        raise BadMessageError("a block of coverage has a chance above 100%")
    return cells
