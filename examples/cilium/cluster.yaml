# yaml-language-server: $schema=../../schema/cluster.schema.json
cluster: lab
endpoint: https://192.0.2.11:6443
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
installDisk: /dev/sda

cni:
  chart: cilium
  repo: https://helm.cilium.io
  version: 1.18.4
  values: values.yaml

patches:
  # Cilium takes the place of kube-proxy.
  - cluster:
      proxy:
        disabled: true

nodes:
  - name: cp1
    role: controlplane
    address: 192.0.2.11
  - name: w1
    role: worker
    address: 192.0.2.21
