# Prometheus alert rules for the figures of 'agent metrics'. List this file under rule_files.
groups:
  - name: startd-agent
    rules:
      - alert: StartdAgentDown
        expr: startd_agent_up == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No daemon answers on {{ $labels.instance }}. Run 'agent doctor' there."
      - alert: StartdAgentClosedByFault
        expr: startd_agent_fault_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no jobs: {{ $labels.reason }}"
      - alert: StartdAgentBlackHole
        expr: startd_agent_black_hole == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Jobs of several owners fail within seconds on {{ $labels.instance }}. Run 'agent history' there."
      - alert: StartdAgentNotInPool
        expr: max without (peer) (startd_agent_link_up) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches no {{ $labels.role }}. Run 'agent doctor' there."
      - alert: StartdAgentStartIsFalse
        expr: startd_agent_start_false == 1 unless (startd_agent_draining == 1 or startd_agent_stopping == 1)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "START is false for every job on {{ $labels.instance }}. Run 'agent why' there."
      - alert: StartdAgentCronFails
        expr: startd_agent_cron_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The STARTD_CRON script {{ $labels.script }} fails on {{ $labels.instance }}."
      - alert: StartdAgentReturnsJobs
        expr: increase(startd_agent_job_returns_total[30m]) >= 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps giving jobs back: {{ $labels.cause }}."
      - alert: StartdAgentTransfersFail
        expr: >-
          sum without (cause) (increase(startd_agent_job_holds_total{cause=~".* transfer"}[30m]))
          > increase(startd_agent_job_successes_total[30m]) + 10
        labels: {severity: warning}
        annotations:
          summary: "More jobs are held for their transfers than succeed on {{ $labels.instance }}."
      - alert: StartdAgentLeftDrained
        expr: (startd_agent_draining == 1 or startd_agent_stopping == 1) and startd_agent_jobs == 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has been empty and closed for a day. 'agent resume' opens it."
