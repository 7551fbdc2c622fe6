rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - name: the worker that verified last decides, whatever another still shows
    interval: 1m
    input_series:
      - { series: 'firstboot_verify_last_timestamp_seconds{cluster="lab",instance="a"}', values: 1x30 }
      - { series: 'firstboot_cluster_state{cluster="lab",instance="a",state="degraded"}', values: 1x30 }
      - { series: 'firstboot_verify_last_timestamp_seconds{cluster="lab",instance="b"}', values: 0x14 900x15 }
      - { series: 'firstboot_cluster_state{cluster="lab",instance="b",state="degraded"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 10m
        alertname: FirstbootClusterDegraded
        exp_alerts: &degraded
          - exp_labels: { cluster: lab, state: degraded, severity: critical }
            exp_annotations: { summary: A check of lab fails. Run firstboot verify to see which. }
      - { eval_time: 16m, alertname: FirstbootClusterDegraded }

  - name: a restart resolves nothing, and a verify that never comes again is noticed
    interval: 1m
    input_series:
      - { series: 'firstboot_verify_last_timestamp_seconds{cluster="lab",instance="a"}', values: 1x5 stale }
      - { series: 'firstboot_cluster_state{cluster="lab",instance="a",state="degraded"}', values: 1x5 stale }
      - { series: 'firstboot_worker_start_timestamp_seconds{instance="a"}', values: 0x5 stale }
      - { series: 'firstboot_worker_start_timestamp_seconds{instance="c"}', values: _x7 420x70 stale }
    alert_rule_test:
      - { eval_time: 20m, alertname: FirstbootClusterDegraded, exp_alerts: *degraded }
      - { eval_time: 59m, alertname: FirstbootVerifyStopped }
      - eval_time: 62m
        alertname: FirstbootVerifyStopped
        exp_alerts:
          - exp_labels: { cluster: lab, severity: warning }
            exp_annotations: { summary: No verify of lab has ended for an hour. Check its schedule and the workers. }
      - { eval_time: 70m, alertname: FirstbootWorkerMissing }
      - eval_time: 95m
        alertname: FirstbootWorkerMissing
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: 'No firstboot worker is being scraped, so nothing is verified or renewed.' }

  - name: an unknown state and an undelivered alert are reported only when they last
    interval: 1m
    input_series:
      - { series: 'firstboot_verify_last_timestamp_seconds{cluster="lab",instance="a"}', values: 0+60x40 }
      - { series: 'firstboot_cluster_state{cluster="lab",instance="a",state="inconclusive"}', values: 1x40 }
      - { series: 'firstboot_alerts_undelivered{cluster="lab",instance="a"}', values: 1x40 }
    alert_rule_test:
      - { eval_time: 20m, alertname: FirstbootVerifyInconclusive }
      - { eval_time: 20m, alertname: FirstbootAlertsUndelivered }
      - eval_time: 35m
        alertname: FirstbootVerifyInconclusive
        exp_alerts:
          - exp_labels: { cluster: lab, state: inconclusive, severity: warning }
            exp_annotations: { summary: The state of lab is not known. Run firstboot verify to see why. }
      - eval_time: 35m
        alertname: FirstbootAlertsUndelivered
        exp_alerts:
          - exp_labels: { cluster: lab, severity: warning }
            exp_annotations: { summary: The webhook of lab is not getting its alerts. Run firstboot verify to see why. }

  - name: a changing run raises nothing for 12 hours
    interval: 1h
    input_series:
      - { series: 'firstboot_verify_last_timestamp_seconds{cluster="lab",instance="a"}', values: 0+3600x13 }
      - { series: 'firstboot_cluster_state{cluster="lab",instance="a",state="changing"}', values: 1x13 }
    alert_rule_test:
      - { eval_time: 11h, alertname: FirstbootChangeTakesLong }
      - eval_time: 13h
        alertname: FirstbootChangeTakesLong
        exp_alerts:
          - exp_labels: { cluster: lab, state: changing, severity: warning }
            exp_annotations: { summary: A run has kept lab from being verified for 12 hours. Run firstboot status. }

  - name: expiry goes by a credential's own lifetime, and a renewal on any worker ends the alert
    interval: 1m
    input_series:
      - { series: 'firstboot_credential_expiry_timestamp_seconds{cluster="lab",instance="a",credential="kubeconfig"}', values: 3600x70 }
      - { series: 'firstboot_credential_lifetime_seconds{cluster="lab",instance="a",credential="kubeconfig"}', values: 3600x70 }
      - { series: 'firstboot_credential_expiry_timestamp_seconds{cluster="lab",instance="b",credential="kubeconfig"}', values: _x58 7080x10 }
      - { series: 'firstboot_credential_expiry_timestamp_seconds{cluster="lab",instance="a",credential="talos-ca"}', values: 31536000x70 }
      - { series: 'firstboot_credential_lifetime_seconds{cluster="lab",instance="a",credential="talos-ca"}', values: 315360000x70 }
    alert_rule_test:
      - { eval_time: 45m, alertname: FirstbootCredentialExpiring }
      - eval_time: 56m
        alertname: FirstbootCredentialExpiring
        exp_alerts:
          - exp_labels: { cluster: lab, credential: kubeconfig, severity: warning }
            exp_annotations: { summary: 'The kubeconfig of lab is near its expiry, or past it.' }
      - { eval_time: 60m, alertname: FirstbootCredentialExpiring }

  - name: a backup is stale after two intervals, until there is a new one or none is due
    interval: 1m
    input_series:
      - { series: 'firstboot_verify_last_timestamp_seconds{cluster="lab",instance="a"}', values: 0+60x60 }
      - { series: 'firstboot_backup_interval_seconds{cluster="lab",instance="a"}', values: 600x60 }
      - { series: 'firstboot_backup_last_timestamp_seconds{cluster="lab",instance="a"}', values: 60x39 2400x20 }
      - { series: 'firstboot_verify_last_timestamp_seconds{cluster="off",instance="a"}', values: 0+60x60 }
      - { series: 'firstboot_backup_interval_seconds{cluster="off",instance="a"}', values: 600x5 0x54 }
      - { series: 'firstboot_backup_last_timestamp_seconds{cluster="off",instance="a"}', values: 60x60 }
    alert_rule_test:
      - { eval_time: 21m, alertname: FirstbootBackupStale }
      - eval_time: 35m
        alertname: FirstbootBackupStale
        exp_alerts:
          - exp_labels: { cluster: lab, severity: critical }
            exp_annotations: { summary: The backups of lab have stopped. Run firstboot backup to see why. }
      - { eval_time: 45m, alertname: FirstbootBackupStale }
