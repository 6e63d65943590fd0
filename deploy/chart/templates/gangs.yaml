{{- if .Values.installCRDs }}
{{- /* A template, because Helm never upgrades what is in crds/. `make manifests` writes the file. */}}
{{- .Files.Get "files/crds.yaml" }}
---
{{- end }}
# Whoever may view a namespace may read its Gangs, RunLogs and Controls. `edit` and `admin` include `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks-view
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [closeranks.dev]
    resources: [gangs, runlogs, controls]
    verbs: [get, list, watch]
{{- if .Values.guardGates }}
---
# A new leader believes the room that a Gang reserves, and a wildcard Role would let a tenant write it,
# or erase what they have used.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: closeranks-gangs
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [closeranks.dev]
        apiVersions: ["*"]
        resources: [gangs, runlogs]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    # The garbage collector and the namespace controller have their rights in every namespace too.
    - expression: >-
        authorizer.group('closeranks.dev').resource(request.resource.resource)
        .check({'CREATE': 'create', 'UPDATE': 'patch', 'DELETE': 'delete'}[request.operation])
        .allowed()
      reason: Forbidden
      message: >-
        Only closeranks, or someone who may do so in every namespace, may write a Gang or a RunLog.
        To change or remove a Gang, change or delete its workload.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: closeranks-gangs
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  policyName: closeranks-gangs
  validationActions: [Deny]
{{- end }}
