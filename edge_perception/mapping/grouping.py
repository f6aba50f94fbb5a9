"""Keeps looks grouped into targets, with work in proportion to what has changed.

Looks are taken in the order of their creation, and each joins the likeliest group of earlier ones
that it fits. The result depends only on the looks, and not on the order in which they arrived.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable

from edge_perception.mapping.distances import Grid
from edge_perception.mapping.entries import Key
from edge_perception.mapping.looks import Look
from edge_perception.mapping.merging import fits, may_join, preference

_MAX_GROUPS_TRIED = 8


class LookGroups:
    def __init__(self) -> None:
        self.looks: dict[Key, Look] = {}
        self.groups: dict[Key, list[Look]] = {}  # oldest first, under the key of that one
        self.group_of: dict[Key, Key] = {}
        self.last_places, self._first_places = Grid[Key](), Grid[Key]()
        self._linked_from: dict[Key, set[Key]] = defaultdict(set)
        self._earlier: dict[Key, set[Key]] = {}  # the looks that each may join
        self._later: dict[Key, set[Key]] = {}  # and those that may join it

    def update(self, removed: Iterable[Key], added: Iterable[Look]) -> set[Key]:
        """Replaces looks. Returns the keys of the groups that have changed, or are gone."""
        changed: set[Key] = set()
        unsettled: set[Key] = set()
        for key in removed:
            if key in self.looks:
                if (group := self.group_of[key]) not in changed:
                    unsettled.update(*(self._later[x.key] for x in self.groups[group]))
                    changed.add(group)
                self._leave(key)
                self._remove(key)
        for look in added:
            self._add(look)
            unsettled.add(look.key)
        return changed | self._settle(unsettled & self.looks.keys())

    def _settle(self, queued: set[Key]) -> set[Key]:
        """Regroups these looks, oldest first, and any later ones that this affects."""
        heap, changed = sorted(self.looks[key].order for key in queued), set[Key]()
        while heap:
            look = self.looks[heapq.heappop(heap)[1]]
            old, new = self.group_of.get(look.key), self._choose_group(look)
            if new == old:
                continue
            affected = set(self._later[look.key])
            for group in {old or new, new} - changed:
                affected.update(*(self._later[x.key] for x in self.groups.get(group, ())))
                changed.add(group)
            if old:
                self._leave(look.key)
            self.group_of[look.key] = new
            self.groups[new] = sorted([*self.groups.get(new, ()), look], key=lambda x: x.order)
            for key in affected - queued:
                if (order := self.looks[key].order) > look.order:
                    queued.add(key)
                    heapq.heappush(heap, order)
        return changed

    def _choose_group(self, look: Look) -> Key:
        if not self._earlier[look.key]:
            return look.key
        earlier = (self.looks[key] for key in self._earlier[look.key])
        ranked = sorted(earlier, key=lambda other: preference(look, other))
        for group in list(dict.fromkeys(self.group_of[x.key] for x in ranked))[:_MAX_GROUPS_TRIED]:
            if fits(look, [other for other in self.groups[group] if other.order < look.order]):
                return group
        return look.key

    def _leave(self, key: Key) -> None:
        group = self.group_of.pop(key)
        self.groups[group] = [look for look in self.groups[group] if look.key != key]
        if not self.groups[group]:
            del self.groups[group]

    def _add(self, look: Look) -> None:
        key, looks = look.key, self.looks
        looks[key], self._earlier[key], self._later[key] = look, set(), set()
        if look.record.place is None:
            return
        linked = [k for k in (*look.links, *self._linked_from.get(key, ())) if k in looks]
        linked = [k for k in linked if looks[k].record.place is not None]
        for other in self.last_places.near(look.first) + linked:
            if looks[other].order < look.order and may_join(look, looks[other]):
                self._earlier[key].add(other)
                self._later[other].add(key)
        for other in self._first_places.near(look.at) + linked:
            if looks[other].order > look.order and may_join(looks[other], look):
                self._later[key].add(other)
                self._earlier[other].add(key)
        self.last_places.add(key, look.at)
        self._first_places.add(key, look.first)
        for link in look.links:
            self._linked_from[link].add(key)

    def _remove(self, key: Key) -> None:
        look = self.looks.pop(key)
        for other in self._earlier.pop(key):
            self._later[other].discard(key)
        for other in self._later.pop(key):
            self._earlier[other].discard(key)
        self.last_places.discard(key, look.at)
        self._first_places.discard(key, look.first)
        for link in look.links:
            self._linked_from[link].discard(key)
            if not self._linked_from[link]:
                del self._linked_from[link]
