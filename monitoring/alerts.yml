---
# Alert rules for Prometheus 2.26 or later. docs/monitoring.md explains them.
groups:
  - name: binabik-brain
    rules:
      - alert: BrainBroken
        expr: >-
          binabik_brain_verdict == 2
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.brain }} on {{ $labels.instance }} is not running, or not ready"

      # A robot that is switched off is everyday life, so it raises no alert.
      - alert: BrainDegraded
        expr: >-
          binabik_brain_finding{code!~"robot_off|robot_vanished|memory_open|own_keys_from_environment"}
          and on (instance, prefix, brain) binabik_brain_verdict == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.brain }} on {{ $labels.instance }} is degraded ({{ $labels.code }})"

      - alert: BrainHostUnreadable
        expr: >-
          binabik_host_finding{code=~"host_unreadable|state_unreadable"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Docker or the state on {{ $labels.instance }} cannot be read ({{ $labels.code }})"

      - alert: BrainDeployFailed
        expr: >-
          binabik_brain_last_deploy_failed == 1 and time() - binabik_brain_last_deploy_timestamp_seconds < 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The latest deploy of {{ $labels.brain }} on {{ $labels.instance }} failed"

      # This covers a timer that stopped, whose last file is still served, and a host that is gone.
      - alert: BrainMetricsStopped
        expr: >-
          time() - last_over_time(binabik_status_timestamp_seconds[2d]) > 600
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The metrics of {{ $labels.instance }} have stopped coming"

      - alert: BrainMetricsAbsent
        expr: >-
          absent(last_over_time(binabik_status_timestamp_seconds[2d]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No brain host sends metrics"

      - alert: BrainBackupFailed
        expr: >-
          binabik_backup_failed == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The latest backup of {{ $labels.system }} on {{ $labels.instance }} failed"

      # The long wait lets a new brain have its first night.
      - alert: BrainBackupOld
        expr: >-
          time() - binabik_brain_last_backup_timestamp_seconds > 86400
          and on (instance, prefix) binabik_backup_repository_configured == 1
        for: 26h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.brain }} on {{ $labels.instance }} has no recent backup"

      - alert: BrainRestoreUnproven
        expr: >-
          binabik_restore_proof_failed == 1
          or (time() - binabik_restore_proof_timestamp_seconds > 14 * 86400
          and on (instance, prefix) binabik_backup_repository_configured == 1)
        for: 26h
        labels: {severity: warning}
        annotations:
          summary: "No restore of {{ $labels.system }} on {{ $labels.instance }} has been proved lately"

      - alert: BrainKeyOld
        expr: >-
          time() - binabik_key_issued_timestamp_seconds > 180 * 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The key {{ $labels.key }} on {{ $labels.instance }} is over 180 days old"

      - alert: BrainDiskLow
        expr: >-
          binabik_host_finding{code="disk_low"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A disk of {{ $labels.instance }} is filling up"

      - alert: BrainDiskFull
        expr: >-
          binabik_host_finding{code="disk_full"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A disk of {{ $labels.instance }} is nearly full"
