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
        expr: vcast_group_syncing == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has still not caught up with {{ $labels.group }}"
          description: "Check that its application reads, and its path to the other members."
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
      - alert: VcastJournalDamaged
        expr: vcast_journal_damaged_bytes > 0
        labels: { severity: critical }
        annotations:
          summary: "The journal of {{ $labels.node }} in {{ $labels.group }} is damaged"
          description: "Keep the other members up, so that it can be mended, and check the disk."
      - alert: VcastVoterAway
        expr: max by (group, member) (vcast_journal_member_voter - vcast_journal_member_present) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The voter {{ $labels.member }} of {{ $labels.group }} is away"
          description: "Restart or replace it before another fails."
      - alert: VcastVoterLagging
        expr: vcast_finding{topic="voter-lag"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A voter of {{ $labels.group }} is far behind"
          description: "`vcast top` at {{ $labels.node }} names it. Check its disk and its links."
      - alert: VcastSlowSyncs
        expr: rate(vcast_journal_sync_seconds_total[5m]) / rate(vcast_journal_syncs_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.node }} syncs slowly"
          description: "Give the journal a faster disk, or one that nothing else writes to."
      - alert: VcastFrequentElections
        expr: max by (group) (changes(vcast_journal_epoch[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} keeps changing its leader"
          description: "Check the voters' hosts for pauses, and their links for loss."
      - alert: VcastMetricsMissing
        expr: absent(vcast_node_age_seconds)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No vcast node reports"
          description: "Check the nodes, and that `vcast top --prometheus` runs as their user."
