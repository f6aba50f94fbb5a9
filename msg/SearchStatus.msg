# What the planner advises, and why. `search_goal` is published in the first three states.

string TRANSIT=transit           # to the start of a leg
string SWEEP=sweep               # along a leg, to its end
string CLOSER_LOOK=closer_look   # at a candidate, from lower down
string WAITING=waiting           # for an area, a position, a calibration or unclaimed ground
string LOW_BATTERY=low_battery   # its ground has gone to the others
string DONE=done                 # no ground is left that this drone can search

std_msgs/Header header
string state
string reason
string target_id         # for a closer look

float64 latitude         # of the goal, in WGS 84 degrees; NaN without one
float64 longitude
float32 height_m         # above the ground

float32 searched_share   # of the area, from 0 to 1: the ground that a model has looked at
float32 detection_chance # the mean over the area, from 0 to 1
