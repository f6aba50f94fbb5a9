# A peer or a target, in the frame of this drone's `pose`.

string id                     # a drone's drone_id, or a target's id
string label                  # "drone", or the target's
string status                 # a peer's state as in SearchStatus, or a target's as in Target
geometry_msgs/Point position  # z is NaN for a peer that doesn't tell its height
float32 uncertainty_m         # of a target, as in Target; NaN for a peer
float32 age_s                 # since the peer was heard, or the target was seen
