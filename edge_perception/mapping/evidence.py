"""Sums up a target's looks for review: its rank, and its best pictures."""

import math
from collections.abc import Sequence

import numpy as np

from edge_perception.inference.crop_classifier import combined
from edge_perception.mapping.looks import Look
from edge_perception.mapping.pictures import score_of

_MAX_PICTURES = 6


def rank_of(looks: Sequence[Look]) -> float:
    """Adds the looks' odds in squares, for each second in view.

    Looks at one thing are far from independent: multiplied, ten at a rock would beat a person.
    """
    odds = math.sqrt(sum(look.seen_s * _odds(look) ** 2 for look in looks))
    return round(odds / (1 + odds), 4)


def _odds(look: Look) -> float:
    chance = look.record.score / 100
    if look.opinion is not None:
        chance = float(combined(np.array(chance), np.array(look.opinion)))
    chance = min(max(chance, 0.01), 0.99)
    return chance / (1 - chance)


def best_pictures(looks: Sequence[Look]) -> tuple[bytes, ...]:
    """Each look's best picture comes before any second one, since looks may be of two things."""
    if len(looks) == 1 and len(looks[0].pictures) <= 1:
        return tuple(looks[0].pictures)
    ranked = [
        (place, -look.record.score, jpeg)
        for look in looks
        for place, jpeg in enumerate(sorted(look.pictures, key=score_of, reverse=True))
    ]
    return tuple(jpeg for *_, jpeg in sorted(ranked, key=lambda x: x[:2])[:_MAX_PICTURES])
