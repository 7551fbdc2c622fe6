apiVersion: apps/v1
kind: DaemonSet
metadata: { name: cni, namespace: kube-system }
