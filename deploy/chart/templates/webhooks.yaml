{{- $strict := .Values.webhooks.strict -}}
{{- $accelerators := `nvidia\.com/(p?gpu|gpu[.-].*|mig-.*)|amd\.com/(gpu|[sdtqc]px_nps[0-9]+)|aws\.amazon\.com/neuron(device)?|google\.com/tpu|habana\.ai/gaudi|gpu\.intel\.com/(i915|xe)|huawei\.com/Ascend.*|(alibabacloud|aliyun)\.com/gpu-count|volcano\.sh/vgpu-number|aws\.amazon\.com/neuroncore|deviceclass\.resource\.kubernetes\.io/.*` -}}
{{- $controllerLabels := list "pod-template-hash" "controller-revision-hash" "batch.kubernetes.io/controller-uid" -}}
{{- /* Policy may count any extended resource, and a ConfigMap of the user's can't be read here. */ -}}
{{- if or .Values.policies.existingConfigMap (contains "Accelerators" (toString .Values.policies.files)) -}}
{{- $accelerators = ".*/.*" -}}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "closeranks.configurationMetadata" . | nindent 2 }}
webhooks:
  - {{ include "closeranks.webhook" (list . "workloads" "/mutate" $strict) | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      {{- include "closeranks.changed" . | nindent 6 }}
    rules:
      {{- include "closeranks.workloadRules" . | trim | nindent 6 }}
  - {{ include "closeranks.webhook" (list . "bare-pods" "/mutate" $strict) | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    # The API server converts a whole pod to evaluate a condition, and a selector spares it that.
    # A bare Pod with one of these labels is decided by one of the next two webhooks.
    objectSelector:
      matchExpressions:
        {{- range $controllerLabels }}
        - key: {{ . }}
          operator: DoesNotExist
        {{- end }}
    matchConditions:
      - name: has-no-owner
        expression: size(object.metadata.?ownerReferences.orValue([])) == 0
    rules:
      {{- include "closeranks.rule" (list "" (list "pods") "CREATE") | nindent 6 }}
  # These two come last, to see the label that a bare Pod has just been given.
  # They are never strict: a pod without its gate or its preferences still runs.
  - {{ include "closeranks.webhook" (list . "gang-pods" "/mutate-pod" false) | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchExpressions:
        - key: closeranks.dev/gang
          operator: Exists
    rules:
      {{- include "closeranks.rule" (list "" (list "pods") "CREATE") | nindent 6 }}
  - {{ include "closeranks.webhook" (list . "single-pods" "/mutate-pod" false) | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchExpressions:
        - key: closeranks.dev/gang
          operator: DoesNotExist
    matchConditions:
      # A pod's limits are its default requests, so those need no look.
      - name: asks-for-an-accelerator-or-has-a-false-label
        expression: >-
          size(object.metadata.?ownerReferences.orValue([])) == 0 &&
          ['{{ join "', '" $controllerLabels }}'].exists(key,
          key in object.metadata.?labels.orValue({})) ||
          size(object.spec.?resourceClaims.orValue([])) > 0 ||
          (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?requests.orValue({}).exists(name, c.resources.requests[name] != '0'
          && name.matches(r'^({{ $accelerators }})$')))
    rules:
      {{- include "closeranks.rule" (list "" (list "pods") "CREATE") | nindent 6 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "closeranks.configurationMetadata" . | nindent 2 }}
webhooks:
  - {{ include "closeranks.webhook" (list . "validate" "/validate" $strict) | indent 4 | trim }}
    matchConditions:
      {{- include "closeranks.changed" . | nindent 6 }}
      # Labels, annotations, finalizers and gates change all the time, and never wait for us.
      - name: is-no-routine-pod-update
        expression: >-
          request.operation != 'UPDATE' || request.resource.resource != 'pods'
          || object.spec.?tolerations != oldObject.spec.?tolerations
          || object.spec.containers.map(c, c.image) != oldObject.spec.containers.map(c, c.image)
          || object.spec.?initContainers != oldObject.spec.?initContainers
      # Their workload was judged, so they would pass. No outage then keeps one from healing.
      - name: is-no-built-in-controllers-pod
        expression: >-
          request.operation != 'CREATE' || request.resource.resource != 'pods'
          || !(request.userInfo.username == 'system:kube-controller-manager'
          || request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
          || 'system:masters' in request.userInfo.groups)
          || !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)
          && o.apiVersion + '/' + o.kind in
          ['batch/v1/Job', 'apps/v1/ReplicaSet', 'apps/v1/StatefulSet', 'apps/v1/DaemonSet'])
      - name: is-no-scaling-down
        expression: >-
          request.kind.kind != 'Scale'
          || object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)
    rules:
      {{- include "closeranks.workloadRules" . | trim | nindent 6 }}
      # Each of these could carry a hardware tier's toleration.
      {{- include "closeranks.rule" (list "apps" (list "replicasets" "daemonsets") "CREATE, UPDATE") | nindent 6 }}
      {{- include "closeranks.rule" (list "" (list "replicationcontrollers" "pods") "CREATE, UPDATE") | nindent 6 }}
      # A workload that breaks a rule may not grow, which `kubectl scale` would else let it.
      {{- include "closeranks.rule" (list "apps" (list "deployments/scale" "statefulsets/scale") "UPDATE") | nindent 6 }}
      {{- include "closeranks.rule" (list "leaderworkerset.x-k8s.io" (list "leaderworkersets/scale") "UPDATE") | nindent 6 }}
  # Only for the dry runs by which the replicas and `doctor` test that the API server reaches us.
  # It fails closed, so that they are told the cause. No real write matches it.
  - name: probe.closeranks.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: closeranks
        namespace: {{ quote .Release.Namespace }}
        path: /validate
        port: {{ .Values.servicePort }}
    failurePolicy: Fail
    timeoutSeconds: {{ .Values.webhooks.timeoutSeconds }}
    sideEffects: None
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote .Release.Namespace }}
    objectSelector:
      matchLabels:
        closeranks.dev/webhook-probe: "true"
    matchConditions:
      - name: is-a-dry-run
        expression: request.?dryRun.orValue(false)
    rules:
      {{- include "closeranks.rule" (list "coordination.k8s.io" (list "leases") "CREATE") | nindent 6 }}
