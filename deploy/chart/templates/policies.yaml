{{- if .Values.policies.files }}
{{- if .Values.policies.existingConfigMap }}
{{- fail "set policies.files or policies.existingConfigMap, not both" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: closeranks-policies
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
data:
  {{- range $name, $text := .Values.policies.files }}
  {{- if not (regexMatch "^[-_A-Za-z0-9][-._A-Za-z0-9]*[.][A-Za-z]+$" $name) }}
  {{- fail (printf "policies.files: %q should be a file name with its extension, such as team.yaml" $name) }}
  {{- end }}
  {{- if regexMatch "(?i)[.](ya?ml|json)$" $name }}
  {{- include "closeranks.checkPolicyFile" (list $ $name $text) }}
  {{- end }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
{{- end }}
