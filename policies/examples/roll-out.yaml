# yaml-language-server: $schema=../schema.json
# A new rule, rolled out by a namespace label: first audit, then warn, and at last enforce.
# To try a rule in all namespaces at once, give the rule itself a `mode`.
# `closeranks lint --cluster --policies DIR` shows whom it would hit today.
#
# The priority is below the default policy's -1000, so these add a rule and place nothing.
# If an audit policy were the highest, its gangs would not be rewritten at all.
apiVersion: closeranks.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: images-audit
spec:
  priority: -2000
  mode: audit
  match:
    namespaces: ["pilot-*"]
    namespaceSelector:
      matchExpressions:
        - {key: example.com/image-rule, operator: DoesNotExist}
  rules:
    - name: own-registry
      require: >-
        workload.roles.all(role, role.template.spec.containers.all(container,
          container.image.startsWith('registry.example.com/')))
      message: Mirror the image to registry.example.com.
---
apiVersion: closeranks.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: images-warn
spec:
  priority: -2000
  mode: warn
  match:
    namespaces: ["pilot-*"]
    namespaceSelector:
      matchLabels: {example.com/image-rule: warn}
  rules:
    - name: own-registry
      require: >-
        workload.roles.all(role, role.template.spec.containers.all(container,
          container.image.startsWith('registry.example.com/')))
      message: Mirror the image to registry.example.com.
---
apiVersion: closeranks.dev/v1alpha1
kind: PolicyTest
metadata:
  name: roll-out
spec:
  namespace: pilot-speech
  input: inputs/job.yaml
  cases:
    - name: audit records the violation, and the gang is placed as before
      patch: &public-image
        spec:
          template:
            spec:
              containers:
                - name: trainer
                  image: public.example.org/trainer:1
                  resources: {limits: {nvidia.com/gpu: 8}}
      expect:
        warnings: []
        findings: [{rule: images-audit/own-registry, severity: info}]
        fields: {metadata: {annotations: {closeranks.dev/policy: default}}}

    - name: warn tells the owner, and still admits
      namespaceLabels: {example.com/image-rule: warn}
      patch: *public-image
      expect:
        denied: false
        warnings: [images-warn/own-registry]

    - name: a mirrored image gets no warning
      namespaceLabels: {example.com/image-rule: warn}
      expect:
        warnings: []
