# Rendered from deploy/chart by deploy/render.sh. Edit the chart, not this file.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: closeranks-release
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
  namespace: "closeranks-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks-release
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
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
  name: closeranks-release
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: closeranks-release
subjects:
  - kind: ServiceAccount
    name: closeranks-release
    namespace: "closeranks-system"
---
# Deletes the mutating configuration, so that no new pod is gated. Then it removes every gate,
# resumes what closeranks has suspended, and loosens the podAffinity that nobody asked for.
apiVersion: batch/v1
kind: Job
metadata:
  name: closeranks-release
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
  namespace: "closeranks-system"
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
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: release
          args: [release, --all, --uninstall, --webhook-configuration=closeranks]
          image: "closeranks:0.3.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 256Mi
