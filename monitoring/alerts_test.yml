---
# promtool test rules monitoring/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy host, with a robot that is off and no repository
    interval: 5m
    input_series:
      - {series: 'binabik_status_timestamp_seconds{instance="lab1"}', values: 0+300x400}
      - {series: 'binabik_brain_verdict{instance="lab1", brain="a"}', values: 1x400}
      - {series: 'binabik_brain_finding{instance="lab1", brain="a", code="robot_off"}', values: 1x400}
      - {series: 'binabik_brain_last_backup_timestamp_seconds{instance="lab1", brain="a"}', values: -999999x400}
      - {series: 'binabik_restore_proof_timestamp_seconds{instance="lab1", system="brains"}', values: -9999999x400}
      - {series: 'binabik_backup_repository_configured{instance="lab1"}', values: 0x400}
      - {series: 'binabik_backup_failed{instance="lab1", system="brains"}', values: 0x400}
      - {series: 'binabik_key_issued_timestamp_seconds{instance="lab1", key="a identity"}', values: 0x400}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30h, exp_samples: []}

  - name: everything is wrong
    interval: 5m
    input_series:
      - {series: 'binabik_status_timestamp_seconds{instance="lab1"}', values: 0x400}
      - {series: 'binabik_status_timestamp_seconds{instance="gone"}', values: 0+300x3}
      - {series: 'binabik_brain_verdict{instance="lab1", brain="a"}', values: 2x400}
      - {series: 'binabik_brain_verdict{instance="lab1", brain="b"}', values: 1x400}
      - {series: 'binabik_brain_finding{instance="lab1", brain="b", code="memory_token_rejected"}', values: 1x400}
      - {series: 'binabik_brain_last_deploy_failed{instance="lab1", brain="a"}', values: 1x400}
      - {series: 'binabik_brain_last_deploy_timestamp_seconds{instance="lab1", brain="a"}', values: 90000x400}
      - {series: 'binabik_brain_last_backup_timestamp_seconds{instance="lab1", brain="a"}', values: -999999x400}
      - {series: 'binabik_restore_proof_timestamp_seconds{instance="lab1", system="brains"}', values: -9999999x400}
      - {series: 'binabik_restore_proof_failed{instance="lab1", system="brain_v42"}', values: 1x400}
      - {series: 'binabik_backup_repository_configured{instance="lab1"}', values: 1x400}
      - {series: 'binabik_backup_failed{instance="lab1", system="brains"}', values: 1x400}
      - {series: 'binabik_key_issued_timestamp_seconds{instance="lab1", key="a identity"}', values: -99999999x400}
      - {series: 'binabik_host_finding{instance="lab1", code="state_unreadable"}', values: 1x400}
      - {series: 'binabik_host_finding{instance="lab1", code="disk_low"}', values: 1x400}
      - {series: 'binabik_host_finding{instance="lab1", code="disk_full"}', values: 1x400}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30h
        exp_samples:
          - {labels: '{alertname="BrainBroken"}', value: 1}
          - {labels: '{alertname="BrainDegraded"}', value: 1}
          - {labels: '{alertname="BrainHostUnreadable"}', value: 1}
          - {labels: '{alertname="BrainDeployFailed"}', value: 1}
          - {labels: '{alertname="BrainMetricsStopped"}', value: 2}
          - {labels: '{alertname="BrainBackupFailed"}', value: 1}
          - {labels: '{alertname="BrainBackupOld"}', value: 1}
          - {labels: '{alertname="BrainRestoreUnproven"}', value: 2}
          - {labels: '{alertname="BrainKeyOld"}', value: 1}
          - {labels: '{alertname="BrainDiskLow"}', value: 1}
          - {labels: '{alertname="BrainDiskFull"}', value: 1}

  - name: no host has ever sent metrics
    alert_rule_test:
      - alertname: BrainMetricsAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No brain host sends metrics}
