{{- if (.Values.provisioning | default dict).placeholders -}}
# A placeholder asks for a new node, and must never take another pod's.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: closeranks-placeholder
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
value: 0
preemptionPolicy: Never
description: For the pods with which closeranks asks an autoscaler for a gang's nodes.
{{- end }}
