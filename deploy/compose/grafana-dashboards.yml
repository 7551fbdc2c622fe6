apiVersion: 1
providers:
  - { name: firstboot, type: file, options: { path: /etc/grafana/dashboards } }
