# For 'promtool test rules': no alert for a sound node, and each for one that has the trouble.
rule_files: [../../packaging/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'startd_agent_up{instance="sound"}', values: 1x300}
      - {series: 'startd_agent_up{instance="sick"}', values: 0x300}
      - {series: 'startd_agent_black_hole{instance="sound"}', values: 0x300}
      - {series: 'startd_agent_black_hole{instance="sick"}', values: 1x300}
      - {series: 'startd_agent_start_false{instance="sound"}', values: 0x300}
      - {series: 'startd_agent_start_false{instance="sick"}', values: 1x300}
      - {series: 'startd_agent_draining{instance="sound"}', values: 0x300}
      - {series: 'startd_agent_draining{instance="sick"}', values: 0x300}
      - {series: 'startd_agent_stopping{instance="sound"}', values: 0x300}
      - {series: 'startd_agent_stopping{instance="sick"}', values: 0x300}
      - {series: 'startd_agent_jobs{instance="sound"}', values: 0x300}
      - {series: 'startd_agent_jobs{instance="sick"}', values: 0x300}
      - {series: 'startd_agent_cron_failing{script="s",instance="sound"}', values: 0x300}
      - {series: 'startd_agent_cron_failing{script="s",instance="sick"}', values: 1x300}
      - {series: 'startd_agent_link_up{role="collector",peer="a",instance="sound"}', values: 0x300}
      - {series: 'startd_agent_link_up{role="collector",peer="a",instance="sick"}', values: 0x300}
      - {series: 'startd_agent_link_up{role="collector",peer="b",instance="sound"}', values: 1x300}
      - {series: 'startd_agent_link_up{role="collector",peer="b",instance="sick"}', values: 0x300}
      - {series: 'startd_agent_fault_info{reason="r",instance="sick"}', values: 1x300}
      - {series: 'startd_agent_job_returns_total{cause="wrapper",instance="sound"}', values: 0+1x300}
      - {series: 'startd_agent_job_holds_total{cause="input transfer",instance="sound"}', values: 0+5x300}
      - {series: 'startd_agent_job_successes_total{instance="sound"}', values: 0+50x300}
      - {series: 'startd_agent_job_returns_total{cause="wrapper",instance="sick"}', values: 0+5x300}
      - {series: 'startd_agent_job_holds_total{cause="input transfer",instance="sick"}', values: 0+5x300}
      - {series: 'startd_agent_job_successes_total{instance="sick"}', values: 0x300}
      - {series: 'startd_agent_draining{instance="drained"}', values: 1x300}
      - {series: 'startd_agent_start_false{instance="drained"}', values: 1x300}
      - {series: 'startd_agent_jobs{instance="drained"}', values: 0x300}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 24h30m
        exp_samples:
          - {labels: '{alertname="StartdAgentDown", instance="sick"}', value: 1}
          - {labels: '{alertname="StartdAgentClosedByFault", instance="sick"}', value: 1}
          - {labels: '{alertname="StartdAgentBlackHole", instance="sick"}', value: 1}
          - {labels: '{alertname="StartdAgentNotInPool", instance="sick"}', value: 1}
          - {labels: '{alertname="StartdAgentStartIsFalse", instance="sick"}', value: 1}
          - {labels: '{alertname="StartdAgentCronFails", instance="sick"}', value: 1}
          - {labels: '{alertname="StartdAgentReturnsJobs", instance="sick"}', value: 1}
          - {labels: '{alertname="StartdAgentTransfersFail", instance="sick"}', value: 1}
          - {labels: '{alertname="StartdAgentLeftDrained", instance="drained"}', value: 1}
