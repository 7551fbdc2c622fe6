cluster: lab
endpoint: https://127.0.77.11:6443
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
installDisk: /dev/sda
mesh:
  type: wireguard
cni:
  manifest: cni.yaml
nodes:
  - name: cp1
    role: controlplane
    address: 127.0.77.11
  - name: w1
    role: worker
    address: 127.0.77.21
    patches:
      - machine: { env: { ZONE: a } }
