"""A fleet's key, its members' identities, and their revocations. All are Ed25519."""

import hashlib
import os
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from edge_perception.errors import UserError
from edge_perception.mesh.key_files import (
    ENCRYPTING_VERSION,
    VERSION,
    is_encrypting,
    read_fields,
    write_fields,
)
from edge_perception.system.files import data_folder

KEY_BYTES, SIGNATURE_BYTES = 32, 64
OPERATOR = "operator"
# Prefixes of signed data, so that no signature can pass for one of another kind.
MEMBER, REVOKED, MESSAGE, BUNDLE, ROLLOUT, REPORT = (
    f"edge_perception {kind}\0".encode()
    for kind in ("member", "revoked", "message", "bundle", "rollout", "report")
)
ENCRYPTS, HANDSHAKE, BROADCAST = (
    f"edge_perception {kind}\0".encode() for kind in ("encrypts", "handshake", "broadcast")
)
UNENCRYPTED = (
    "this fleet's keys don't encrypt, so anyone in range can read its pictures and positions; "
    "run `edge-perception keys upgrade`"
)
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}"


def public_key(secret: bytes) -> bytes:
    key = Ed25519PrivateKey.from_private_bytes(secret).public_key()
    return key.public_bytes(Encoding.Raw, PublicFormat.Raw)


def revocations_file(fleet: bytes) -> Path:
    return data_folder() / "revoked" / f"{fleet[:8].hex()}.json"


@lru_cache(maxsize=1024)  # every Hello repeats its certificate
def is_certified(fleet: bytes, certificate: bytes, key: bytes, name: str) -> bool:
    return is_signed(fleet, certificate, MEMBER + key + name.encode())


def is_signed(key: bytes, signature: bytes, data: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, data)
    except (InvalidSignature, ValueError):
        return False
    return True


@dataclass(frozen=True)
class Identity:
    """A member's key_file."""

    name: str
    secret: bytes
    certificate: bytes  # the fleet's signature of its name and public key
    fleet: bytes  # the fleet's public key
    revoked: bytes  # the fleet's revocations when it was made
    mesh_certificate: bytes = b""  # if it encrypts: the fleet's signature of its public key alone

    @classmethod
    def read(cls, path: Path) -> "Identity":
        names = ["name", "secret", "certificate", "fleet", "revoked"]
        if encrypts := is_encrypting(path, "member"):
            names.append("mesh_certificate")
        name, *fields = read_fields(path, "member", *names)
        identity = cls(name.decode(errors="replace"), *fields)
        if len(identity.secret) != KEY_BYTES or not identity._is_certified(encrypts):
            raise UserError(f"{path} is damaged: its fleet hasn't signed it")
        return identity

    def write(self, path: Path) -> None:
        fields = asdict(self)
        if not self.encrypts:
            del fields["mesh_certificate"]
        write_fields(
            path, "member", True, ENCRYPTING_VERSION if self.encrypts else VERSION, **fields
        )

    @property
    def encrypts(self) -> bool:
        return bool(self.mesh_certificate)

    @cached_property
    def key(self) -> bytes:
        return public_key(self.secret)

    @cached_property
    def sign(self) -> Callable[[bytes], bytes]:
        return Ed25519PrivateKey.from_private_bytes(self.secret).sign

    def _is_certified(self, encrypts: bool) -> bool:
        try:
            _verified_revocations(self.fleet, self.revoked)
        except ValueError:
            return False
        if encrypts and not is_signed(self.fleet, self.mesh_certificate, ENCRYPTS + self.key):
            return False
        return is_certified(self.fleet, self.certificate, self.key, self.name)


def _verified_revocations(
    fleet: bytes, packed: bytes, known: Container[bytes] = ()
) -> dict[bytes, bytes]:
    """Returns the signature of each key that isn't known. Raises ValueError at a forged one."""
    signatures, size = {}, KEY_BYTES + SIGNATURE_BYTES
    for at in range(0, len(packed), size):
        key, signature = packed[at : at + KEY_BYTES], packed[at + KEY_BYTES : at + size]
        if key not in known and key not in signatures:
            if not is_signed(fleet, signature, REVOKED + key):
                raise ValueError("the fleet hasn't signed a revocation")
            signatures[key] = signature
    return signatures


class Revocations:
    """The revoked public keys. Each has the fleet's signature, so any member can relay it."""

    def __init__(self, fleet: bytes, path: Path) -> None:
        self._fleet, self.path = fleet, path
        self._signatures: dict[bytes, bytes] = {}
        if path.exists():
            try:
                self.add(read_fields(path, "revocations", "revoked")[0])
            except ValueError as error:
                raise UserError(f"{path} is damaged: {error}") from None

    def __contains__(self, key: object) -> bool:
        return key in self._signatures

    def __len__(self) -> int:
        return len(self._signatures)

    def digest(self) -> int:
        return int.from_bytes(hashlib.sha256(self.packed()).digest()[:6], "big")

    def packed(self) -> bytes:
        return b"".join(key + signature for key, signature in sorted(self._signatures.items()))

    def add(self, packed: bytes) -> bool:
        """Adds revocations, and returns whether any was new. Raises ValueError at a forged one."""
        new = _verified_revocations(self._fleet, packed, self._signatures)
        self._signatures |= new
        return bool(new)

    def save(self) -> None:
        write_fields(self.path, "revocations", revoked=self.packed())


class Fleet:
    """The operator's folder: the fleet's secret key, its members' files and its revocations."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not folder.is_dir():
            raise UserError(f"there is no fleet folder {folder}; run `edge-perception keys init`")
        [secret] = read_fields(folder / "fleet.key", "fleet", "secret")
        if len(secret) != KEY_BYTES:
            raise UserError(f"{folder / 'fleet.key'} is damaged")
        self._key, self.public = Ed25519PrivateKey.from_private_bytes(secret), public_key(secret)
        self.revocations = Revocations(self.public, folder / "revoked.json")
        self.encrypts = is_encrypting(folder / "fleet.key", "fleet")

    @classmethod
    def create(cls, folder: Path) -> "Fleet":
        if (folder / "fleet.key").exists():
            raise UserError(f"{folder} holds a fleet key already; `keys add` makes more members")
        write_fields(
            folder / "fleet.key", "fleet", version=ENCRYPTING_VERSION, secret=os.urandom(KEY_BYTES)
        )
        return cls(folder)

    def sign(self, data: bytes) -> bytes:
        return self._key.sign(data)

    def file_of(self, name: str) -> Path:
        if not re.fullmatch(_NAME, name):
            raise UserError(f"{name!r:.80} can't be a name: use up to 63 letters, digits and _.-")
        return self.folder / "members" / f"{name}.key"

    def add(self, names: Iterable[str]) -> list[Path]:
        """Writes a key_file for each name. A name can be reused once it has been revoked."""
        files = {name: self.file_of(name) for name in names}
        for name, file in files.items():
            if file.exists() and Identity.read(file).key not in self.revocations:
                raise UserError(f"{name} has a key already, {file}; revoke it first")
        for name, file in files.items():
            secret = os.urandom(KEY_BYTES)
            certificate = self.sign(MEMBER + public_key(secret) + name.encode())
            self._issue(Identity(name, secret, certificate, self.public, b""), file)
        return list(files.values())

    def upgrade(self) -> list[Path]:
        """Makes the fleet encrypt, and rewrites the file of each member that isn't revoked."""
        members = {file: Identity.read(file) for file in sorted(self.folder.glob("members/*.key"))}
        if foreign := [file for file, each in members.items() if each.fleet != self.public]:
            raise UserError(f"{foreign[0]} belongs to another fleet; move it away")
        path, self.encrypts = self.folder / "fleet.key", True
        [secret] = read_fields(path, "fleet", "secret")
        write_fields(path, "fleet", version=ENCRYPTING_VERSION, secret=secret)
        files = [file for file, each in members.items() if each.key not in self.revocations]
        for file in files:
            self._issue(members[file], file)
        return files

    def _issue(self, identity: Identity, file: Path) -> None:
        certificate = self.sign(ENCRYPTS + identity.key) if self.encrypts else b""
        replace(identity, revoked=self.revocations.packed(), mesh_certificate=certificate).write(
            file
        )

    def revoke(self, name: str) -> None:
        key = Identity.read(self.file_of(name)).key
        self.revocations.add(key + self._key.sign(REVOKED + key))
        self.revocations.save()
