# Where gangs have failed first, for probation. Created empty, and filled by the leader.
apiVersion: v1
kind: ConfigMap
metadata:
  name: closeranks-node-failures
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
