# Prometheus rules for holdover. They assume a scrape job named "holdover".
groups:
  - name: holdover
    rules:
      - alert: HoldoverDown
        expr: up{job="holdover"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: HoldoverInFallback
        expr: holdover_mode{mode="fallback"} == 1 unless ignoring (mode) holdover_drill == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot use its upstream, and answers from what it holds."

      - alert: HoldoverRefusing
        expr: increase(holdover_refused[2m]) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} refuses commands. Its log names the flag that allows them."

      - alert: HoldoverJournalFilling
        expr: holdover_pending_bytes / holdover_pending_limit_bytes > 0.8
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is near max-journal, past which it refuses writes."

      - alert: HoldoverReplayStuck
        expr: holdover_mode{mode="recovering"} == 1 and ignoring (mode) increase(holdover_replayed_total[2m]) == 0
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} makes no progress with replay. Is the upstream out of memory?"

      - alert: HoldoverConflicts
        expr: increase(holdover_conflicts[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "Replay on {{ $labels.instance }} met conflicts. See 'holdover conflicts'."

      - alert: HoldoverSweepLate
        expr: holdover_sweep_lateness_seconds > 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} frees expired keys late. It still never serves them."
