"""Corrects poses by what the pictures show, and widens their errors for what stays unknown."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from edge_perception.flights.odometry import Correction, measure_corrections
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.poses import CameraPose, Lack, at_height
from edge_perception.imaging.camera import angle_between, rotation_from_angles

_WRONG_TURN, _WRONG_SCALE, _SIGMAS = math.radians(30), math.log(1.25), 3
_SAME_DIRECTION = math.radians(30)
_INHERITED_ERROR = math.radians(10)
_MAX_INHERITED = 100  # pictures between
# Standard deviations of what is assumed. The first lets a 95% circle hold any heading, and the
# second, in heights, the middle of a picture that is taken 30 degrees below the horizon.
_ANY_HEADING, _ANY_PITCH = 0.82, 0.7
_SCALE_ERRORS = {Lack.HEIGHT: 0.6, Lack.LENS: 0.25}
_MEASURED_SCALE_ERROR = 0.1  # since it may be that of the treetops


def corrected_poses(
    poses: Sequence[CameraPose], matches: Sequence[np.ndarray], options: FlightOptions
) -> Iterator[tuple[CameraPose, list[str]]]:
    """Takes one camera's pictures in order. Yields each pose, and what to tell the user of it."""
    corrections = measure_corrections(poses, matches)
    for index, (pose, correction) in enumerate(zip(poses, corrections, strict=True)):
        remarks: list[str] = []
        if pose.view:
            if correction:
                pose = _with_heading(pose, correction, remarks)
                pose = _with_scale(pose, correction, options, remarks)
            elif inherited := _wrong_heading_nearby(poses, corrections, index):
                pose = _with_heading(pose, inherited, remarks)
            pose = _widened(pose)
            remarks += [lack.value for lack in Lack if lack in pose.lacks]
        yield pose, remarks


def _with_heading(pose: CameraPose, correction: Correction, remarks: list[str]) -> CameraPose:
    assert pose.view
    if Lack.HEADING in pose.lacks:
        remarks.append("no heading; it is measured from how the ground moves between pictures")
    elif _is_wrong_heading(correction):
        remarks.append(
            f"the recorded heading is {abs(math.degrees(correction.turn)):.0f} degrees from what "
            "neighbouring pictures and the GPS track show; theirs is used"
        )
    else:
        unexplained = math.sqrt(max(correction.turn**2 - correction.error**2, 0))
        return pose._replace(heading_error=max(pose.heading_error, unexplained))
    turn = rotation_from_angles(0, 0, math.degrees(correction.turn))
    view = pose.view._replace(rotation=turn @ pose.view.rotation)
    lacks = pose.lacks - {Lack.HEADING}
    return pose._replace(view=view, lacks=lacks, heading_error=correction.error)


def _with_scale(
    pose: CameraPose, correction: Correction, options: FlightOptions, remarks: list[str]
) -> CameraPose:
    assert pose.view
    height, error = pose.view.height * correction.scale, correction.error
    if Lack.HEIGHT in pose.lacks or pose.lacks == {Lack.LENS}:
        lack, option = ("height", "--height") if Lack.HEIGHT in pose.lacks else ("lens", "--fov")
        remarks.append(
            f"no {lack}; the scale is measured from how the ground moves between pictures. "
            f"{option} gives it"
        )
    elif pose.lacks or pose.view.ground:  # the measurement assumes flat ground and a known tilt
        return pose
    elif abs(math.log(correction.scale)) > max(_WRONG_SCALE, _SIGMAS * error):
        remarks.append(
            f"the ground or the treetops lie {height:.0f} m below, not {pose.view.height:.0f} m, "
            "by how they move; the uncertainty holds both. On hills, give --terrain"
        )
        error = max(error, abs(1 - 1 / correction.scale) / 2)
    else:
        error = max(pose.view.height_error, abs(height - pose.view.height) / 2)
        return pose._replace(view=pose.view._replace(height_error=error))
    view = at_height(pose.view, height, options)
    view = view._replace(height_error=height * math.hypot(error, _MEASURED_SCALE_ERROR))
    return pose._replace(view=view, lacks=pose.lacks - _SCALE_ERRORS.keys())


def _is_wrong_heading(correction: Correction) -> bool:
    return abs(correction.turn) > max(_WRONG_TURN, _SIGMAS * correction.error)


def _wrong_heading_nearby(
    poses: Sequence[CameraPose], corrections: Sequence[Correction | None], index: int
) -> Correction | None:
    """For a picture that matches no other, as over water: the fault of its nearest neighbour."""
    view = poses[index].view
    if view is None or Lack.HEADING in poses[index].lacks:
        return None
    for other in (index + side * step for step in range(1, _MAX_INHERITED) for side in (-1, 1)):
        if 0 <= other < len(poses) and (correction := corrections[other]):
            its_view = poses[other].view
            if its_view and angle_between(view.rotation, its_view.rotation) < _SAME_DIRECTION:
                is_wrong = _is_wrong_heading(correction)
                return correction._replace(error=_INHERITED_ERROR) if is_wrong else None
    return None


def _widened(pose: CameraPose) -> CameraPose:
    view, lacks = pose.view, pose.lacks
    assert view
    scale_errors = [view.height * _SCALE_ERRORS.get(lack, 0) for lack in lacks]
    height_error = math.hypot(view.height_error, *scale_errors)
    by_pitch = _ANY_PITCH * math.hypot(view.height, height_error) if Lack.PITCH in lacks else 0
    position_error = math.hypot(view.position_error, by_pitch)
    view = view._replace(height_error=height_error, position_error=position_error)
    heading_error = _ANY_HEADING if Lack.HEADING in lacks else pose.heading_error
    return pose._replace(view=view, heading_error=heading_error)
