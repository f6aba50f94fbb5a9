"""What the autopilot has reported lately, which all of a drone's cameras share."""

from edge_perception.mapping.time_series import TimeSeries


class Vehicle:
    """The body's recent poses, fixes and ranges. Not thread-safe."""

    def __init__(self) -> None:
        self.frame_name = ""  # of the poses
        self.poses = TimeSeries("pose", has_quaternion=True)  # x, y, z and a quaternion
        self.fixes = TimeSeries("fix")  # latitude, longitude and a deviation, which is 0 if unknown
        self.ranges = TimeSeries("range")
