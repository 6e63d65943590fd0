{{- $selfIssued := eq .Values.certificates.source "self" -}}
{{- $provisioning := .Values.provisioning | default dict -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: closeranks
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
  {{- with (.Values.serviceAccount | default dict).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
rules:
  # The capacity index, and the nodes that volumes tie pods to.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities]
    verbs: [list, watch]
  {{- if .Values.resourceClaims }}
  # The devices on each node, and who has them.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.capacityBlocks }}
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch]
  {{- end }}
  # Whether a quota lets all of a gang's pods be created.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # Each gang's state, for its users and for the next leader.
  - apiGroups: [closeranks.dev]
    resources: [gangs]
    verbs: [list, watch, create, patch, delete]
  # The figures of each share, for `closeranks shares`.
  - apiGroups: [closeranks.dev]
    resources: [shareusages]
    verbs: [list, create, patch, delete]
  # The record of runs.
  - apiGroups: [closeranks.dev]
    resources: [runlogs]
    verbs: [get, list, create, patch, delete]
  # Answering `hold`, `resume`, `top`, `requeue` and `fits`.
  - apiGroups: [closeranks.dev]
    resources: [controls, fitqueries]
    verbs: [list, watch, patch, delete]
  # Stopping a notebook at its `maxRuntime`.
  - apiGroups: [kubeflow.org]
    resources: [notebooks]
    verbs: [patch]
  # Releasing a gang, regrouping one, and saying why one waits.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Nominating a preemptor's pods. Under `regroup`, also failing and removing pods on dead nodes.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Those, and bare Pods at their `maxRuntime`.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  # Clearing the start time of a Job that closeranks has suspended.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  # A gang's size, and writing its domain back. A CronJob has no gang: its Jobs do.
  {{- range include "closeranks.workloads" . | fromYamlArray }}
  - apiGroups: [{{ .group }}]
    resources: {{ ternary (without .resources "cronjobs") .resources (eq .group "batch") | toJson }}
    verbs: [list, watch, patch]
  {{- end }}
  # A topology source.
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  # For gang schedulers that need a PodGroup made for them.
  - apiGroups: [scheduling.x-k8s.io, scheduling.run.ai]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch]
  # Volcano's own, whose minimum must follow a workload's size.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, patch]
  # Whether Kueue can place a queue's gangs or only grants their quota, and whom it has preempted for.
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors, topologies, workloads]
    verbs: [list, watch]
  # The level and the least size of Kubernetes' own gangs.
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  # A TrainJob's pods are described by its runtime.
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes]
    verbs: [list, watch]
  {{- if .Values.labelNodes }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  # Which namespaces are enabled.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [closeranks]
    verbs: [list, watch]
  {{- if $selfIssued }}
  # Keeping caBundle right.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [closeranks]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: closeranks
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
rules:
  # RBAC can't limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [closeranks]
    verbs: [get, update]
  # Topology sources.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  # Where gangs have failed first, for probation.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [closeranks-node-failures]
    verbs: [patch]
  {{- if $provisioning.placeholders }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- if $provisioning.provisioningRequests }}
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, create, delete]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, create, delete]
  {{- end }}
  {{- if and .Values.resourceClaims (or $provisioning.placeholders $provisioning.provisioningRequests) }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [create, delete]
  {{- end }}
  {{- if $selfIssued }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [closeranks-tls]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: closeranks
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: closeranks
subjects:
  - kind: ServiceAccount
    name: closeranks
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: closeranks
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: closeranks
subjects:
  - kind: ServiceAccount
    name: closeranks
    namespace: {{ quote .Release.Namespace }}
---
# Cluster Autoscaler's status, and nothing else in its namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: closeranks-autoscaler-status
  namespace: kube-system
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
rules:
  # With a name, these verbs need the field selector `metadata.name`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: closeranks-autoscaler-status
  namespace: kube-system
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: closeranks-autoscaler-status
subjects:
  - kind: ServiceAccount
    name: closeranks
    namespace: {{ quote .Release.Namespace }}
