# Pod addresses come from the range that Talos gives each Node.
ipam:
  mode: kubernetes

# Without kube-proxy, Cilium reaches the API through KubePrism, which Talos runs on every node.
kubeProxyReplacement: true
k8sServiceHost: localhost
k8sServicePort: 7445

# Talos mounts the cgroup file system itself.
cgroup:
  autoMount:
    enabled: false
  hostRoot: /sys/fs/cgroup

# Talos lets no pod load kernel modules, so these lists leave out SYS_MODULE.
securityContext:
  capabilities:
    ciliumAgent: [CHOWN, KILL, NET_ADMIN, NET_RAW, IPC_LOCK, SYS_ADMIN, SYS_RESOURCE, DAC_OVERRIDE, FOWNER, SETGID, SETUID]
    cleanCiliumState: [NET_ADMIN, SYS_ADMIN, SYS_RESOURCE]
