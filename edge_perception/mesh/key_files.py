"""Reads and writes the versioned JSON files of keys, revocations and signatures."""

import json
from pathlib import Path
from typing import Any

from edge_perception.errors import UserError
from edge_perception.system.files import read_text, written_atomically

VERSION, ENCRYPTING_VERSION = 1, 2  # the second is for the keys of a fleet that encrypts


def write_fields(
    path: Path, kind: str, secret_file: bool = True, version: int = VERSION, **fields: bytes | str
) -> None:
    """Writes a versioned JSON file, with bytes in hex. Only its owner can read a secret file."""
    head = {"format": f"edge_perception {kind}", "version": version}
    text = {name: v.hex() if isinstance(v, bytes) else v for name, v in fields.items()}
    with written_atomically(path) as draft:
        draft.touch(0o600 if secret_file else 0o644)
        draft.write_text(json.dumps(head | text, indent=1) + "\n")


def read_fields(path: Path, kind: str, *names: str) -> list[bytes]:
    fields = _read_file(path, kind)
    try:
        return [fields[n].encode() if n == "name" else bytes.fromhex(fields[n]) for n in names]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise _damaged(path) from None


def is_encrypting(path: Path, kind: str) -> bool:
    return bool(_read_file(path, kind)["version"] == ENCRYPTING_VERSION)


def _read_file(path: Path, kind: str) -> Any:
    newest = ENCRYPTING_VERSION if kind in ("member", "fleet") else VERSION
    try:
        fields = json.loads(read_text(path, 1 << 20))
        found, version = fields["format"], fields["version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise _damaged(path) from None
    if found != f"edge_perception {kind}":
        raise UserError(f"{path} is a file of {found!r:.60}, and one of a {kind} is needed")
    if version not in (VERSION, newest):
        raise UserError(f"{path} has version {version!r:.20}; update edge_perception")
    return fields


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged, or wasn't made by `edge-perception`")
