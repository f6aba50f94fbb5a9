"""Seeded mutation, for tests that feed parsers damaged input. FUZZ_SCALE=100 runs them longer."""

import json
import os
import random
import re
import struct
import zlib
from contextlib import contextmanager, suppress

import msgspec

_NUMBERS = 0, -1, 1, 255, 2**31, 2**63 - 1, 2**63, -(2**63), 0.5, 1e-300, 1e9, 1e300, -1e300
_FLOATS = float("nan"), float("inf"), -float("inf"), 3e38, -3e38, 0.0
_VALUES = None, True, "", "x" * 400, "../\0\x1b", [], [[]], {}
_DIGITS = b"", b"0", b"-1", b"99", b"0001", b"9999", b"9" * 20, b"9" * 400, b"1e999", b"1.2.3"


def rounds(count):
    """Yields each round's number, and a generator that it seeds."""
    for number in range(round(count * float(os.getenv("FUZZ_SCALE", "1")))):
        yield number, random.Random(number)


@contextmanager
def only_raises(errors, number):
    """Fails, naming the round, at any other exception."""
    try:
        with suppress(errors):
            yield
    except Exception as error:
        raise AssertionError(f"round {number} raised {error!r:.200}") from error


def mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, span = rng.randrange(len(data) + 1), rng.choice([1, 2, 4, 8, 64])
        other, number = rng.randrange(len(data) + 1), struct.pack("<f", rng.choice(_FLOATS))
        new = rng.choice([rng.randbytes(span), bytes(span), b"\xff" * span, number, b""])
        if rng.random() < 0.15:
            data[at:at] = data[other : other + span]
        else:
            data[at : at + (len(new) or span)] = new
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def mutated_text(data, rng):
    """Mostly replaces a number, which leaves the rest readable."""
    if rng.random() < 0.3 or not (numbers := list(re.finditer(rb"[0-9]+", data))):
        return mutated_bytes(data, rng)
    start, end = rng.choice(numbers).span()
    return data[:start] + rng.choice(_DIGITS) + data[end:]


def mutated_value(value, rng):
    """Changes one part of a JSON or MessagePack value."""
    if isinstance(value, list | dict) and value and rng.random() < 0.9:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        if rng.random() < 0.05:
            del value[key]
        else:
            value[key] = mutated_value(value[key], rng)
        return value
    if isinstance(value, bytes):
        return mutated_payload(value, rng)
    is_number = isinstance(value, int | float) and rng.random() < 0.9
    return rng.choice(_NUMBERS + _FLOATS if is_number else _VALUES)


def mutated_payload(data, rng):
    """Changes what is inside compression or an encoding, since random bytes rarely get past it."""
    if rng.random() < 0.9:
        with suppress(zlib.error):
            return zlib.compress(mutated_payload(zlib.decompress(data), rng))
        with suppress(ValueError, TypeError):
            return json.dumps(mutated_value(json.loads(data), rng), separators=(",", ":")).encode()
        with suppress(ValueError, TypeError, msgspec.DecodeError):
            return msgspec.msgpack.encode(mutated_value(msgspec.msgpack.decode(data), rng))
    return mutated_bytes(data, rng)
