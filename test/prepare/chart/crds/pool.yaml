apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.toynet.example.com
spec:
  group: toynet.example.com
  scope: Cluster
  names: { kind: Pool, plural: pools }
  versions:
    - { name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }
