"""Turns `search_goal` into position setpoints. It avoids no obstacle."""

import math
import time

import rclpy
from edge_perception.msg import LocalPositionArray
from geometry_msgs.msg import PoseStamped

LEAD_M = 8.0  # how far ahead the setpoint lies, which sets the speed
SEPARATION_M = 10.0
STALE_S = 2.0

newest = {}


def keep(topic):
    return lambda message: newest.update({topic: (time.monotonic(), message)})


def fresh(topic):
    heard_at, message = newest.get(topic, (-math.inf, None))
    return message if time.monotonic() - heard_at < STALE_S else None


def xyz(point):
    return point.x, point.y, point.z


def steer():
    if not (pose := fresh("pose")):
        return
    goal, peers = fresh("search_goal"), fresh("peer_positions")
    setpoint, here = pose, xyz(pose.pose.position)
    if goal:  # without one, hold the position
        there = xyz(goal.pose.position)
        share = LEAD_M / max(LEAD_M, math.dist(here, there))
        step = [a + share * (b - a) for a, b in zip(here, there, strict=True)]
        others = [xyz(peer.position)[:2] for peer in peers.positions] if peers else []
        # Waits rather than closing in on a peer. Two that meet head-on need a pilot.
        if all(math.dist(step[:2], p) >= min(SEPARATION_M, math.dist(here[:2], p)) for p in others):
            setpoint = PoseStamped(header=pose.header)
            setpoint.pose.orientation, position = goal.pose.orientation, setpoint.pose.position
            position.x, position.y, position.z = step
    publisher.publish(setpoint)


rclpy.init()
node = rclpy.create_node("example_planner")
node.create_subscription(PoseStamped, "pose", keep("pose"), rclpy.qos.qos_profile_sensor_data)
node.create_subscription(PoseStamped, "search_goal", keep("search_goal"), 1)
node.create_subscription(LocalPositionArray, "peer_positions", keep("peer_positions"), 1)
publisher = node.create_publisher(PoseStamped, "setpoint", 1)
node.create_timer(0.1, steer)
rclpy.spin(node)
