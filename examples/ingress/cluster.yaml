# yaml-language-server: $schema=../../schema/cluster.schema.json
cluster: shop
endpoint: https://192.0.2.11:6443
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
installDisk: /dev/sda

nodes:
  - { name: cp1, role: controlplane, address: 192.0.2.11 }
  - { name: w1, role: worker, address: 192.0.2.21 }
  - { name: w2, role: worker, address: 192.0.2.22 }

ingress:
  caddyAdmin: http://127.0.0.1:2019
  acmeEmail: ops@example.com
  routes:
    - host: app.example.com
      nodePort: 30080
      role: worker
      healthPath: /healthz
    # Its certificate is in the store, at tls/_.preview.example.com.
    - host: "*.preview.example.com"
      nodePort: 30081
      tls: custom
    - host: status.example.com
      nodePort: 30082
      tls: off
      nodes: [w1]
