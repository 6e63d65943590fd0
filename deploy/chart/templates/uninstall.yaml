{{- define "closeranks.hookMetadata" -}}
name: closeranks-release
labels:
  {{- include "closeranks.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .Values.releaseOnUninstall -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "closeranks.hookMetadata" . | nindent 2 }}
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "closeranks.hookMetadata" . | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [closeranks]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch, delete]
  # To make our podAffinity preferred in their templates.
  - apiGroups: [apps]
    resources: [statefulsets, deployments]
    verbs: [get, list, patch, update]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, patch]
  # The kinds that closeranks suspends for a moment, to put a gang back in the queue.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, patch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, mpijobs]
    verbs: [list, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "closeranks.hookMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: closeranks-release
subjects:
  - kind: ServiceAccount
    name: closeranks-release
    namespace: {{ quote .Release.Namespace }}
---
# Deletes the mutating configuration, so that no new pod is gated. Then it removes every gate,
# resumes what closeranks has suspended, and loosens the podAffinity that nobody asked for.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "closeranks.hookMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
  namespace: {{ quote .Release.Namespace }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: closeranks
        app.kubernetes.io/component: release
    spec:
      serviceAccountName: closeranks-release
      restartPolicy: Never
      {{- include "closeranks.pod" . | nindent 6 }}
      containers:
        - name: release
          args: [release, --all, --uninstall, --webhook-configuration=closeranks]
          {{- include "closeranks.container" . | nindent 10 }}
{{- end }}
