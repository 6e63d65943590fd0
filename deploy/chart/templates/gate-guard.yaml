{{- if .Values.guardGates -}}
{{- $place := "'closeranks.dev/placement', 'closeranks.dev/host', 'closeranks.dev/partition'" -}}
# The API server checks this itself, so it costs no call and holds while closeranks is down.
# It converts both pods once for a policy's matchConditions, and three times more if they match.
# So this is one policy, and it matches only what it is likely to deny.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: closeranks
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "closeranks.namespaceSelector" . | nindent 4 }}
    resourceRules:
      {{- include "closeranks.rule" (list "" (list "pods") "UPDATE") | nindent 6 }}
  matchConditions:
    - name: is-a-tenants-edit-of-our-keys
      expression: >-
        (object.spec.?schedulingGates != oldObject.spec.?schedulingGates
        || object.metadata.?labels[?'closeranks.dev/gang'] != oldObject.metadata.?labels[?'closeranks.dev/gang']
        || [{{ $place }}, 'closeranks.dev/submitter'].exists(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))
        && !authorizer.group('').resource('pods').check('patch').allowed()
  variables:
    - name: waitsInAGang
      expression: >-
        !has(oldObject.spec.nodeName)
        && ('closeranks.dev/gang' in oldObject.metadata.?labels.orValue({})
        || 'closeranks.dev/gang' in object.metadata.?labels.orValue({}))
    - name: keepsTheGate
      expression: >-
        object.spec.?schedulingGates.orValue([]).exists(g, g.name == 'closeranks.dev/gang')
        == oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name == 'closeranks.dev/gang')
    - name: keepsThePlace
      expression: >-
        object.metadata.?labels[?'closeranks.dev/gang'] == oldObject.metadata.?labels[?'closeranks.dev/gang']
        && [{{ $place }}].all(key,
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
  validations:
    - expression: >-
        !variables.waitsInAGang || variables.keepsTheGate && variables.keepsThePlace
      reason: Forbidden
      message: >-
        Only closeranks, or someone who may patch pods in every namespace, may release a gang's pod
        or change its place. The workload's Events say what it waits for.
    # No webhook is called when a pod's annotations are edited.
    - expression: >-
        object.metadata.?annotations[?'closeranks.dev/submitter']
        == oldObject.metadata.?annotations[?'closeranks.dev/submitter']
      reason: Forbidden
      message: The annotation closeranks.dev/submitter says who created the pod, and can't be changed.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: closeranks
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  policyName: closeranks
  validationActions: [Deny]
{{- end }}
