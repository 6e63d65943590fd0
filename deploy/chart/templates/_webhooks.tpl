{{/* Takes (list ROOT NAME PATH FAIL_CLOSED). caBundle is left to the server or cert-manager. */}}
{{- define "closeranks.webhook" -}}
{{- $root := index . 0 }}{{ $path := index . 2 -}}
name: {{ index . 1 }}.closeranks.dev
admissionReviewVersions: [v1]
clientConfig:
  service:
    name: closeranks
    namespace: {{ quote $root.Release.Namespace }}
    path: {{ $path }}
    port: {{ $root.Values.servicePort }}
failurePolicy: {{ index . 3 | ternary "Fail" "Ignore" }}
matchPolicy: Equivalent
timeoutSeconds: {{ $root.Values.webhooks.timeoutSeconds }}
sideEffects: {{ eq $path "/mutate" | ternary "NoneOnDryRun" "None" }}
{{ include "closeranks.namespaceSelector" $root }}
{{- end }}

{{/* Never kube-system or our own, where an outage could prevent its own repair. */}}
{{- define "closeranks.namespaceSelector" -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, {{ quote .Release.Namespace }}]
  {{- if not .Values.webhooks.allNamespaces }}
  matchLabels:
    closeranks.dev/enabled: "true"
  {{- end }}
{{- end }}

{{/* Takes (list GROUP RESOURCES OPERATIONS). */}}
{{- define "closeranks.rule" -}}
- apiGroups: [{{ first . | quote }}]
  apiVersions: [{{ list "" "apps" "batch" | has (first .) | ternary "v1" "*" | quote }}]
  resources: {{ index . 1 | toJson }}
  operations: [{{ last . }}]
  scope: Namespaced
{{- end }}

{{- define "closeranks.workloadRules" -}}
{{- range include "closeranks.workloads" . | fromYamlArray }}
{{- include "closeranks.rule" (list .group .resources "CREATE, UPDATE") | nindent 0 }}
{{- end }}
{{- end }}

{{/* So that no outage, even in strict mode, holds up the removal of a finalizer.
A write that changes nothing may be an owner's, who suspends what we have suspended.
Pods have a narrower condition of their own. */}}
{{- define "closeranks.changed" -}}
- name: changes-what-we-read
  expression: >-
    request.operation != 'UPDATE' || request.resource.resource == 'pods'
    || object.?spec != oldObject.?spec
    || object.metadata.?labels != oldObject.metadata.?labels
    || object.metadata.?annotations != oldObject.metadata.?annotations
    || ('closeranks.dev/requeued' in object.metadata.?annotations.orValue({})
    && object.metadata.?finalizers == oldObject.metadata.?finalizers)
{{- end }}

{{- define "closeranks.configurationMetadata" -}}
name: closeranks
labels:
  {{- include "closeranks.labels" . | nindent 2 }}
{{- if eq .Values.certificates.source "cert-manager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ .Values.certificates.certManager.certificate }}
{{- end }}
{{- end }}
