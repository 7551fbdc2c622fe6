# yaml-language-server: $schema=../../schema/cluster.schema.json
cluster: prod
endpoint: https://192.0.2.10:6443
vip: 192.0.2.10
talosVersion: v1.12.6
kubernetesVersion: v1.34.3

# Defaults for every node. For the image with these extensions, run: firstboot image
installDisk: /dev/nvme0n1
extensions: [siderolabs/intel-ucode]
nameservers: [192.0.2.1]

# For a cluster that already exists. Either file may be encrypted with sops.
# secrets: secrets.sops.yaml
# talosconfig: talosconfig

vars:
  domain: example.com
# Values in files, which sops may have encrypted.
# varsFiles: [values.sops.yaml]

patches:
  all:
    - patches/time.yaml
  controlplane:
    - cluster:
        apiServer:
          certSANs: ['kube.${{ vars.domain }}']
  worker:
    - machine:
        nodeLabels:
          example.com/pool: general

# A group's extensions and patches are added to those above.
groups:
  storage:
    extensions: [siderolabs/iscsi-tools, siderolabs/util-linux-tools]
    patches:
      - machine:
          sysctls:
            vm.nr_hugepages: ${{ vars.hugePages }}

store:
  mount: secret
  prefix: talos/prod
bootstrapNode: cp1
kubeconfig:
  context: prod
timeouts:
  converge: 30m
roll:
  workerBatch: 2

# A key that starts with x- is ignored, so it can hold anchors.
x-control-plane: &control-plane
  role: controlplane
  gateway: 192.0.2.1

nodes:
  # Static addresses. Until it is configured, each machine answers at its DHCP lease.
  - <<: *control-plane
    name: cp1
    address: 192.0.2.11/24
    maintenanceAddress: 192.0.2.201
    identity:
      mac: 52:54:00:00:00:11
  - <<: *control-plane
    name: cp2
    address: 192.0.2.12/24
    maintenanceAddress: 192.0.2.202
    identity:
      mac: 52:54:00:00:00:12
  - <<: *control-plane
    name: cp3
    address: 192.0.2.13/24
    maintenanceAddress: 192.0.2.203
    interface: enp1s0

  # Addresses that DHCP reserves.
  - name: w1
    role: worker
    address: 192.0.2.21
    installDiskSelector:
      type: ssd
      size: '>= 100GB'
  - name: w2
    role: worker
    address: 192.0.2.22
    installDisk: /dev/sda
    mode: no-reboot
    groups: [storage]
    vars:
      hugePages: 1024
