# Prometheus rules. With the Prometheus operator, this is the `spec` of a PrometheusRule.
groups:
  - name: kubemeld
    rules:
      - alert: KubemeldMemberDown
        expr: min by (member) (kubemeld_member_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Member {{ $labels.member }} is unreachable, or refuses kubemeld's credential.
          description: Scopes that take writes answer 503 unless they are `partial`. `kubemeld status` says why.
      - alert: KubemeldErrors
        expr: |
          sum by (scope) (rate(kubemeld_requests_total{code=~"5.."}[5m]))
            / sum by (scope) (rate(kubemeld_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of the requests to {{ $labels.scope }} fail.
      - alert: KubemeldSlow
        expr: |
          histogram_quantile(0.99,
            sum by (le, verb) (rate(kubemeld_request_duration_seconds_bucket{verb=~"get|create|update|patch|delete"}[5m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One {{ $labels.verb }} in a hundred takes over two seconds.
      - alert: KubemeldWritesPending
        expr: max(kubemeld_journal_entries{state="pending"}) > 0 and min(kubemeld_member_up) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Acknowledged writes have not reached every member, though all are up.
      - alert: KubemeldWritesHeld
        expr: max(kubemeld_journal_entries{state="held"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An acknowledged write could not be replayed, and waits for a person.
          description: "`kubemeld status` lists it, and `kubemeld sync` settles it."
      - alert: KubemeldRolloutStuck
        expr: |
          max by (scope, phase) (
            kubemeld_rollout_waiting_seconds{phase="stopped"} > 300
              or kubemeld_rollout_waiting_seconds{phase="progressing"} > 1800
              or kubemeld_rollout_waiting_seconds{phase="approval"} > 86400)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A rollout at {{ $labels.scope }} does not get past its gate ({{ $labels.phase }}).
          description: "`kubemeld rollout status` says what it waits for. Correct the change, promote it or abort it."
      - alert: KubemeldMemoryBudgetExhausted
        expr: sum(rate(kubemeld_memory_refusals_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Callers keep getting 429 because their share of limits.memory is used up.
      - alert: KubemeldReloadFailed
        expr: max(kubemeld_config_reload_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config on disk is not in use, and the next restart may fail. The log says why.
      - alert: KubemeldRemovedVersionInUse
        expr: sum by (api_version, resource, user) (increase(kubemeld_removed_version_requests_total[1d])) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.user }} still uses {{ $labels.api_version }} {{ $labels.resource }}."
