# yaml-language-server: $schema=../schema.json
# A vendor's resource that is not built in, and MIG slices counted as parts of a GPU.
apiVersion: closeranks.dev/v1alpha1
kind: Accelerators
metadata:
  name: site
spec:
  resources:
    example.com/npu: 1
    nvidia.com/mig-1g.*: 1/7
---
apiVersion: closeranks.dev/v1alpha1
kind: PolicyTest
metadata:
  name: accelerators
spec:
  input: inputs/job.yaml
  cases:
    - name: pods that ask for the vendor's resource are a gang
      patch:
        spec:
          template:
            spec:
              nodeSelector: null
              containers:
                - {name: main, image: trainer, resources: {limits: {example.com/npu: 8}}}
      expect:
        fields:
          metadata:
            annotations: {closeranks.dev/policy: default}
