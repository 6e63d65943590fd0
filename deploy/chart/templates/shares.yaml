# For `closeranks shares`. It shows every team, so it takes a ClusterRoleBinding, of this role or `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks-shares
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [closeranks.dev]
    resources: [shareusages]
    verbs: [get, list, watch]
