# For `promtool test rules`.
rule_files: [alerts.yaml]
evaluation_interval: 15s
tests:
  - name: a lost quorum pages once for its group, and a brief one does not
    interval: 15s
    input_series:
      - { series: 'vcast_group_blocked{group="orders", node="a"}', values: 0 1 0 0 1 1 1 1 }
      - { series: 'vcast_group_blocked{group="orders", node="b"}', values: 0 0 0 0 1 1 1 1 }
    alert_rule_test:
      - { alertname: VcastQuorumLost, eval_time: 15s, exp_alerts: [] }
      - alertname: VcastQuorumLost
        eval_time: 105s
        exp_alerts:
          - exp_labels: { group: orders, severity: critical }
            exp_annotations:
              summary: orders has members without a quorum
              description: Reconnect or restart the missing members. `vcast members` names them.
  - name: a restart is no shrinking, and a member that stays away is
    interval: 1m
    input_series:
      - { series: 'vcast_group_members{group="orders", node="a"}', values: 3 2 3 3 3 3 3 3 2x10 }
    alert_rule_test:
      - { alertname: VcastGroupShrunk, eval_time: 7m, exp_alerts: [] }
      - alertname: VcastGroupShrunk
        eval_time: 15m
        exp_alerts:
          - exp_labels: { group: orders, severity: warning }
            exp_annotations:
              summary: orders has fewer members than in the last hour
              description: Restart the missing member before another fails.
