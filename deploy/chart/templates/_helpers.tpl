{{/* Names are fixed: a cluster has one closeranks, and its webhooks must sort before Kueue's. */}}

{{- define "closeranks.labels" -}}
{{- $own := dict "app.kubernetes.io/name" "closeranks" "app.kubernetes.io/version" .Chart.AppVersion -}}
{{ merge $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "closeranks.selector" -}}
app.kubernetes.io/name: closeranks
app.kubernetes.io/component: server
{{- end }}

{{/* What the server's pods and the uninstall Job's pod have in common. */}}
{{- define "closeranks.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "closeranks.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ .digest | empty | ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest) }}
{{- end }}
{{- end }}

{{- define "closeranks.container" -}}
image: {{ include "closeranks.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- with .Values.extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{/* The kinds that are rewritten. webhook/server/configuration.py has the same list. */}}
{{- define "closeranks.workloads" -}}
- {group: batch, resources: [jobs, cronjobs]}
- {group: apps, resources: [deployments, statefulsets]}
- {group: jobset.x-k8s.io, resources: [jobsets]}
- {group: leaderworkerset.x-k8s.io, resources: [leaderworkersets]}
- {group: kubeflow.org, resources: [pytorchjobs, mpijobs]}
- {group: trainer.kubeflow.org, resources: [trainjobs]}
- {group: ray.io, resources: [rayjobs, rayclusters, rayservices]}
- {group: batch.volcano.sh, resources: [jobs]}
{{- range .Values.webhooks.extraResources }}
{{- $name := splitn "." 2 . }}
- {group: {{ quote $name._1 }}, resources: [{{ quote $name._0 }}]}
{{- end }}
{{- end }}
