# Peers or targets, in the frame of this drone's `pose`.

std_msgs/Header header
LocalPosition[] positions
