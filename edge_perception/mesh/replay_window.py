"""Accepts each of a sender's message counts once, in any order."""

_REMEMBERED = 512


class ReplayWindow:
    """Holds the counts that are used up: those that were added, and all that are much older."""

    def __init__(self, floor: int = 0) -> None:
        self._floor, self._seen = floor, set[int]()

    def __contains__(self, count: int) -> bool:
        return count <= self._floor or count in self._seen

    def add(self, count: int) -> None:
        self._seen.add(count)
        if len(self._seen) > _REMEMBERED:
            self.close_up_to(sorted(self._seen)[_REMEMBERED // 2])

    def close_up_to(self, count: int) -> None:
        self._floor = max(self._floor, count)
        self._seen = {each for each in self._seen if each > self._floor}
