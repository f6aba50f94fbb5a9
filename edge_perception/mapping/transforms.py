"""A TF tree: the transform between any two of its frames, at the time of a picture."""

from typing import NamedTuple

import numpy as np

from edge_perception.imaging.camera import rotation_from_quaternion
from edge_perception.mapping.time_series import NoPositionError, TimeSeries


class Transform(NamedTuple):
    """One frame's pose in another."""

    position: np.ndarray
    rotation: np.ndarray
    held: float = 0.0  # seconds since the last sample, where none came after

    @classmethod
    def of(cls, values: np.ndarray, held: float = 0.0) -> "Transform":
        """Takes x, y, z and a quaternion."""
        return cls(values[:3], rotation_from_quaternion(values[3:]), held)

    def then(self, child: "Transform") -> "Transform":
        """Returns the pose of a frame that is given relative to this one."""
        position = self.position + self.rotation @ child.position
        return Transform(position, self.rotation @ child.rotation, max(self.held, child.held))

    def inverse(self) -> "Transform":
        return Transform(-self.rotation.T @ self.position, self.rotation.T, self.held)


_IDENTITY = Transform(np.zeros(3), np.eye(3))


class Link(NamedTuple):
    parent: str
    is_static: bool
    samples: TimeSeries  # x, y, z and a quaternion

    def at(self, stamp: float, within: float) -> tuple[np.ndarray, float]:
        """Returns its values, and for how long they were held. Raises NoPositionError."""
        return self.samples.at(0.0 if self.is_static else stamp, within)


class TransformTree:
    """Keeps the recent transforms of /tf and /tf_static. Not thread-safe."""

    def __init__(self) -> None:
        self._links: dict[str, Link] = {}  # by the child's name

    def add(self, parent: str, child: str, stamp: float | None, *values: float) -> None:
        """Takes x, y, z and a quaternion. A static transform has no stamp."""
        parent, child = parent.lstrip("/"), child.lstrip("/")  # as ROS 1 wrote them
        if not parent or not child or parent == child:
            return
        link = self._links.get(child)
        if link is None or stamp is None or link.is_static or link.parent != parent:
            samples = TimeSeries(f"TF from {parent} to {child}", has_quaternion=True)
            link = self._links[child] = Link(parent, stamp is None, samples)
        self._store(child, link, stamp or 0.0, values)

    def __contains__(self, frame: str) -> bool:
        return frame in self._links or any(link.parent == frame for link in self._links.values())

    def ancestry(self, frame: str) -> list[str]:
        """Returns the frame, its parent, and so on up to its root."""
        frames = [frame]
        while (link := self._links.get(frames[-1])) and link.parent not in frames:
            frames.append(link.parent)
        return frames

    def why_unlinked(self, reference: str, frame: str) -> str:
        """Names what is missing between two frames, or is empty if nothing is."""
        roots = self.ancestry(reference)[-1], self.ancestry(frame)[-1]
        if roots[0] == roots[1]:
            return "TF has a loop at " + roots[0] if roots[0] in self._links else ""
        if not self._links:
            return "/tf and /tf_static have had no message"
        for name in (frame, reference):
            if name not in self:
                known = ", ".join(sorted(self._links)[:8])
                return f"TF has no frame {name!r}, but has {known}"
        return f"TF has no link from {reference} to {roots[1]}, which {frame} needs"

    def lookup(self, reference: str, frame: str, stamp: float, within: float) -> Transform:
        """Returns the pose of `frame` in `reference`. Raises NoPositionError."""
        if missing := self.why_unlinked(reference, frame):
            raise NoPositionError(missing)
        return self._interpolate(reference, frame, stamp, within)

    def newest_stamp(self, reference: str, frame: str) -> float:
        """Returns when a moving link between two frames was last reported."""
        if missing := self.why_unlinked(reference, frame):
            raise NoPositionError(missing)
        links = self.links_between(reference, frame)
        stamps = [link.samples.nearest(np.inf, np.inf)[0] for link in links if not link.is_static]
        if not stamps:
            raise NoPositionError(f"TF from {reference} to {frame} is static")
        # Not the latest: a localiser dates its correction ahead.
        return min(stamps)

    def links_between(self, first: str, second: str) -> list[Link]:
        return [self._links[name] for branch in self._branches(first, second) for name in branch]

    def _branches(self, first: str, second: str) -> tuple[list[str], list[str]]:
        """Returns the frames from below the two's common ancestor down to each."""
        one, other = self.ancestry(first)[::-1], self.ancestry(second)[::-1]
        return [x for x in one if x not in other], [x for x in other if x not in one]

    def _store(self, child: str, link: Link, stamp: float, values: tuple[float, ...]) -> None:
        link.samples.add(stamp, *values)

    def _interpolate(self, reference: str, frame: str, stamp: float, within: float) -> Transform:
        def along(branch: list[str]) -> Transform:
            pose = _IDENTITY
            for link in map(self._links.__getitem__, branch):
                pose = pose.then(Transform.of(*link.at(stamp, within)))
            return pose

        to_reference, to_frame = map(along, self._branches(reference, frame))
        return to_reference.inverse().then(to_frame)
