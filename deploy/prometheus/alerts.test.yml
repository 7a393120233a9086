# promtool test rules alerts.test.yml. Each case has a team that must alert, beside some that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a takeover is quiet, and standbys alone or no answer at all are not
    interval: 1m
    input_series:
      - {series: 'nightcrew_coordinator_active{instance="a"}', values: 1 1 0 0 0 0 0 0 1 stale}
      - {series: 'nightcrew_coordinator_active{instance="b"}', values: 0 0 0 1 1 0 0 0 0 stale}
    alert_rule_test:
      - {alertname: NightcrewNoActiveCoordinator, eval_time: 2m}
      - {alertname: NightcrewNoActiveCoordinator, eval_time: 4m}
      - alertname: NightcrewNoActiveCoordinator
        eval_time: 7m
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No coordinator is serving. Run `nightcrew doctor` on the hub's machine.}
      - {alertname: NightcrewNoActiveCoordinator, eval_time: 8m}
      - {alertname: NightcrewNoActiveCoordinator, eval_time: 11m, exp_alerts: *down}

  - name: a stopped team alerts at once, and until it is repaired
    interval: 1m
    input_series:
      - {series: 'nightcrew_team_stopped{team="shop"}', values: 0 1 0}
      - {series: 'nightcrew_team_stopped{team="whole"}', values: 0 0 0}
    alert_rule_test:
      - alertname: NightcrewTeamStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, team: shop}
            exp_annotations: {summary: "shop is stopped, since its log cannot be read. Run `nightcrew doctor`."}
      - {alertname: NightcrewTeamStopped, eval_time: 2m}

  - name: a node that restarts is quiet, and one that stays away is not
    interval: 1m
    input_series:
      - {series: 'nightcrew_broker_nodes{instance="a"}', values: 3 2 3 3 3 2x5}
      - {series: 'nightcrew_broker_nodes{instance="b"}', values: 1x10}
      - {series: 'nightcrew_broker_nodes_wanted{instance="a"}', values: 3x10}
    alert_rule_test:
      - {alertname: NightcrewBrokerNodeMissing, eval_time: 4m}
      - alertname: NightcrewBrokerNodeMissing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A node of the broker does not answer. See `nightcrew cluster status`.}

  - name: a replica that catches up is quiet, and one that does not is counted
    interval: 1m
    input_series:
      - {series: 'nightcrew_stream_copies{instance="a", stream="log"}', values: 3 2 2 3 3 2x10}
      - {series: 'nightcrew_stream_copies{instance="a", stream="whole"}', values: 3x15}
      - {series: 'nightcrew_stream_copies{instance="b", stream="whole"}', values: 0x15}
      - {series: 'nightcrew_stream_copies_wanted{instance="a", stream="log"}', values: 3x15}
      - {series: 'nightcrew_stream_copies_wanted{instance="a", stream="whole"}', values: 3x15}
    alert_rule_test:
      - {alertname: NightcrewReplicaMissing, eval_time: 9m}
      - alertname: NightcrewReplicaMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Streams that lack an up-to-date copy: 1. See `nightcrew cluster status`."}

  - name: ready work
    interval: 1m
    input_series:
      - {series: 'nightcrew_tasks_ready{team="shop"}', values: 2x20}
      - {series: 'nightcrew_workers_alive{team="shop"}', values: 0x20}
      - {series: 'nightcrew_team_paused{team="shop"}', values: 0x20}
      - {series: 'nightcrew_agents{team="shop", presence="alive", activity="idle"}', values: 1x20}
      - {series: 'nightcrew_agents{team="shop", presence="alive", activity="working"}', values: 0x20}
      - {series: 'nightcrew_tasks_ready{team="done"}', values: 0x20}
      - {series: 'nightcrew_tasks_ready{team="staffed"}', values: 2x20}
      - {series: 'nightcrew_workers_alive{team="staffed"}', values: 1x20}
      - {series: 'nightcrew_tasks_ready{team="by-day"}', values: 2x20}
      - {series: 'nightcrew_agents{team="by-day", presence="alive", activity="working"}', values: 1x20}
      - {series: 'nightcrew_tasks_ready{team="paused"}', values: 2x20}
      - {series: 'nightcrew_team_paused{team="paused"}', values: 1x20}
    alert_rule_test:
      - {alertname: NightcrewReadyWorkWithNoWorker, eval_time: 14m}
      - alertname: NightcrewReadyWorkWithNoWorker
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, team: shop}
            exp_annotations: {summary: shop has ready tasks and nobody to take them. Start `nightcrew work`.}

  - name: a stuck holder
    interval: 1m
    input_series:
      - {series: 'nightcrew_agents{team="shop", activity="stuck"}', values: 1x10}
      - {series: 'nightcrew_agents{team="recovered", activity="stuck"}', values: 1 1 1 0x7}
      - {series: 'nightcrew_agents{team="recovered", activity="working"}', values: 1x10}
    alert_rule_test:
      - alertname: NightcrewStuckHolder
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, team: shop}
            exp_annotations: {summary: An agent of shop holds a task and makes no progress. See `nightcrew brief`.}

  - name: a person may sleep, and mail to the absent may wait
    interval: 1m
    input_series:
      - {series: 'nightcrew_mail_oldest_unread_age_seconds{team="shop", recipient="agent"}', values: 3500+60x10}
      - {series: 'nightcrew_mail_oldest_unread_age_seconds{team="shop", recipient="person"}', values: 30000+60x10}
      - {series: 'nightcrew_mail_oldest_unread_age_seconds{team="shop", recipient="absent"}', values: 99000+60x10}
      - {series: 'nightcrew_mail_oldest_unread_age_seconds{team="old", recipient="person"}', values: 86300+60x10}
    alert_rule_test:
      - {alertname: NightcrewOldUnreadMail, eval_time: 6m}
      - alertname: NightcrewOldUnreadMail
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: info, team: shop, recipient: agent}
            exp_annotations: {summary: Some agent of shop has old unread mail. See `nightcrew agent list`.}
          - exp_labels: {severity: info, team: old, recipient: person}
            exp_annotations: {summary: Some person of old has old unread mail. See `nightcrew agent list`.}

  - name: one task that fails for good, or several attempts
    interval: 1m
    input_series:
      - {series: 'nightcrew_events_total{team="shop", kind="task_failed"}', values: 0x5 1x80}
      - {series: 'nightcrew_failed_attempts_total{team="flaky"}', values: 0 0 1 2 3x80}
      - {series: 'nightcrew_failed_attempts_total{team="unlucky"}', values: 0x5 1x80}
      - {series: 'nightcrew_events_total{team="restarted", kind="task_failed"}', values: 4x5 0x80}
    alert_rule_test:
      - alertname: NightcrewFailingTasks
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, team: shop}
            exp_annotations: {summary: Tasks of shop are failing. See `nightcrew brief`.}
          - exp_labels: {severity: warning, team: flaky}
            exp_annotations: {summary: Tasks of flaky are failing. See `nightcrew brief`.}
      - {alertname: NightcrewFailingTasks, eval_time: 70m}

  - name: a budget
    interval: 1m
    input_series:
      - {series: 'nightcrew_budget_spent{team="shop", unit="usd", runtime="claude"}', values: 7 8.5}
      - {series: 'nightcrew_budget_limit{team="shop", unit="usd", runtime="claude"}', values: 10 10}
      - {series: 'nightcrew_budget_spent{team="shop", unit="tokens", runtime="all"}', values: 9000 9000}
    alert_rule_test:
      - {alertname: NightcrewBudgetNearlySpent, eval_time: 0m}
      - alertname: NightcrewBudgetNearlySpent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, team: shop, unit: usd, runtime: claude}
            exp_annotations: {summary: "shop has used 85% of a daily budget (usd, claude)."}
