"""Remembers when each item of a mission last changed, so that only changes are sent."""

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import msgspec

Item = TypeVar("Item")
_REMOVED = msgspec.Raw(b"null")


class ChangeLog(Generic[Item]):
    """Items by key. Each is described and encoded once, however many pages ask for it.

    Items must be immutable: by default, one that is still the same object hasn't changed.
    """

    def __init__(
        self,
        describe: Callable[[Item], Any],
        is_same: Callable[[Any, Any], bool] = operator.is_,
    ) -> None:
        self._describe, self._is_same = describe, is_same
        self.items: Mapping[str, Item] = {}
        self._encoded: dict[str, tuple[int, msgspec.Raw]] = {}  # in the order of their changes

    def update(self, items: Mapping[str, Item], version: int) -> None:
        old, self.items = self.items, items
        for key in old.keys() - items.keys():
            self._note(key, _REMOVED, version)
        for key, item in items.items():
            if key not in old or not self._is_same(old[key], item):
                encoded = msgspec.Raw(msgspec.json.encode(self._describe(item)))
                self._note(key, encoded, version)

    def since(self, version: int) -> dict[str, msgspec.Raw]:
        """Returns the JSON of what has changed after a version, with null for what has gone."""
        newest_first = reversed(self._encoded)
        keys = itertools.takewhile(lambda key: self._encoded[key][0] > version, newest_first)
        return {key: self._encoded[key][1] for key in keys}

    def _note(self, key: str, encoded: msgspec.Raw, version: int) -> None:
        if key not in self._encoded or self._encoded[key][1] != encoded:
            self._encoded.pop(key, None)
            self._encoded[key] = version, encoded
