"""Collects what a user must know about many pictures, to say each thing once."""

import re

NOT_SEARCHED = "NOT SEARCHED"


class Remarks:
    def __init__(self) -> None:
        # By the text without its numbers, which vary: the first text and name, and the count.
        self._remarks: dict[str, tuple[str, str, int]] = {}

    def add(self, name: str, text: str) -> None:
        """Notes something about the picture or file of that name."""
        key = re.sub(r"-?[\d.]+", "", text)
        first_text, first_name, count = self._remarks.get(key, (text, name, 0))
        self._remarks[key] = first_text, first_name, count + 1

    def lines(self) -> list[str]:
        """What hasn't been searched comes last, where it is seen."""
        remarks = sorted(self._remarks.values(), key=lambda each: each[0].startswith(NOT_SEARCHED))
        return [
            f"{name} and {count - 1:,} more: {text}" if count > 1 else f"{name}: {text}"
            for text, name, count in remarks
        ]
