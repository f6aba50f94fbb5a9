"""The rules for which looks may be one target, and which of them gives its position.

They keep two promises. Every look lies within the errors of its target's position, unless it was
seen to walk on. And a dismissal covers all of a target's looks, or none.
"""

import math
from collections.abc import Sequence

from edge_perception.mapping.distances import SIGMAS_95, gate
from edge_perception.mapping.entries import DISMISSED
from edge_perception.mapping.looks import CLEARLY_STRONGER, Look, Verdict, View

_MIN_OVERLAP = 3  # tenths of a second in one picture, which prove that two records are two objects
_SAME_BIAS_TENTHS = 300  # for this long, a drone's errors of position and attitude stay alike
_DRIFT_M_PER_TENTH = 0.03  # at the least; they also wander as a random walk does
_LINK_SLACK_M = 2.0  # two drones' records of a walker are not of the same moment
_COMPARABLE_STRENGTH, _COMPARABLE_ERROR = 15, 1.25
_MOVES_CONFIRMED = 75  # the strength that it takes


def are_linked(a: Look, b: Look) -> bool:
    return a.key in b.links or b.key in a.links


def seen_together(a: View, b: View) -> bool:
    """Whether one camera had both in view."""
    if a.run != b.run or a.key == b.key:
        return False
    (a_began, a_ended), (b_began, b_ended) = a.span, b.span
    shared = min(a_ended, b_ended) - max(a_began, b_began)
    return shared >= _MIN_OVERLAP or shared in (a_ended - a_began, b_ended - b_began)


def may_join(later: Look, earlier: Look) -> bool:
    """Whether a drone has linked them, or one began where the other ended or stands still."""
    if later.kind != earlier.kind or seen_together(later.views[0], earlier.views[0]):
        return False
    if are_linked(later, earlier):
        return True
    return not (earlier.walked and earlier.record.live) and _begins_at(later, earlier)


def preference(later: Look, earlier: Look) -> tuple[object, ...]:
    """Sorts the looks that one may join. Links in view come first, so old ones can't split them."""
    links = (later.key in earlier.links) + (earlier.key in later.links)
    in_view = bool(links) and later.record.live and earlier.record.live
    apart = math.dist(later.at if links else later.first, earlier.at)
    return not in_view, -links, round(apart, 2), earlier.order


def fits(look: Look, group: Sequence[Look]) -> bool:
    """Whether a look can be added to the earlier looks of a target."""
    looks = [*group, look]
    if any(_are_two(look, other) for other in group) or not _share_a_verdict(looks):
        return False
    resting = _resting(looks)
    return _covers(_strongest(resting)[0], resting)


def best_placed(looks: Sequence[Look]) -> Look:
    """Picks the look that gives a target's position: strong, then precise, then new."""
    if len(looks) == 1:
        return looks[0]
    resting = _resting(looks)
    strong = _strongest(resting)
    precise = min(look.error for look in strong) * _COMPARABLE_ERROR
    ranked = sorted(strong, key=lambda x: (x.error > precise, -x.record.updated, x.key))
    return next((look for look in ranked if _covers(look, resting)), strong[0])


def uncertainty_m(best: Look, looks: Sequence[Look]) -> float:
    """The best look's 95% radius, widened to hold the others, which may be of someone else."""
    others = _resting(looks) if len(looks) > 1 else ()
    return max([SIGMAS_95 * best.error, *(math.dist(best.at, look.at) for look in others)])


def latest_verdict(looks: Sequence[Look]) -> Verdict | None:
    return max([look.verdict for look in looks if look.verdict], default=None)


def _are_two(a: Look, b: Look) -> bool:
    """A look that has ended gives way to the present matches of one that is in view."""
    if a.key in b.distinct_from or b.key in a.distinct_from:
        return True
    if a.record.live and b.record.live:
        return seen_together(a.views[0], b.views[0])
    return any(seen_together(first, second) for first in a.views for second in b.views)


def _begins_at(later: Look, earlier: Look) -> bool:
    limit = gate(later.error, earlier.error)
    gap = later.record.span[0] - earlier.record.span[1]
    is_brief = later.is_glimpse or earlier.is_glimpse  # and so placed too roughly to tell apart
    if later.run == earlier.run and gap < _SAME_BIAS_TENTHS and not is_brief:
        gap = max(gap, 0)
        drift = max(_DRIFT_M_PER_TENTH * gap, limit * math.sqrt(gap / _SAME_BIAS_TENTHS))
        limit = min(limit, gate(later.jitter, earlier.jitter) + drift)
    return math.dist(later.first, earlier.at) <= limit


def _resting(looks: Sequence[Look]) -> list[Look]:
    """Leaves out walkers whom another look has followed further."""
    walkers = [look for look in looks if look.walked]
    return [a for a in looks if not (a.walked and any(_follows(b, a) for b in walkers))]


def _follows(later: Look, earlier: Look) -> bool:
    is_weaker = later.strength < earlier.strength - CLEARLY_STRONGER
    if later.record.updated <= earlier.record.updated or is_weaker:
        return False
    gap = later.record.span[0] - earlier.record.span[1]
    is_soon_after = later.run == earlier.run and -_MIN_OVERLAP < gap < _SAME_BIAS_TENTHS
    return are_linked(later, earlier) or (is_soon_after and _begins_at(later, earlier))


def _strongest(looks: Sequence[Look]) -> list[Look]:
    if any(look.is_confirmed for look in looks):
        looks = [x for x in looks if x.is_confirmed or x.strength >= _MOVES_CONFIRMED]
    least = max(look.strength for look in looks) - _COMPARABLE_STRENGTH
    return [look for look in looks if look.strength >= least]


def _covers(centre: Look, looks: Sequence[Look]) -> bool:
    return all(
        math.dist(centre.at, look.at)
        <= gate(centre.error, look.error) + (_LINK_SLACK_M if are_linked(centre, look) else 0)
        for look in looks
    )


def _share_a_verdict(looks: Sequence[Look]) -> bool:
    if (latest := latest_verdict(looks)) is None:
        return True
    if latest.is_exact:
        return all(look.is_dismissed == (latest.status == DISMISSED) for look in looks)
    if latest.status != DISMISSED:
        return True
    # A released member doesn't say what its operator saw, so take what was known and is alike.
    limit = CLEARLY_STRONGER + max(x.record.score for x in looks if x.verdict == latest)
    return all(
        look.is_dismissed or (look.record.created < latest.time and look.record.score < limit)
        for look in looks
    )
