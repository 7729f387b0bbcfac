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
  - record: field:stream_logreg_presence:mean15m
    expr: sum by (job, model, field) (increase(stream_logreg_field_presence_sum[15m])) / (sum by (job, model, field) (increase(stream_logreg_field_presence_count[15m])) >= 100)
  - record: field:stream_logreg_presence:mean6h
    expr: sum by (job, model, field) (increase(stream_logreg_field_presence_sum[6h])) / (sum by (job, model, field) (increase(stream_logreg_field_presence_count[6h])) >= 100)
  - record: field:stream_logreg_level:mean15m
    expr: (sum by (job, model, field) (increase(stream_logreg_field_level_sum{side="above"}[15m])) - sum by (job, model, field) (increase(stream_logreg_field_level_sum{side="below"}[15m]))) / (sum by (job, model, field) (increase(stream_logreg_field_level_count[15m])) >= 100)
  - record: field:stream_logreg_level:mean6h
    expr: (sum by (job, model, field) (increase(stream_logreg_field_level_sum{side="above"}[6h])) - sum by (job, model, field) (increase(stream_logreg_field_level_sum{side="below"}[6h]))) / (sum by (job, model, field) (increase(stream_logreg_field_level_count[6h])) >= 100)
  - record: field:stream_logreg_log2_size:mean15m
    expr: (sum by (job, model, field) (increase(stream_logreg_field_log2_size_sum{side="above"}[15m])) - sum by (job, model, field) (increase(stream_logreg_field_log2_size_sum{side="below"}[15m]))) / (sum by (job, model, field) (increase(stream_logreg_field_log2_size_count[15m])) >= 100)
  - record: field:stream_logreg_log2_size:mean6h
    expr: (sum by (job, model, field) (increase(stream_logreg_field_log2_size_sum{side="above"}[6h])) - sum by (job, model, field) (increase(stream_logreg_field_log2_size_sum{side="below"}[6h]))) / (sum by (job, model, field) (increase(stream_logreg_field_log2_size_count[6h])) >= 100)
  - record: output:stream_logreg_probability:mean15m
    expr: |-
      sum by (job, model, output) (increase(stream_logreg_probability_sum[15m])) / (sum by (job, model, output) (increase(stream_logreg_probability_count[15m])) > 0)
      and sum by (job, model, output) (increase(stream_logreg_probability_count[15m])) * max by (job, model, output) (last_over_time(stream_logreg_base_rate[15m])) >= 50
  - record: output:stream_logreg_probability:mean6h
    expr: |-
      sum by (job, model, output) (increase(stream_logreg_probability_sum[6h])) / (sum by (job, model, output) (increase(stream_logreg_probability_count[6h])) > 0)
      and sum by (job, model, output) (increase(stream_logreg_probability_count[6h])) * max by (job, model, output) (last_over_time(stream_logreg_base_rate[6h])) >= 50
  - record: output:stream_logreg_probability:mean
    expr: (output:stream_logreg_probability:mean15m or (output:stream_logreg_probability:mean6h unless last_over_time(output:stream_logreg_probability:mean15m[6h])))
  - record: model:stream_logreg_predictions:increase15m
    expr: sum by (job, model) (increase(stream_logreg_predictions_total[15m]) and on (job, model, instance) last_over_time(stream_logreg_role[15m]))
  - record: model:stream_logreg_standbys:count
    expr: sum by (job, model) (stream_logreg_role{role="standby"})
  - record: model:stream_logreg_standbys:min30m
    expr: min_over_time(model:stream_logreg_standbys:count[30m]) and model:stream_logreg_standbys:count offset 30m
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
  - alert: StreamLogregFieldMissing
    expr: |-
      (field:stream_logreg_presence:mean15m or (field:stream_logreg_presence:mean6h unless last_over_time(field:stream_logreg_presence:mean15m[6h])))
      < max by (job, model, field) (last_over_time(stream_logreg_field_learned_presence[10m])) / 2
      < max by (job, model, field) (last_over_time(stream_logreg_field_learned_presence[10m])) - 0.25
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} gets the field {{ $labels.field | printf "%q" }} in {{ $value | humanizePercentage }} of its events, under half as often as in those that it learned on.
      runbook: docs/runbook.md#fieldmissing
  - alert: StreamLogregFieldShifted
    expr: |-
      (abs((field:stream_logreg_level:mean15m or (field:stream_logreg_level:mean6h unless last_over_time(field:stream_logreg_level:mean15m[6h])))) > 6
      or 2 ^ abs((field:stream_logreg_log2_size:mean15m or (field:stream_logreg_log2_size:mean6h unless last_over_time(field:stream_logreg_log2_size:mean15m[6h])))) > 30)
      and max by (job, model, field) (last_over_time(stream_logreg_field_influence[10m]))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} gets values of the field {{ $labels.field | printf "%q" }} that are far from those that it learned on.
      runbook: docs/runbook.md#fieldshifted
  - alert: StreamLogregScoresShifted
    expr: |-
      output:stream_logreg_probability:mean
      > max by (job, model, output) (last_over_time(stream_logreg_base_rate[10m])) * 1.5
      > (max_over_time(output:stream_logreg_probability:mean[7d] offset 23h) or max_over_time(output:stream_logreg_probability:mean[1d] offset 1h)) * 1.5
      or output:stream_logreg_probability:mean
      < max by (job, model, output) (last_over_time(stream_logreg_base_rate[10m])) / 1.5
      < (min_over_time(output:stream_logreg_probability:mean[7d] offset 23h) or min_over_time(output:stream_logreg_probability:mean[1d] offset 1h)) / 1.5
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} gives a mean probability of {{ $value | printf "%.3g" }}, far from its usual range.
      runbook: docs/runbook.md#scoresshifted
  - alert: StreamLogregInputStopped
    expr: |-
      model:stream_logreg_predictions:increase15m == 0
      and avg_over_time(model:stream_logreg_predictions:increase15m[1d]) >= 100
      and on (model) max_over_time(model:stream_logreg_learners:count[5m]) > 0
      unless min_over_time(model:stream_logreg_predictions:increase15m[2h] offset 23h) < 10
      unless min_over_time(model:stream_logreg_predictions:increase15m[2h] offset 167h) < 10
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has had no event to predict for 15 minutes.
      runbook: docs/runbook.md#inputstopped
  - alert: StreamLogregStandbyGone
    expr: |-
      max_over_time(model:stream_logreg_standbys:count[10m]) == 0
      and max_over_time(model:stream_logreg_standbys:min30m[1d]) > 0
      and on (model) max_over_time(model:stream_logreg_learners:count[5m]) > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has lost its standby, so a failure of the learner will last until a restart.
      runbook: docs/runbook.md#standbygone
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
    expr: |-
      max by (job, model, output) (min_over_time(stream_logreg_one_class_labels[10m])) >= 500
      or max by (job, model, output) (min_over_time(stream_logreg_join_withheld_positives[10m])) >= 50
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has had {{ $value | humanize }} labels in a row, all of one class.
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
  - alert: StreamLogregEventsAreNotRecorded
    expr: sum by (job, model) (increase(stream_logreg_unrecorded_total[10m])) > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has scored {{ $value | humanize }} events that it could not record, and will not learn.
      runbook: docs/runbook.md#eventsarenotrecorded
  - alert: StreamLogregChallengerIsBetter
    expr: max by (job, model, candidate) (last_over_time(stream_logreg_candidate_least_gain[10m])) > 0.01
    for: 1h
    labels:
      severity: info
    annotations:
      summary: The model {{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }} has a challenger, {{ $labels.candidate }}, whose loss is lower by {{ $value | humanizePercentage }} or more.
      runbook: docs/runbook.md#challengerisbetter
