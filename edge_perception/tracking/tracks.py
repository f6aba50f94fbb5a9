"""The set of tracks at one frame, and the steps that move it to the next.

Tracks are rows of one record array, in thumbnail pixels. No step changes the array it is given.
Motion is a complex number, x + iy. Ego-motion is the shift of the whole scene as the camera moves.
"""

import numpy as np

from edge_perception.imaging.boxes import areas, clipped
from edge_perception.tracking.flow import box_motion
from edge_perception.tracking.templates import TEMPLATE_SHAPE, cut_template, find_template

TRACK = np.dtype(
    [
        ("box", np.float32, 4),
        ("score", np.float32),  # a running mean of the model's scores
        ("confidence", np.float32),  # the score, lowered by misses and poor template matches
        ("label", np.int32),
        ("id", np.int64),
        ("velocity", np.complex64),  # per frame, without ego-motion
        ("residual", np.complex64),  # the motion that flow or a model measured, less the predicted
        ("gain", np.float32),  # the residual's weight in the velocity; 1 while that is unknown
        ("template", np.uint8, TEMPLATE_SHAPE),
        ("mismatched", np.int32),  # frames for which the template hasn't been found
        ("unchecked", np.int32),  # frames since the template was last looked for
        ("unseen", np.int32),  # frames since a model detected it
        ("hits", np.int32),  # model results that had it
        ("misses", np.int32),  # model results in a row that lacked it
        ("depth", np.int32),  # the index of the deepest exit that has confirmed it
    ],
    align=True,
)
_BYTES = np.dtype((np.void, TRACK.itemsize))  # quicker, since NumPy copies records field by field
NO_TRACKS = np.zeros(0, TRACK)

MISS_DECAY = 0.92  # the share of the confidence that is left after a miss
_SMOOTHING = 0.5
_VELOCITY_GAIN = 0.25
_GROWTH_GAIN = 0.3
_MIN_SIMILARITY, _GOOD_SIMILARITY = 0.4, 0.8
_MAX_MISMATCH_PENALTY = 0.15
_LOST_AFTER_FRAMES = 15
_MIN_SHARE_IN_VIEW = 0.6
_MAX_GAP_FRAMES = 5
_MAX_CHECKS_PER_FRAME = 32


def predict(tracks: np.ndarray, ego_motion: complex | np.ndarray) -> np.ndarray:
    """Moves the tracks one frame on, at constant velocity."""
    tracks = _copy(tracks)
    _move(tracks["box"], tracks["velocity"] + ego_motion)
    tracks["unseen"] += 1
    return tracks


def propagate(
    tracks: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    ego_motion: complex | np.ndarray,
    frames: int,
) -> np.ndarray:
    """Moves the tracks by optical flow to a thumbnail that is `frames` later."""
    if not len(tracks):
        return tracks
    tracks = _copy(tracks)
    boxes = tracks["box"]
    expected = tracks["velocity"] * frames + ego_motion
    shift, growth = box_motion(before, after, boxes, expected, tracks["gain"] < 1)
    # An object that a model has missed is occluded, and the flow is that of the occluder.
    occluded = tracks["misses"] > 0
    shift[occluded], growth[occluded] = expected[occluded], 0
    margin = (boxes[:, 2:] - boxes[:, :2]) * (growth[:, None] * _GROWTH_GAIN / 2)
    _move(boxes, shift)
    boxes[:, :2] -= margin
    boxes[:, 2:] += margin
    tracks["residual"] = shift - expected
    tracks["unseen"] += frames
    return tracks


def compensate_ego_motion(
    tracks: np.ndarray, before: np.ndarray, after: np.ndarray, assumed: complex, measured: complex
) -> np.ndarray:
    """Corrects tracks that were predicted with an assumed ego-motion and then updated by a model.

    Optical flow is computed only for those that the model has neither detected nor missed.
    """
    tracks = _copy(tracks)
    unseen, earlier_hits = tracks["unseen"] > 0, tracks["hits"] - 1
    seen_again = ~unseen & (earlier_hits > 0)
    gain = np.maximum(_VELOCITY_GAIN, 1 / np.maximum(earlier_hits, 1))
    tracks["velocity"] += seen_again * gain * (tracks["residual"] + assumed - measured)
    tracks["gain"][seen_again] = _SMOOTHING
    if not unseen.any():
        return tracks
    _move(tracks["box"], unseen * (measured - assumed))
    needs_flow = unseen & (tracks["misses"] == 0)
    others = tracks.compress(needs_flow)
    _move(others["box"], -others["velocity"] - measured)  # back to the previous frame
    others["unseen"] -= 1
    others = match_templates(propagate(others, before, after, measured, 1), after, 1)
    return concatenate(tracks.compress(~needs_flow & (~unseen | _in_view(tracks, after))), others)


def match_templates(tracks: np.ndarray, thumbnail: np.ndarray, frames: int) -> np.ndarray:
    """Pulls propagated tracks towards their templates, updates velocities and drops lost tracks."""
    if not len(tracks):
        return tracks
    tracks = _copy(tracks)
    tracks["unchecked"] += frames
    # In a crowd only those that have waited longest are checked, which bounds a frame's time.
    due = np.argsort(-tracks["unchecked"], kind="stable")[:_MAX_CHECKS_PER_FRAME]
    matches = [
        find_template(thumbnail, box, template)
        for box, template in zip(tracks["box"][due].tolist(), tracks["template"][due], strict=True)
    ]
    offsets, similarity = map(np.array, zip(*matches, strict=True))
    found = similarity > _MIN_SIMILARITY

    # With no match an object is probably occluded, and the flow was that of the occluder.
    occluded = due[~found & (tracks["gain"][due] < 1)]
    shift = np.zeros(len(tracks), np.complex64)
    shift[due] = offsets * found * _SMOOTHING
    shift[occluded] = -tracks["residual"][occluded]
    tracks["residual"][occluded] = 0
    _move(tracks["box"], shift)
    tracks["velocity"] += tracks["residual"] * tracks["gain"] / frames
    tracks["gain"] = _SMOOTHING

    mismatched, unchecked = tracks["mismatched"], tracks["unchecked"]
    mismatched[due] = np.where(found, 0, mismatched[due] + unchecked[due])
    unchecked[due] = 0
    mismatch = 1 - np.clip(similarity / _GOOD_SIMILARITY, 0, 1)
    weight = (1 - _MAX_MISMATCH_PENALTY * mismatch**2) * MISS_DECAY ** tracks["misses"][due]
    tracks["confidence"][due] = tracks["score"][due] * weight
    return tracks.compress(_in_view(tracks, thumbnail) & (mismatched <= _LOST_AFTER_FRAMES))


def refresh_templates(tracks: np.ndarray, thumbnail: np.ndarray) -> np.ndarray:
    """Cuts new templates for the tracks that a model has detected in this frame."""
    tracks = _copy(tracks)
    rows = np.flatnonzero(tracks["unseen"] == 0)
    for row, box in zip(rows.tolist(), tracks["box"][rows].tolist(), strict=True):
        tracks["template"][row] = cut_template(thumbnail, box)
    return tracks


def is_reported(tracks: np.ndarray) -> np.ndarray:
    """Masks those to output. One miss is allowed if the template matches, more for an old track."""
    in_short_gap = tracks["unseen"] <= np.minimum(tracks["hits"] // 2, _MAX_GAP_FRAMES)
    allowed_misses = tracks["mismatched"] == 0  # one or none
    return in_short_gap | (tracks["misses"] <= allowed_misses)


def concatenate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([first.view(_BYTES), second.view(_BYTES)]).view(TRACK)


def _in_view(tracks: np.ndarray, thumbnail: np.ndarray) -> np.ndarray:
    height, width = thumbnail.shape
    return areas(clipped(tracks["box"], width, height)) > _MIN_SHARE_IN_VIEW * areas(tracks["box"])


def _copy(tracks: np.ndarray) -> np.ndarray:
    return tracks.view(_BYTES).copy().view(TRACK)


def _move(boxes: np.ndarray, shift: np.ndarray) -> None:
    boxes[:, 0::2] += shift.real[:, None]
    boxes[:, 1::2] += shift.imag[:, None]
