# yaml-language-server: $schema=../../schema/cluster.schema.json
# Five machines on loopback addresses, for: firstboot simulate cluster.yaml
cluster: rehearsal
endpoint: https://127.0.10.11:6443
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
nodes:
  - name: cp1
    role: controlplane
    address: 127.0.10.11
    installDisk: /dev/sda
  - name: cp2
    role: controlplane
    address: 127.0.10.12
    installDisk: /dev/sda
  - name: cp3
    role: controlplane
    address: 127.0.10.13
    installDisk: /dev/sda
  - name: w1
    role: worker
    address: 127.0.10.14
    installDisk: /dev/sda
  - name: w2
    role: worker
    address: 127.0.10.15
    installDisk: /dev/sda
