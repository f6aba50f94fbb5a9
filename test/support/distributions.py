"""What the tests can expect of the ROS 2 distribution and the DDS that they run on."""

import os

import pytest
from rclpy.utilities import get_rmw_implementation_identifier

ON_HUMBLE = os.getenv("ROS_DISTRO") == "humble"
ON_FAST_DDS = "fastrtps" in get_rmw_implementation_identifier()
MESSAGES_ARE_NUMBERED = ON_FAST_DDS and not ON_HUMBLE

needs_fast_dds = pytest.mark.skipif(not ON_FAST_DDS, reason="we configure only Fast DDS")
