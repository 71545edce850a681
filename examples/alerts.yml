# Prometheus alert rules for `belated serve` and `belated run --metrics-port`.
# List this file under `rule_files`. docs/operating.md says what to do about each alert.
groups:
  - name: belated-models
    rules:
      # The model has already waited for enough evidence, so `for` is short.
      - alert: BelatedFeedBroken
        expr: belated_health{code=~"labels_stalled|labels_unmatched|one_class_only|time_doubted|feature_missing"} > 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.code }} on {{ $value }} of the keys of {{ $labels.instance }}"
          description: The service's log names the keys. The live page says what was seen and what to do.

      # Every other code, including those that a later release adds.
      - alert: BelatedModelUnwell
        expr: belated_health{code!~"labels_stalled|labels_unmatched|one_class_only|time_doubted|feature_missing"} > 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.code }} on {{ $value }} of the keys of {{ $labels.instance }}"
          description: The service's log names the keys. The live page says what was seen and what to do.

      # From 80% on, pending rows are sampled. Finished rows give way at 70%.
      - alert: BelatedSpillLimitNear
        expr: belated_model_spilled_bytes > on (instance) group_left 0.75 * belated_spill_limit_bytes
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: "The pending rows of {{ $labels.learner }} on {{ $labels.instance }} are near --spill-limit"

      # For a regression with quantiles. Ties can only raise coverage, so too much is no alarm.
      - alert: BelatedIntervalsTooNarrow
        expr: belated_model_recent_coverage{role="champion"} < belated_model_nominal_coverage - 0.1 and belated_model_mature > 2000
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: "The interval of {{ $labels.learner }} on {{ $labels.instance }} covers only {{ $value }} of the amounts"

  - name: belated-service
    rules:
      # A model judges its stream by the events that it gets, so it cannot report that none come.
      - alert: BelatedNoEvents
        expr: increase(belated_events_total{outcome="answered"}[1h]) == 0
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.instance }} has answered no row for an hour"

      - alert: BelatedDiskFull
        expr: belated_writable == 0
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} has no room for its journal or its spilled rows, and refuses events"

      - alert: BelatedKeyUnavailable
        expr: increase(belated_events_total{outcome="unavailable"}[10m]) > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} cannot load the models of a key"

      # With --classes, a misspelt label shows here, and not as new_class.
      - alert: BelatedEventsRefused
        expr: increase(belated_events_total{outcome=~"invalid|conflict"}[10m]) > 0
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.instance }} refuses events as {{ $labels.outcome }}"

      - alert: BelatedSnapshotTrouble
        expr: increase(belated_failed_snapshots_total[1h]) > 0 or increase(belated_snapshot_fallbacks_total[1h]) > 0
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.instance }} could not write a snapshot, or found one damaged"
