"""A station's signed update: its fit, without any image, in a file that it hands to others.

The file is a line of JSON, the weights and the precision's upper triangle as little-endian float32,
and the station's Ed25519 signature of all that.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from edge_perception.errors import UserError
from edge_perception.inference.bundle import Bundle
from edge_perception.mesh.keys import (
    SIGNATURE_BYTES,
    Identity,
    Revocations,
    is_certified,
    is_signed,
)
from edge_perception.tools.learning.fitting import Fit

VERSION = 1
MAX_BYTES, MAX_UPDATES = 8 << 20, 64
_FORMAT = "edge_perception update"
_SIGNED_AS = f"{_FORMAT}\0".encode()  # so that the signature can't pass for one of another kind
_MAX_HEADER_BYTES = 4096


class Trust(NamedTuple):
    """Whose updates are accepted."""

    fleet: bytes  # the public key
    revocations: Revocations


class _Versioned(msgspec.Struct):
    format: str
    version: int


class _Header(_Versioned):
    station: str
    key: bytes
    certificate: bytes
    base: str  # the hash of the model that the fit started from
    dismissals: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]


def encode_update(fit: Fit, base: Bundle, station: Identity) -> bytes:
    signer = station.name, station.key, station.certificate
    header = msgspec.json.encode(_Header(_FORMAT, VERSION, *signer, base.hash, fit.dismissals))
    numbers = np.r_[fit.weights, fit.precision[np.triu_indices(len(fit.weights))]]
    body = header + b"\n" + numbers.astype("<f4").tobytes()
    return body + station.sign(_SIGNED_AS + body)


def read_updates(
    paths: Sequence[Path], base: Bundle, feature_count: int, trust: Trust
) -> dict[str, Fit]:
    """Returns each station's fit, in the order of their names. Any bad file raises UserError."""
    if len(paths) > MAX_UPDATES:
        raise UserError(f"{len(paths)} updates exceed the limit of {MAX_UPDATES}")
    fits = {}
    for path in paths:
        header, numbers = _read_signed(path, trust)
        if header.base != base.hash:
            raise UserError(f"{path} was fitted from another model than {base.name}; see --model")
        if header.station in fits:
            raise UserError(f"{path} is a second update from {header.station}; give only one")
        fits[header.station] = _decode_fit(path, numbers, feature_count, header.dismissals)
    return dict(sorted(fits.items()))


def _read_signed(path: Path, trust: Trust) -> tuple[_Header, bytes]:
    if not path.is_file():
        raise UserError(f"{path} is not a file; give the .update file that `learn` wrote")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES >> 20} MB, the limit for an update")
    data = path.read_bytes()
    body, signature = data[:-SIGNATURE_BYTES], data[-SIGNATURE_BYTES:]
    line = data[:_MAX_HEADER_BYTES].partition(b"\n")[0]
    try:
        kind = msgspec.json.decode(line, type=_Versioned)
        if kind.format == _FORMAT and kind.version != VERSION:
            raise UserError(f"{path} has version {kind.version}; update edge_perception")
        header = msgspec.json.decode(line, type=_Header)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise UserError(f"{path} is damaged, or is not an update that `learn` wrote") from None
    if not is_signed(header.key, signature, _SIGNED_AS + body):
        raise UserError(f"{path} isn't signed, or was altered or cut short; copy it again")
    if not is_certified(trust.fleet, header.certificate, header.key, header.station):
        raise UserError(f"{path} is signed by a station of another fleet")
    if header.key in trust.revocations:
        raise UserError(f"{path} is signed by {header.station}, whose key is revoked")
    return header, body[len(line) + 1 :]


def _decode_fit(path: Path, data: bytes, count: int, dismissals: int) -> Fit:
    upper = np.triu_indices(count)
    if len(data) != 4 * (count + len(upper[0])):
        raise UserError(f"{path} doesn't have the model's {count} weights")
    numbers = np.frombuffer(data, "<f4")
    if not np.isfinite(numbers).all():
        raise UserError(f"{path} holds a number that isn't finite")
    precision = np.zeros((count, count))
    precision[upper] = precision.T[upper] = numbers[count:]
    try:
        np.linalg.cholesky(precision)
    except np.linalg.LinAlgError:
        raise UserError(f"{path} holds a precision that isn't positive definite") from None
    return Fit(numbers[:count].astype(float), precision, dismissals)
