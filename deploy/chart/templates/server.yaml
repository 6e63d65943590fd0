{{- $certificates := .Values.certificates }}
{{- $selfIssued := eq $certificates.source "self" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: closeranks
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "closeranks.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "closeranks.selector" . | fromYaml) .Values.podLabels (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: closeranks
      # The drain, then up to 10 s for reviews in flight, then handing over the Lease.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 20 }}
      {{- include "closeranks.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "closeranks.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: closeranks
          args:
            - serve
            - --listen=:8443
            - --namespace={{ .Release.Namespace }}
            - --policies=/etc/closeranks/policies
            - --probe-webhooks
            {{- if $selfIssued }}
            - --cert-secret=closeranks-tls
            - --service=closeranks
            - --webhook-configuration=closeranks
            {{- else }}
            - --cert-dir=/etc/closeranks/tls
            {{- end }}
            {{- if $certificates.clientCAConfigMap }}
            - --client-ca-file=/etc/closeranks/client-ca/ca.crt
            {{- end }}
            {{- if .Values.labelNodes }}
            - --label-nodes
            {{- end }}
            {{- if not .Values.resourceClaims }}
            - --no-resource-claims
            {{- end }}
            {{- if not .Values.capacityBlocks }}
            - --no-capacity-blocks
            {{- end }}
            {{- if (.Values.provisioning | default dict).placeholders }}
            - --placeholder-image={{ include "closeranks.image" . }}
            - --placeholder-priority-class=closeranks-placeholder
            {{- end }}
            - --reserve-after={{ .Values.reserveAfter }}
            - --queue-order={{ .Values.queueOrder | default "fair" }}
            - --drain-seconds={{ .Values.drainSeconds }}
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "closeranks.container" . | nindent 10 }}
          ports:
            - name: https
              containerPort: 8443
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Mounted whole: the kubelet never updates a subPath.
          volumeMounts:
            - {name: policies, mountPath: /etc/closeranks/policies, readOnly: true}
            {{- if not $selfIssued }}
            - {name: tls, mountPath: /etc/closeranks/tls, readOnly: true}
            {{- end }}
            {{- if $certificates.clientCAConfigMap }}
            - {name: client-ca, mountPath: /etc/closeranks/client-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: policies
          configMap:
            {{- /* A misspelt name must stop the pod, not leave it with only the defaults. */}}
            name: {{ .Values.policies.existingConfigMap | default "closeranks-policies" | quote }}
            optional: {{ empty .Values.policies.existingConfigMap }}
        {{- if not $selfIssued }}
        - name: tls
          secret:
            secretName: {{ quote $certificates.certManager.secretName }}
        {{- end }}
        {{- with $certificates.clientCAConfigMap }}
        - name: client-ca
          configMap:
            name: {{ quote . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: closeranks
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "closeranks.selector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.servicePort }}
      targetPort: https
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: closeranks
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "closeranks.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "closeranks.selector" . | nindent 6 }}
