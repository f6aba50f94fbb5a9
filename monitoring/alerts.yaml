groups:
  - name: edge_perception
    rules:
      # What drones tell themselves, and what a station tells of those that can't be scraped.
      - record: drone:edge_perception_model:info
        expr: >
          max by (drone, hash) (
            label_replace(edge_perception_model_info, "drone", "$1", "member", "(.*)")
            or (edge_perception_drone_model_info and on (member, drone) edge_perception_drone_silence_seconds < 15)
          )

      - record: member:edge_perception_frame_seconds:mean30s
        expr: >
          sum by (member) (rate(edge_perception_frame_seconds_sum{stage="total"}[30s]))
          / (sum by (member) (rate(edge_perception_frame_seconds_count{stage="total"}[30s])) > 0)

      - alert: TailLatencyNearDeadline
        expr: >
          histogram_quantile(0.99, sum by (member, le) (rate(edge_perception_frame_seconds_bucket{stage="total"}[1m])))
          > 0.8 * max by (member) (edge_perception_deadline_seconds)
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }}: one frame in a hundred takes over 80% of the deadline"

      - alert: LatencyRose
        expr: >
          member:edge_perception_frame_seconds:mean30s
          > 1.5 * avg_over_time(member:edge_perception_frame_seconds:mean30s[10m] offset 1m) + 0.001
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }}: frames take half as long again as in the last ten minutes"

      - alert: LinkLatencyRising
        expr: max by (place) (edge_perception_place_latency_rising) == 1
        labels: {severity: warning}
        annotations:
          summary: "Radio latency keeps rising around {{ $labels.place }}; the console shows the place"

      - alert: DroneAnswersNothing
        expr: >
          sum by (member) (rate(edge_perception_frames_total[20s]))
          == sum by (member) (rate(edge_perception_frames_total{rung="none"}[20s]))
          unless on (member) edge_perception_paused == 1
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} publishes no detections: see its camera and /diagnostics"

      - alert: DroneSilent
        expr: >
          min by (drone) (edge_perception_drone_silence_seconds) > 15
          or max by (drone) (label_replace(
            max by (member) (max_over_time(edge_perception_deadline_misses_total[1h]))
            unless max by (member) (max_over_time(edge_perception_deadline_misses_total[20s])),
            "drone", "$1", "member", "(.*)"
          )) unless on (drone) (edge_perception_drone_silence_seconds <= 15)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.drone }} is neither heard nor scraped"

      - alert: MixedModels
        expr: count(count by (hash) (drone:edge_perception_model:info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The drones fly {{ $value }} different models; see `edge-perception rollout --status`"
