"""A member's folder on disk: the newest rollout and, on a drone, the installed models."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.mesh.keys import Identity
from edge_perception.rollout.manifest import CHUNK_BYTES, HASH_BYTES, RolloutManifest
from edge_perception.system.files import data_folder, write_atomically, written_atomically

_MANIFEST_FILE, _VERDICTS_FILE = "decree", "verdicts"


class RolloutStore:
    def __init__(self, folder: Path, fleet: bytes) -> None:
        self.folder, self.fleet = folder, fleet

    @classmethod
    def of(cls, identity: Identity) -> "RolloutStore":
        fleet_folder = data_folder() / "rollouts" / identity.fleet[:8].hex()
        return cls(fleet_folder / identity.name, identity.fleet)

    def signed_manifest(self) -> bytes:
        return (self.folder / _MANIFEST_FILE).read_bytes()

    def manifest(self) -> RolloutManifest | None:
        """Reads the stored manifest. A damaged one counts as none, and so is fetched again."""
        with suppress(OSError, UserError):
            return RolloutManifest.from_signed(self.signed_manifest(), self.fleet)
        return None

    def put_manifest(self, signed: bytes) -> None:
        write_atomically(self.folder / _MANIFEST_FILE, signed)

    def keep_only(self, manifest: RolloutManifest) -> None:
        """Deletes the packages of all other rollouts."""
        for old in set(self.folder.glob("package-*")) - {self.package(manifest).path}:
            with suppress(OSError):
                old.unlink()

    def verdicts(self) -> bytes:
        """Reads the canaries' signed reports, as they were when the canaries decided."""
        with suppress(OSError):
            return (self.folder / _VERDICTS_FILE).read_bytes()
        return b""

    def put_verdicts(self, signed: bytes) -> None:
        write_atomically(self.folder / _VERDICTS_FILE, signed)

    def package(self, manifest: RolloutManifest) -> "Package":
        return Package(self.folder / f"package-{manifest.serial}", manifest)

    def model_folder(self, serial: int) -> Path:
        return self.folder / "models" / str(serial)


class Package:
    """A rollout's files, concatenated. Every chunk that is read is checked against its hash."""

    def __init__(self, path: Path, manifest: RolloutManifest) -> None:
        self.path, self._manifest = path, manifest

    def is_valid(self, index: int, chunk: bytes) -> bool:
        return self._manifest.hashes[index * HASH_BYTES : (index + 1) * HASH_BYTES] == _hash(chunk)

    def missing(self) -> set[int]:
        """Hashes all that is on disk, which can take seconds."""
        missing = set(range(self._manifest.chunks))
        with suppress(OSError):
            stored = range(min(-(-self.path.stat().st_size // CHUNK_BYTES), len(missing)))
            missing -= {index for index in stored if self.read(index) is not None}
        return missing

    def read(self, index: int) -> bytes | None:
        with suppress(OSError), self.path.open("rb") as file:
            chunk = os.pread(file.fileno(), CHUNK_BYTES, index * CHUNK_BYTES)
            return chunk if self.is_valid(index, chunk) else None
        return None

    def write(self, index: int, chunk: bytes) -> None:
        with open(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
            file.seek(index * CHUNK_BYTES)
            file.write(chunk)

    def unpack(self, folder: Path) -> None:
        chunks, buffer = map(self.read, range(self._manifest.chunks)), b""
        with written_atomically(folder) as draft:
            for name, remaining in self._manifest.files:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                with (draft / name).open("wb") as file:
                    while remaining:
                        if not (buffer := buffer or next(chunks) or b""):
                            raise UserError(f"{self.path} is damaged")
                        written = file.write(buffer[:remaining])
                        remaining, buffer = remaining - written, buffer[written:]


def chunk_hashes(package: bytes) -> bytes:
    starts = range(0, len(package), CHUNK_BYTES)
    return b"".join(_hash(package[at : at + CHUNK_BYTES]) for at in starts)


def _hash(chunk: bytes) -> bytes:
    return hashlib.sha256(chunk).digest()
