"""Collects what a user must know about many pictures, to say each thing once."""

import re

from edge_perception.mapping.search_warnings import NOT_SEARCHED

_MAX_NAMED = 100  # of what hasn't been searched, which someone must then look at by eye


class Remarks:
    def __init__(self) -> None:
        # By the text without its numbers, which vary: the first text, and all names.
        self._remarks: dict[str, tuple[str, list[str]]] = {}

    def add(self, name: str, *texts: str) -> None:
        """Notes things about the picture or file of that name. Empty texts are left out."""
        for text in filter(None, texts):
            self._remarks.setdefault(re.sub(r"-?[\d.]+", "", text), (text, []))[1].append(name)

    def add_unsearched(self, name: str, cause: str) -> None:
        self.add(name, f"{NOT_SEARCHED}: {cause}")

    def lines(self) -> list[str]:
        """What hasn't been searched comes last, where it is seen."""
        remarks = sorted(self._remarks.values(), key=lambda each: each[0].startswith(NOT_SEARCHED))
        return [
            f"{_listed(names, _MAX_NAMED if text.startswith(NOT_SEARCHED) else 1)}: {text}"
            for text, names in remarks
        ]


def _listed(names: list[str], limit: int) -> str:
    named = list(dict.fromkeys(names))[:limit]  # a video's frames of one second share a name
    more = len(names) - len(named)
    return ", ".join(named) + (f" and {more:,} more" if more else "")
