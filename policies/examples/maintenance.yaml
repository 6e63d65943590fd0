# yaml-language-server: $schema=../schema.json
# Nodes that get new firmware every fourth Tuesday, and a fabric check of the site's own.
apiVersion: closeranks.dev/v1alpha1
kind: MaintenanceWindow
metadata:
  name: firmware
spec:
  nodeSelector:
    matchLabels: {example.com/firmware-group: a}
  start: 2027-03-30T06:00:00
  timeZone: Europe/Berlin
  duration: 4h
  repeatEvery: 28d
  leadTime: 12h
---
apiVersion: closeranks.dev/v1alpha1
kind: NodeHealth
metadata:
  name: fabric
spec:
  conditions:
    - {type: "Infiniband*Down", status: "True"}
---
apiVersion: closeranks.dev/v1alpha1
kind: PolicyTest
metadata:
  name: maintenance
spec:
  input: inputs/job.yaml
  nodes:
    - count: 4
      allocatable: {nvidia.com/gpu: 8}
      labels:
        node.kubernetes.io/instance-type: p5.48xlarge
        topology.k8s.aws/network-node-layer-3: leaf-7
        example.com/firmware-group: a
    - count: 6
      allocatable: {nvidia.com/gpu: 8}
      labels:
        node.kubernetes.io/instance-type: p5.48xlarge
        topology.k8s.aws/network-node-layer-3: leaf-8
  cases:
    - name: between two windows, the gang takes the leaf that fits it best
      now: 2027-04-10
      expect:
        fields:
          metadata: {annotations: {closeranks.dev/domain: leaf-7}}
    - name: the night before one, it takes the other
      now: 2027-04-26T22:00:00Z
      expect:
        fields:
          metadata: {annotations: {closeranks.dev/domain: leaf-8}}
