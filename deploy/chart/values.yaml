image:
  repository: closeranks  # where you pushed the image built from the Dockerfile
  tag: ""                 # the chart's appVersion by default
  digest: ""              # sha256:...; wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: []         # names of Secrets

replicas: 2
logLevel: info
servicePort: 443
# The wait after which the oldest gang has a domain kept for it, as that domain drains.
reserveAfter: 5m
# Within a priority: `fair` for the namespace with the fewest accelerators first, `age` for the oldest gang.
queueOrder: fair
# How long a stopping replica keeps answering, while the Service forgets it.
drainSeconds: 10
# Write the levels from topology sources on nodes, as labels. Grants `patch` on nodes.
labelNodes: false
# Count devices that pods get through claims. Grants `list` and `watch` on resource.k8s.io.
resourceClaims: true
# Read when Capacity Blocks end. Grants `list` and `watch` on Karpenter's EC2NodeClasses.
capacityBlocks: false
# What a policy's `provisioning.method` may be. Each grants rights in the release's namespace only.
provisioning:
  placeholders: false
  provisioningRequests: false
# Keep tenants from removing our scheduling gate or writing Gangs, with ValidatingAdmissionPolicies.
guardGates: true
# Install, upgrade and uninstall the CRDs. Turn it off if you apply `closeranks crds` yourself.
installCRDs: true

webhooks:
  # Refuse matching writes while closeranks can't be reached.
  strict: false
  # Act everywhere, not only in namespaces labelled closeranks.dev/enabled=true.
  # kube-system and the release's own namespace are always left out.
  allNamespaces: false
  timeoutSeconds: 3
  # Custom kinds that your policies describe, by the name of their CRD: runs.example.com.
  extraResources: []

policies:
  # File name -> text: --set-file 'policies.files.team\.yaml=policies/team.yaml'
  files: {}
  # Or a ConfigMap of your own in the release's namespace, with one key for each file.
  existingConfigMap: ""

certificates:
  # self: the replicas issue and renew their own. cert-manager: a Certificate of yours does.
  source: self
  certManager:
    certificate: closeranks
    secretName: closeranks-tls
  # A ConfigMap whose ca.crt signed the API server's client certificate.
  # When set, reviews from anyone else are refused.
  clientCAConfigMap: ""

networkPolicy:
  enabled: false
  # The peers that may connect: the control plane's addresses, and Prometheus. Empty admits all.
  from: []
  # Where the API server is. Empty allows any address, on apiServerPorts.
  to: []
  apiServerPorts: [443, 6443]

monitoring:
  serviceMonitor: false  # these two need the Prometheus Operator
  prometheusRule: false
  dashboard: false       # a ConfigMap for Grafana's sidecar
  labels: {}             # added to all three, for your selectors

# Before `helm uninstall`, run a Job that removes the scheduling gate from every pod.
releaseOnUninstall: true

resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 1Gi  # no CPU limit: a throttled webhook slows every write that it matches

priorityClassName: ""
commonLabels: {}  # on every object
serviceAccount:
  annotations: {}
extraArgs: []     # for `closeranks serve`
extraEnv: []      # entries of a container's `env`
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
