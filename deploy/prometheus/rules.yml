# Drawn from deploy/monitoring/rules.py by `make monitoring`.
groups:
- name: stream_logreg
  rules:
  - record: output:stream_logreg_relative_loss:ratio15m
    expr: |-
      (sum by (job, model, output) (increase(stream_logreg_log_loss_sum[15m])) / sum by (job, model, output) (increase(stream_logreg_baseline_log_loss_sum[15m]))
      or sum by (job, model, output) (increase(stream_logreg_squared_loss_sum[15m])) / sum by (job, model, output) (increase(stream_logreg_baseline_squared_loss_sum[15m]))
      or 1 - sum by (job, model, output) (increase(stream_logreg_true_positives_total[15m])) / (sum by (job, model, output) (increase(stream_logreg_positives_total[15m])) > 0) + sum by (job, model, output) (increase(stream_logreg_false_positives_total[15m])) / (sum by (job, model, output) (increase(stream_logreg_label_weight_total[15m])) - sum by (job, model, output) (increase(stream_logreg_positives_total[15m])) > 0))
      and sum by (job, model, output) (increase(stream_logreg_positive_labels_total[15m])) >= 100
      and sum by (job, model, output) (increase(stream_logreg_labels_total[15m])) - sum by (job, model, output) (increase(stream_logreg_positive_labels_total[15m])) >= 100
  - record: output:stream_logreg_relative_loss:ratio6h
    expr: |-
      (sum by (job, model, output) (increase(stream_logreg_log_loss_sum[6h])) / sum by (job, model, output) (increase(stream_logreg_baseline_log_loss_sum[6h]))
      or sum by (job, model, output) (increase(stream_logreg_squared_loss_sum[6h])) / sum by (job, model, output) (increase(stream_logreg_baseline_squared_loss_sum[6h]))
      or 1 - sum by (job, model, output) (increase(stream_logreg_true_positives_total[6h])) / (sum by (job, model, output) (increase(stream_logreg_positives_total[6h])) > 0) + sum by (job, model, output) (increase(stream_logreg_false_positives_total[6h])) / (sum by (job, model, output) (increase(stream_logreg_label_weight_total[6h])) - sum by (job, model, output) (increase(stream_logreg_positives_total[6h])) > 0))
      and sum by (job, model, output) (increase(stream_logreg_positive_labels_total[6h])) >= 100
      and sum by (job, model, output) (increase(stream_logreg_labels_total[6h])) - sum by (job, model, output) (increase(stream_logreg_positive_labels_total[6h])) >= 100
  - record: output:stream_logreg_calibration:ratio15m
    expr: |-
      (sum by (job, model, output) (increase(stream_logreg_expected_positives_total[15m])) / (sum by (job, model, output) (increase(stream_logreg_positives_total[15m])) > 0))
      and sum by (job, model, output) (increase(stream_logreg_positive_labels_total[15m])) >= 400
      and sum by (job, model, output) (increase(stream_logreg_labels_total[15m])) - sum by (job, model, output) (increase(stream_logreg_positive_labels_total[15m])) >= 400
  - record: output:stream_logreg_calibration:ratio6h
    expr: |-
      (sum by (job, model, output) (increase(stream_logreg_expected_positives_total[6h])) / (sum by (job, model, output) (increase(stream_logreg_positives_total[6h])) > 0))
      and sum by (job, model, output) (increase(stream_logreg_positive_labels_total[6h])) >= 400
      and sum by (job, model, output) (increase(stream_logreg_labels_total[6h])) - sum by (job, model, output) (increase(stream_logreg_positive_labels_total[6h])) >= 400
  - record: model:stream_logreg_rejected:ratio10m
    expr: sum by (job, model) (increase(stream_logreg_rejected_total{reason!~"deleted|updated"}[10m])) / (sum by (job, model) (increase(stream_logreg_events_total[10m])) > 0)
  - record: model:stream_logreg_lag_records:sum
    expr: sum by (job, model) (max by (job, model, topic, partition) (stream_logreg_lag_records))
  - record: model:stream_logreg_served_age_seconds:max
    expr: time() - min by (job, model) (stream_logreg_model_timestamp_seconds)
  - record: model:stream_logreg_learners:count
    expr: |-
      count by (job, model) (stream_logreg_role{role="learner"} == 1 and ignoring (role) time() - stream_logreg_last_commit_timestamp_seconds <= 60)
      or 0 * group by (job, model) (last_over_time(stream_logreg_role[1d]))
  - alert: StreamLogregNoLearner
    expr: model:stream_logreg_learners:count == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has no learner that commits, so no predictions are published.
      runbook: docs/runbook.md#nolearner
  - alert: StreamLogregWorseThanBaseline
    expr: (output:stream_logreg_relative_loss:ratio15m or (output:stream_logreg_relative_loss:ratio6h unless last_over_time(output:stream_logreg_relative_loss:ratio15m[6h]))) > 1.05
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} loses {{ $value | printf "%.2f" }} times as much as ignoring the features would.
      runbook: docs/runbook.md#worsethanbaseline
  - alert: StreamLogregMiscalibrated
    expr: |-
      (output:stream_logreg_calibration:ratio15m or (output:stream_logreg_calibration:ratio6h unless last_over_time(output:stream_logreg_calibration:ratio15m[6h]))) > 1.25
      or (output:stream_logreg_calibration:ratio15m or (output:stream_logreg_calibration:ratio6h unless last_over_time(output:stream_logreg_calibration:ratio15m[6h]))) < 0.8
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} expects {{ $value | printf "%.2f" }} times the positives that come.
      runbook: docs/runbook.md#miscalibrated
  - alert: StreamLogregDrift
    expr: sum by (job, model) (increase(stream_logreg_drift_alarms_total[30m])) > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has a loss that rose beyond chance.
      runbook: docs/runbook.md#drift
  - alert: StreamLogregDisagreesWithRiver
    expr: max by (job, model) (max_over_time(stream_logreg_river_difference[1h])) > 1e-09
    for: 0m
    labels:
      severity: critical
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} made an update that differs from river's by {{ $value }}.
      runbook: docs/runbook.md#disagreeswithriver
  - alert: StreamLogregFollowerDiffers
    expr: sum by (job, model) (increase(stream_logreg_state_differences_total[1h])) > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has a standby or a `serve` replica that computed other weights than its learner.
      runbook: docs/runbook.md#followerdiffers
  - alert: StreamLogregNoLabels
    expr: |-
      sum by (job, model, output) (increase(stream_logreg_labels_total[1h])) == 0
      and on (job, model) sum by (job, model) (increase(stream_logreg_events_total[1h])) >= 1000
      unless on (job, model) min by (job, model) (max_over_time(stream_logreg_first_labels_due_timestamp_seconds[10m])) > time()
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has read events for an hour, and learned from no label.
      runbook: docs/runbook.md#nolabels
  - alert: StreamLogregNoPositives
    expr: |-
      sum by (job, model, output) (increase(stream_logreg_positive_labels_total[1h])) == 0
      and sum by (job, model, output) (increase(stream_logreg_labels_total[1h])) * sum by (job, model, output) (increase(stream_logreg_positive_labels_total[1d])) / (sum by (job, model, output) (increase(stream_logreg_labels_total[1d])) > 0) >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has learned only negatives for an hour, which the last day makes implausible.
      runbook: docs/runbook.md#nopositives
  - alert: StreamLogregOneClass
    expr: max by (job, model, output) (min_over_time(stream_logreg_one_class_labels[10m])) >= 500
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has learned {{ $value | humanize }} labels in its life, all of one class.
      runbook: docs/runbook.md#oneclass
  - alert: StreamLogregLabelsUnmatched
    expr: |-
      sum by (job, model) (increase(stream_logreg_join_labels_total[1h])) >= 50
      > 10 * sum by (job, model) (increase(stream_logreg_join_total{outcome="joined"}[1h]))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} got {{ $value | humanize }} labels in an hour, and under a tenth matched an event's id.
      runbook: docs/runbook.md#labelsunmatched
  - alert: StreamLogregRejects
    expr: |-
      model:stream_logreg_rejected:ratio10m > 0.05
      and sum by (job, model) (increase(stream_logreg_rejected_total{reason!~"deleted|updated"}[10m])) >= 20
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} rejects {{ $value | humanizePercentage }} of its records.
      runbook: docs/runbook.md#rejects
  - alert: StreamLogregJoinEvicting
    expr: sum by (job, model) (increase(stream_logreg_join_total{outcome="evicted"}[10m])) > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} drops events that wait for a label, for lack of room.
      runbook: docs/runbook.md#joinevicting
  - alert: StreamLogregLagGrowing
    expr: |-
      min_over_time(model:stream_logreg_lag_records:sum[5m]) > 10000
      and min_over_time(model:stream_logreg_lag_records:sum[5m]) > min_over_time(model:stream_logreg_lag_records:sum[5m] offset 5m)
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} is {{ $value | humanize }} records behind, and falling further.
      runbook: docs/runbook.md#laggrowing
  - alert: StreamLogregRepeatedRecoveries
    expr: |-
      sum by (job, model) (increase(stream_logreg_recoveries_total[10m]))
      + (sum by (job, model) (group by (job, model, instance) (last_over_time(stream_logreg_build_info[10m])) * on (job, instance) group_left () max by (job, instance) (changes(process_start_time_seconds[10m])))
      or 0 * sum by (job, model) (increase(stream_logreg_recoveries_total[10m])))
      >= 2
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} keeps recovering from failures, or restarting.
      runbook: docs/runbook.md#repeatedrecoveries
  - alert: StreamLogregServedModelStale
    expr: |-
      max_over_time(model:stream_logreg_served_age_seconds:max[5m]) > 300
      and on (model) max_over_time(model:stream_logreg_learners:count[5m]) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} is served from a state that is {{ $value | humanizeDuration }} old.
      runbook: docs/runbook.md#servedmodelstale
  - alert: StreamLogregChallengerIsBetter
    expr: max by (job, model, candidate) (last_over_time(stream_logreg_candidate_least_gain[10m])) > 0.01
    for: 1h
    labels:
      severity: info
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has a challenger, {{ $labels.candidate }}, whose loss is lower by {{ $value | humanizePercentage }} or more.
      runbook: docs/runbook.md#challengerisbetter
