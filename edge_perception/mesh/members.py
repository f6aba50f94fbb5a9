"""Tracks the members of the mesh. Each has a name, and a random id that is new at each start."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

MAX_MEMBERS = 256
_LIVE_FOR_S, _FORGET_AFTER_S = 3.0, 30.0
_OVERLAP_S = 2.0  # a packet from before a restart can be this late


@dataclass
class _Member:
    name: str
    first_heard: float
    last_heard: float
    ros_distro: str


class MemberTable:
    def __init__(self) -> None:
        self._members: dict[int, _Member] = {}

    def note_heard(self, member: int, name: str, now: float, ros_distro: str = "") -> bool:
        """Records a member's Hello. Returns False if the table is full."""
        if member not in self._members and len(self._members) >= MAX_MEMBERS:
            return False
        self._members.setdefault(member, _Member(name, now, now, ros_distro)).last_heard = now
        return True

    def __contains__(self, member: int) -> bool:
        return member in self._members

    def forget_silent(self, now: float) -> list[int]:
        silent = [n for n, m in self._members.items() if now - m.last_heard > _FORGET_AFTER_S]
        for member in silent:
            del self._members[member]
        return silent

    def count_live(self, now: float) -> int:
        return sum(now - member.last_heard <= _LIVE_FOR_S for member in self._members.values())

    def ros_distros(self) -> dict[str, str]:
        """By name; empty for a member that doesn't say."""
        return {member.name: member.ros_distro for member in self._members.values()}

    def duplicate_names(self, now: float) -> list[str]:
        """Lists names that two live members use at once. After a restart, the ids don't overlap."""
        by_name = defaultdict(list)
        for member in self._members.values():
            if now - member.last_heard <= _LIVE_FOR_S:
                by_name[member.name].append(member)
        pairs = (pair for members in by_name.values() for pair in combinations(members, 2))
        return list(dict.fromkeys(a.name for a, b in pairs if _overlap(a, b)))


def _overlap(a: _Member, b: _Member) -> bool:
    return min(a.last_heard, b.last_heard) - max(a.first_heard, b.first_heard) > _OVERLAP_S
