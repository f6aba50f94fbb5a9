# QoS of each topic. History is always keep_last. To change one for a single robot, use ROS 2's
# qos_overrides parameters; docs/nodes.md has an example.

# `auto` is reliable while every publisher is, and best_effort otherwise. Only the newest frame
# in the queue is used; the rest are there to be counted as dropped.
image_raw: {reliability: auto, durability: volatile, depth: 3}
compressed: {reliability: auto, durability: volatile, depth: 30}  # video needs every packet
camera_info: {reliability: best_effort, durability: volatile, depth: 1}
navigation: {reliability: best_effort, durability: volatile, depth: 30}  # pose, fix, range, gimbal
own_detections: {reliability: best_effort, durability: volatile, depth: 1}  # read by peer_exchange
battery: {reliability: best_effort, durability: volatile, depth: 20}  # several may share it
latest: {reliability: best_effort, durability: volatile, depth: 1}  # PX4's fix and height
/tf: {reliability: best_effort, durability: volatile, depth: 100}
/tf_static: {reliability: reliable, durability: transient_local, depth: 100}

# Reliable publishers suit reliable and best-effort subscribers alike.
detections: {reliability: reliable, durability: volatile, depth: 5}
frame_report: {reliability: reliable, durability: volatile, depth: 5}
detections_image: {reliability: reliable, durability: volatile, depth: 1}
label_info: {reliability: reliable, durability: transient_local, depth: 1}
offload_status: {reliability: reliable, durability: volatile, depth: 5}
advisory: {reliability: reliable, durability: volatile, depth: 1}
vehicle: {reliability: reliable, durability: volatile, depth: 1}  # an autopilot's pose, fix, battery
peer_detections: {reliability: reliable, durability: volatile, depth: 50}
targets: {reliability: reliable, durability: transient_local, depth: 1}
target_markers: {reliability: reliable, durability: volatile, depth: 1}
coverage: {reliability: reliable, durability: transient_local, depth: 1}  # and coverage_origin
search_goal: {reliability: reliable, durability: volatile, depth: 1}  # and the local positions
/diagnostics: {reliability: reliable, durability: volatile, depth: 5}

# Between a drone's two processes, and on the mesh. Nothing is worth sending again.
ipc: {reliability: best_effort, durability: volatile, depth: 16}
mesh: {reliability: best_effort, durability: volatile, depth: 2048}
mesh_out: {reliability: best_effort, durability: volatile, depth: 1}

# What `edge-perception play` publishes.
play: {reliability: reliable, durability: volatile, depth: 3}
