# yaml-language-server: $schema=../../schema/cluster.schema.json
cluster: lab
endpoint: https://192.0.2.11:6443
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
nodes:
  - name: cp1
    role: controlplane
    address: 192.0.2.11
    installDisk: /dev/sda
