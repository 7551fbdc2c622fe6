# Prometheus rules for firstboot's workers. Scrape each worker by itself, so that each has its own "instance".
#
# Any worker may run a verify, and a restarted one knows nothing until its next. So the rules look back over all
# workers, and go by the one that verified a cluster last.
groups:
  - name: firstboot
    rules:
      - record: cluster_instance:firstboot_verify_last_timestamp_seconds:max7d
        expr: max by (cluster, instance) (max_over_time(firstboot_verify_last_timestamp_seconds[7d]))

      - record: cluster_instance:firstboot_verify_last_timestamp_seconds:newest
        expr: topk by (cluster) (1, cluster_instance:firstboot_verify_last_timestamp_seconds:max7d)

      - record: cluster:firstboot_cluster_state:newest
        expr: |
          max by (cluster, state) (
            last_over_time(firstboot_cluster_state[1d])
            and on (cluster, instance) cluster_instance:firstboot_verify_last_timestamp_seconds:newest
          )

      # A renewal shows on one worker only, so the latest expiry is the true one.
      - record: cluster:firstboot_credential_expiry_seconds:max
        expr: max by (cluster, credential) (last_over_time(firstboot_credential_expiry_timestamp_seconds[1d])) - time()

      - alert: FirstbootClusterDegraded
        expr: cluster:firstboot_cluster_state:newest{state="degraded"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A check of {{ $labels.cluster }} fails. Run firstboot verify to see which.

      - alert: FirstbootVerifyInconclusive
        expr: cluster:firstboot_cluster_state:newest{state="inconclusive"} == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The state of {{ $labels.cluster }} is not known. Run firstboot verify to see why.

      - alert: FirstbootChangeTakesLong
        expr: cluster:firstboot_cluster_state:newest{state="changing"} == 1
        for: 12h
        labels: { severity: warning }
        annotations:
          summary: A run has kept {{ $labels.cluster }} from being verified for 12 hours. Run firstboot status.

      # Four runs of the default interval. Raise it for a schedule that is slower than 30 minutes.
      - alert: FirstbootVerifyStopped
        expr: time() - max by (cluster) (cluster_instance:firstboot_verify_last_timestamp_seconds:max7d) > 3600
        labels: { severity: warning }
        annotations:
          summary: No verify of {{ $labels.cluster }} has ended for an hour. Check its schedule and the workers.

      # Renewal is due with a third of the life left.
      - alert: FirstbootCredentialExpiring
        expr: |
          cluster:firstboot_credential_expiry_seconds:max
          < clamp_max(min by (cluster, credential) (last_over_time(firstboot_credential_lifetime_seconds[1d])) / 5, 90 * 86400)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.credential }} of {{ $labels.cluster }} is near its expiry, or past it.

      # The age is counted at the last verify, which is what tells of a new backup. The interval is 0 once the spec has no backup block.
      - alert: FirstbootBackupStale
        expr: |
          max by (cluster) (cluster_instance:firstboot_verify_last_timestamp_seconds:max7d)
            - max by (cluster) (max_over_time(firstboot_backup_last_timestamp_seconds[7d]))
          > 2 * (
            max by (cluster) (
              last_over_time(firstboot_backup_interval_seconds[1d])
              and on (cluster, instance) cluster_instance:firstboot_verify_last_timestamp_seconds:newest
            ) > 0
          )
          unless on (cluster) cluster:firstboot_cluster_state:newest{state="shutdown"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The backups of {{ $labels.cluster }} have stopped. Run firstboot backup to see why.

      - alert: FirstbootAlertsUndelivered
        expr: |
          max by (cluster) (
            last_over_time(firstboot_alerts_undelivered[1d])
            and on (cluster, instance) cluster_instance:firstboot_verify_last_timestamp_seconds:newest
          ) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The webhook of {{ $labels.cluster }} is not getting its alerts. Run firstboot verify to see why.

      - alert: FirstbootWorkerMissing
        expr: absent(firstboot_worker_start_timestamp_seconds)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: No firstboot worker is being scraped, so nothing is verified or renewed.
