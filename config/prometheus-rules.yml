# Alerts on the gauges at /metrics. Name this file under `rule_files`, and scrape with the job name "rocmonitor".
# rocmonitor has done the statistics already, so these rules pass its verdicts on and watch that it still runs.
# `rocmonitor silence` holds back the verdicts, and not the alerts on rocmonitor itself.
groups:
  - name: rocmonitor
    rules:
      - alert: ModelAlertFiring
        expr: rocmonitor_rule_alerts_firing > 0 unless rocmonitor_rule_silenced == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: {{ $labels.rule }} is firing"
          description: "`rocmonitor status` and the dashboard say what changed, and where."

      - alert: ModelWithoutData
        # No incident is open, yet nothing can be judged: as when the newest periods have no positives.
        expr: >-
          rocmonitor_state{state="no_data"} == 1
          unless ignoring (state, rule) rocmonitor_rule_silenced{rule="no_data"} == 1
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }} has no data that can be judged"
          description: "`rocmonitor status` says whether rows, labels or positives are lacking."

      - alert: RocmonitorNotEvaluating
        # Raise the limit if evaluations are over an hour apart, as with a nightly cron job.
        expr: time() - rocmonitor_last_evaluation_timestamp_seconds > 3600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }} was last evaluated {{ $value | humanizeDuration }} ago"
          description: "No alert can fire until `rocmonitor run` or `rocmonitor evaluate` works again."

      - alert: RocmonitorUnreadable
        expr: rocmonitor_state{state="unreadable"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }} cannot be read"
          description: "The dashboard's front page gives the cause."

      - alert: RocmonitorNotDelivering
        expr: rocmonitor_undelivered_messages > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }} has messages that a channel has not taken"
          description: "`rocmonitor status` names the channel and its error."

      - alert: RocmonitorDown
        expr: up{job="rocmonitor"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "rocmonitor at {{ $labels.instance }} does not answer"
