# For `promtool test rules`.
rule_files: [../monitoring/alerts.yaml]
evaluation_interval: 5s
tests:
  - interval: 5s
    input_series:  # after five minutes, its frames go from 8 ms to 27
      - {series: 'edge_perception_frame_seconds_bucket{member="a",stage="total",le="0.01"}', values: 0+150x60 9000+0x60}
      - {series: 'edge_perception_frame_seconds_bucket{member="a",stage="total",le="0.03"}', values: 0+150x121}
      - {series: 'edge_perception_frame_seconds_bucket{member="a",stage="total",le="+Inf"}', values: 0+150x121}
      - {series: 'edge_perception_frame_seconds_count{member="a",stage="total"}', values: 0+150x121}
      - {series: 'edge_perception_frame_seconds_sum{member="a",stage="total"}', values: 0+1.2x60 76+4x60}
      - {series: 'edge_perception_deadline_seconds{member="a"}', values: 0.03+0x121}
    alert_rule_test:
      - {eval_time: 5m, alertname: TailLatencyNearDeadline}
      - {eval_time: 5m, alertname: LatencyRose}
      - eval_time: 6m
        alertname: TailLatencyNearDeadline
        exp_alerts:
          - exp_labels: {member: a, severity: warning}
            exp_annotations: {summary: "a: one frame in a hundred takes over 80% of the deadline"}
      - eval_time: 6m
        alertname: LatencyRose
        exp_alerts:
          - exp_labels: {member: a, severity: warning}
            exp_annotations: {summary: "a: frames take half as long again as in the last ten minutes"}

  - interval: 5s
    input_series:  # after a minute: a's camera stops, b can't be scraped, and c leaves the station's range
      - {series: 'edge_perception_frames_total{member="a",rung="none"}', values: 3+0x40}
      - {series: 'edge_perception_frames_total{member="a",rung="track"}', values: 0+150x12 1800+0x27}
      # p answers nothing either, but has been paused
      - {series: 'edge_perception_frames_total{member="p",rung="none"}', values: 3+0x40}
      - {series: 'edge_perception_paused{member="p"}', values: 1+0x40}
      - {series: 'edge_perception_deadline_misses_total{member="b"}', values: 0+0x12 stale}
      - {series: 'edge_perception_drone_silence_seconds{member="s",drone="c"}', values: 0+0x12 5+5x27}
      # d can't be scraped either, but the station hears it
      - {series: 'edge_perception_deadline_misses_total{member="d"}', values: 0+0x12 stale}
      - {series: 'edge_perception_drone_silence_seconds{member="s",drone="d"}', values: 0+0x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: DroneAnswersNothing}
      - {eval_time: 1m, alertname: DroneSilent}
      - eval_time: 2m
        alertname: DroneAnswersNothing
        exp_alerts:
          - exp_labels: {member: a, severity: critical}
            exp_annotations: {summary: "a publishes no detections: see its camera and /diagnostics"}
      - eval_time: 2m
        alertname: DroneSilent
        exp_alerts:
          - exp_labels: {drone: b, severity: critical}
            exp_annotations: {summary: "b is neither heard nor scraped"}
          - exp_labels: {drone: c, severity: critical}
            exp_annotations: {summary: "c is neither heard nor scraped"}

  - interval: 1m
    input_series:
      - {series: 'edge_perception_model_info{member="a",hash="11"}', values: 1+0x15}
      - {series: 'edge_perception_drone_model_info{member="s",drone="b",hash="22"}', values: 1+0x15}
      - {series: 'edge_perception_drone_silence_seconds{member="s",drone="b"}', values: 0+0x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: MixedModels}  # a rollout may be under way
      - eval_time: 11m
        alertname: MixedModels
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The drones fly 2 different models; see `edge-perception rollout --status`"}

  - interval: 5s
    input_series:  # two stations know of the first place, where it rises in the second minute
      - {series: 'edge_perception_place_latency_rising{member="s",place="44.9500, -110.6400"}', values: 0+0x12 1+0x12 0+0x12}
      - {series: 'edge_perception_place_latency_rising{member="t",place="44.9500, -110.6400"}', values: 0+0x13 1+0x11 0+0x12}
      - {series: 'edge_perception_place_latency_rising{member="s",place="44.9514, -110.6400"}', values: 0+0x38}
    alert_rule_test:
      - {eval_time: 1m, alertname: LinkLatencyRising}
      - eval_time: 90s
        alertname: LinkLatencyRising
        exp_alerts:
          - exp_labels: {place: "44.9500, -110.6400", severity: warning}
            exp_annotations: {summary: "Radio latency keeps rising around 44.9500, -110.6400; the console shows the place"}
      - {eval_time: 3m, alertname: LinkLatencyRising}
