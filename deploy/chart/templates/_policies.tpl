{{/* Takes (list ROOT NAME TEXT). A replica would not start with a file that this refuses. */}}
{{- define "closeranks.checkPolicyFile" -}}
{{- $schema := (first .).Files.Get "files/policy-schema.json" | fromJson }}
{{- $where := printf "policies.files: %s" (index . 1) }}
{{- range regexSplit "(?m)^---" (last .) -1 }}
{{- $document := fromYaml . }}
{{- if contains "converting YAML" (toString $document.Error) }}
{{- fail (printf "%s is not valid YAML: %s" $where $document.Error) }}
{{- else if hasPrefix "closeranks" (toString $document.apiVersion) }}
{{- include "closeranks.checkFields" (list $schema $schema.then $document $where) }}
{{- include "closeranks.checkFields" (list $schema (get $schema.definitions $document.kind) $document $where) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list SCHEMA PART VALUE WHERE). It checks the names of fields, and choices. */}}
{{- define "closeranks.checkFields" -}}
{{- $schema := first . }}{{ $part := index . 1 }}{{ $value := index . 2 }}{{ $where := last . }}
{{- if eq (len ($part.anyOf | default list)) 2 }}
{{- $part = eq (toString (last $part.anyOf).type) "null" | ternary (first $part.anyOf) dict }}
{{- end }}
{{- with get $part "$ref" }}{{ $part = get $schema.definitions (base .) }}{{ end }}
{{- if and $part.enum (kindIs "string" $value) (not (has $value $part.enum)) }}
{{- fail (printf "%s: %q should be one of %s" $where $value (join ", " $part.enum)) }}
{{- else if and $part.properties (kindIs "map" $value) }}
{{- range $part.required }}
{{- if not (hasKey $value .) }}{{ fail (printf "%s: %s is required" $where .) }}{{ end }}
{{- end }}
{{- range $name, $inner := $value }}
{{- if hasKey $part.properties $name }}
{{- include "closeranks.checkFields" (list $schema (get $part.properties $name) $inner (printf "%s: %s" $where $name)) }}
{{- else if eq (toString $part.additionalProperties) "false" }}
{{- fail (printf "%s: %s is an unknown field" $where $name) }}
{{- end }}
{{- end }}
{{- else if and $part.items (kindIs "slice" $value) }}
{{- range $value }}{{ include "closeranks.checkFields" (list $schema $part.items . $where) }}{{ end }}
{{- end }}
{{- end }}
