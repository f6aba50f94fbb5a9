"""Keeps what `search` had to assume or skip, for whoever reviews or prints its mission later."""

from collections.abc import Iterable
from pathlib import Path

from edge_perception.system.files import write_atomically
from edge_perception.system.terminal import printable

WARNINGS_FILE, NOT_SEARCHED = "warnings.txt", "NOT SEARCHED"
_MAX_LINES = 100


def write_warnings(folder: Path, lines: Iterable[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    write_atomically(folder / WARNINGS_FILE, text.encode(errors="backslashreplace"))


def read_warnings(folder: Path) -> list[str]:
    """What hasn't been searched comes first, so that no limit and no short list hides it."""
    path = folder / WARNINGS_FILE
    text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    lines = [printable(line) for line in text.splitlines() if line.strip()]
    lines.sort(key=lambda line: NOT_SEARCHED not in line)
    if (more := len(lines) - _MAX_LINES) > 0:
        lines[_MAX_LINES:] = [f"{more} more are in {path}"]
    return [f"Part of this flight was {NOT_SEARCHED}.", *lines] if NOT_SEARCHED in text else lines
