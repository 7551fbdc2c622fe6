# yaml-language-server: $schema=../../schema/cluster.schema.json
cluster: sites
endpoint: https://192.0.2.11:6443
talosVersion: v1.12.6
kubernetesVersion: v1.34.3
installDisk: /dev/sda

mesh:
  type: wireguard
  cidr: 10.210.0.0/16
  # etcd and the kubelet use the mesh addresses.
  clusterTraffic: true

nodes:
  # Its address is its endpoint.
  - name: cp1
    role: controlplane
    address: 192.0.2.11
  # Reached at another address.
  - name: cp2
    role: controlplane
    address: 192.0.2.12
    publicAddress: 198.51.100.12
  # Reached through a forwarded port.
  - name: cp3
    role: controlplane
    address: 192.0.2.13
    publicAddress: 203.0.113.1:51821
  - name: w1
    role: worker
    address: 192.0.2.21
    publicAddress: 2001:db8::21
  # Behind NAT: it reaches its peers, and the keepalive holds the way open.
  - name: w2
    role: worker
    address: 192.0.2.22
    publicAddress: none
