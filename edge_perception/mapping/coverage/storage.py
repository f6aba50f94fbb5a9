"""Stores a mission's coverage and search area as JSON lines. docs/search.md has the format."""

import base64
import json
from collections.abc import Callable
from pathlib import Path

import msgspec

from edge_perception.errors import UserError
from edge_perception.mapping.coverage.grid import CoverageGrid, unpack_block
from edge_perception.mapping.planning.area import AreaOrder

FORMAT, VERSION = "edge_perception search", 1


def search_file(folder: Path, mission: str) -> Path:
    return folder / f"{mission}.search.jsonl"


def encode_search(grid: CoverageGrid, order: AreaOrder | None) -> bytes:
    lines: list[dict] = [{"format": FORMAT, "version": VERSION}]
    lines += [{"order": order}] if order else []
    lines += [{"block": key, "cells": grid.packed(key)} for key in grid.sorted_keys]
    return msgspec.json.Encoder().encode_lines(lines)


def read_search(path: Path, warn: Callable[[str], None]) -> tuple[CoverageGrid, AreaOrder | None]:
    """Loads what is whole. A damaged line's ground counts as unseen, until a peer sends it."""
    grid, order, damaged = CoverageGrid(), None, 0
    for text in path.read_bytes().splitlines() if path.exists() else ():
        version = VERSION
        try:
            if "format" in (line := json.loads(text)):
                version = line["version"]
            elif "order" in line:
                order = msgspec.convert(line["order"], AreaOrder)
            else:
                grid.merge(
                    line["block"], unpack_block(line["block"], base64.b64decode(line["cells"]))
                )
        except (ValueError, TypeError, KeyError, UserError, msgspec.ValidationError):
            damaged += 1
        if version != VERSION:
            raise UserError(f"{path} has version {version!r:.20}; update edge_perception")
    if damaged:
        warn(f"{path}: skipped {damaged} damaged lines")
    return grid, order
