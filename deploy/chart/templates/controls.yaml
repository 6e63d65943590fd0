# Whoever may edit a namespace's workloads may hold, resume and requeue them, and ask what fits.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks-edit
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [closeranks.dev]
    resources: [controls]
    verbs: [create, delete]
  - apiGroups: [closeranks.dev]
    resources: [fitqueries]
    verbs: [create, get, delete]
{{- if .Values.guardGates }}
---
# The API server checks this itself, so it holds while closeranks is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: closeranks-controls
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [closeranks.dev]
        apiVersions: ["*"]
        resources: [controls]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    # closeranks, the garbage collector and the namespace controller pass as administrators do.
    - name: is-a-tenant
      expression: >-
        !authorizer.group('closeranks.dev').resource('controls')
        .check({'CREATE': 'create', 'UPDATE': 'patch', 'DELETE': 'delete'}[request.operation])
        .allowed()
  variables:
    - name: spec
      expression: "(request.operation == 'CREATE' ? object : oldObject).spec"
  validations:
    - expression: "!variables.spec.?administrator.orValue(false) && variables.spec.action != 'Top'"
      reason: Forbidden
      message: >-
        Only someone who may do so in every namespace may put work first, or write or delete an
        administrator's Control.
    - expression: >-
        request.operation == 'DELETE'
        || request.operation == 'CREATE' && variables.spec.user == request.userInfo.username
      reason: Forbidden
      message: A Control names the user who creates it, and can't be edited.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: closeranks-controls
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  policyName: closeranks-controls
  validationActions: [Deny]
{{- end }}
