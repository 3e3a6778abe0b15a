# Example alert rules for rankwatch's /metrics. Every server reports the whole
# site's jobs, so the rules take the maximum over servers and never the sum.
groups:
  - name: rankwatch
    rules:
      - alert: MPIJobsHung
        expr: max(rankwatch_jobs{health="hung"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} MPI jobs are hung"
      - alert: ManyMPIJobsStalled
        expr: max(rankwatch_jobs{health="stalled"}) >= 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs are stalled at once; suspect the network or a file system"
      - alert: RankwatchCannotSeeJobs
        expr: max(rankwatch_jobs{health="unknown"}) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} running jobs send no heartbeats"
      - alert: RankwatchJudgeLags
        expr: rankwatch_judge_lag_seconds >= 20
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has left a launch unjudged for {{ $value }} s; add a server"
      - alert: RankwatchDatabaseDown
        expr: rankwatch_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Postgres"
      - alert: RankwatchChatBacklog
        expr: max by (route) (rankwatch_chat_oldest_waiting_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: "The chat route {{ $labels.route }} has taken no alert for 10 minutes"
