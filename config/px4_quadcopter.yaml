# A PX4 quadcopter with an RTSP zoom camera on a gimbal, a fixed thermal camera, and terrain:
#
#   ros2 launch edge_perception px4.launch.py params_file:=px4_quadcopter.yaml
#
# Copy it, and put in your own addresses and files. docs/autopilots.md explains the choices.
/**:
  ros__parameters:
    # Pose, fix, height and battery come from PX4's own topics. This is where they are, unless the
    # uXRCE-DDS client has a namespace.
    autopilot_prefix: /fmu/out
    # Those topics have no zoom, and in older firmware no gimbal, so a MAVLink port adds both. With
    # mavlink.launch.py it gives everything, and px4_msgs isn't needed.
    mavlink_url: /dev/ttyTHS1:921600

    # A GeoTIFF or HGT file, or a folder of them. Without this line the ground is flat.
    terrain: ~/maps/elevation.tif

    classes: [person]
    cameras: [colour, thermal]

    colour:
      source: rtsp://192.168.144.25:8554/main.264
      gimbal: mavlink  # locked to north or following the heading; the gimbal says which
      zoom: mavlink  # the field of view that the camera reports
      # For a lens that doesn't zoom, replace that line with one of these:
      # camera_info_url: ~/calibration/colour.yaml
      # camera_fov_deg: 81
      camera_time_offset_ms: -150  # minus the stream's delay; measure yours

    thermal:
      image_topic: /thermal/image_raw  # with camera_info beside it
      camera_tf: mount  # from base_link to the pictures' frame_id; without TF, use the next line
      # camera_pitch_deg: 90
