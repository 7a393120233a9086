# For one hub. Each rule drops `instance`, so that an alert outlasts a change of coordinator.
groups:
  - name: nightcrew
    rules:
      - alert: NightcrewNoActiveCoordinator
        expr: absent(nightcrew_coordinator_active == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator is serving. Run `nightcrew doctor` on the hub's machine.

      - alert: NightcrewTeamStopped
        expr: max by (team) (nightcrew_team_stopped) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.team }} is stopped, since its log cannot be read. Run `nightcrew doctor`."

      # Every coordinator reports these. The best view counts, since one that is cut off sees only its own node.
      - alert: NightcrewBrokerNodeMissing
        expr: max(nightcrew_broker_nodes) < max(nightcrew_broker_nodes_wanted)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A node of the broker does not answer. See `nightcrew cluster status`.

      - alert: NightcrewReplicaMissing
        expr: count(max by (stream) (nightcrew_stream_copies) < max by (stream) (nightcrew_stream_copies_wanted))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Streams that lack an up-to-date copy: {{ $value }}. See `nightcrew cluster status`."

      - alert: NightcrewReadyWorkWithNoWorker
        expr: |
          max by (team) (nightcrew_tasks_ready) > 0
          unless max by (team) (nightcrew_workers_alive) > 0
          unless max by (team) (nightcrew_agents{presence="alive", activity="working"}) > 0
          unless max by (team) (nightcrew_team_paused) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.team }} has ready tasks and nobody to take them. Start `nightcrew work`."

      - alert: NightcrewStuckHolder
        expr: sum by (team) (nightcrew_agents{activity="stuck"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An agent of {{ $labels.team }} holds a task and makes no progress. See `nightcrew brief`."

      - alert: NightcrewOldUnreadMail
        expr: |
          max by (team, recipient) (nightcrew_mail_oldest_unread_age_seconds{recipient="agent"}) > 3600
          or max by (team, recipient) (nightcrew_mail_oldest_unread_age_seconds{recipient="person"}) > 86400
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "Some {{ $labels.recipient }} of {{ $labels.team }} has old unread mail. See `nightcrew agent list`."

      - alert: NightcrewFailingTasks
        expr: |
          sum by (team) (increase(nightcrew_events_total{kind="task_failed"}[1h])) > 0
          or sum by (team) (increase(nightcrew_failed_attempts_total[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Tasks of {{ $labels.team }} are failing. See `nightcrew brief`."

      - alert: NightcrewBudgetNearlySpent
        expr: max by (team, unit, runtime) (nightcrew_budget_spent / (nightcrew_budget_limit > 0)) >= 0.8
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.team }} has used {{ $value | humanizePercentage }} of a daily budget ({{ $labels.unit }}, {{ $labels.runtime }})."
