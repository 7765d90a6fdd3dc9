# Alerts on the metrics of `vcast top --prometheus`.
groups:
  - name: vcast
    rules:
      - alert: VcastQuorumLost
        expr: max by (group) (vcast_group_blocked) == 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.group }} has members without a quorum"
          description: "Reconnect or restart the missing members. `vcast members` names them."
      - alert: VcastApplicationStuck
        expr: max by (group, member) (vcast_member_stuck_seconds) > 30
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.member }} reads nothing in {{ $labels.group }}"
          description: "Find what its application is stuck on, or run `vcast evict`."
      - alert: VcastEngineHung
        expr: vcast_node_age_seconds > 10
        labels: { severity: critical }
        annotations:
          summary: "The engine of {{ $labels.node }} does not run"
          description: "See whether the process is stopped."
      - alert: VcastNotJoined
        expr: vcast_group_joining == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} cannot join {{ $labels.group }}"
          description: "`vcast top` on its host says what it waits for."
      - alert: VcastGroupShrunk
        expr: max by (group) (vcast_group_members) < max by (group) (max_over_time(vcast_group_members[1h]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} has fewer members than in the last hour"
          description: "Restart the missing member before another fails."
      - alert: VcastMemberFlapping
        expr: increase(vcast_group_exclusions_total[15m]) > 2
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} keeps being excluded from {{ $labels.group }}"
          description: "Check its host for pauses and its links for loss, or raise failure_timeout."
      - alert: VcastGroupHeldBack
        expr: max by (group, member) (vcast_member_holds_back) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.member }} holds {{ $labels.group }} back"
          description: "Make its application read faster, or check its links."
      - alert: VcastSlowTransfer
        expr: max by (group, member) (vcast_member_syncing) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.member }} is still receiving the state of {{ $labels.group }}"
          description: "Check its donor, and the path between the two."
      - alert: VcastMessagesMissed
        expr: increase(vcast_group_messages_missed_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} misses messages of {{ $labels.group }}"
          description: "Read faster, lower topic_rate, or raise retention."
      - alert: VcastFinding
        expr: vcast_finding{topic=~"key|version|loss|multicast|socket-drops|stall"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has a lasting finding about {{ $labels.topic }}"
          description: "`vcast top` on its host gives the cause and the fix."
      - alert: VcastMetricsMissing
        expr: absent(vcast_node_age_seconds)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No vcast node reports"
          description: "Check the nodes, and that `vcast top --prometheus` runs as their user."
