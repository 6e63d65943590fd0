# yaml-language-server: $schema=../schema.json
# Two teams that own parts of the fleet, and lend each other what they don't use.
apiVersion: closeranks.dev/v1alpha1
kind: Share
metadata:
  name: speech
spec:
  match:
    namespaces: [speech, "speech-*"]
  accelerators: "25%"
---
apiVersion: closeranks.dev/v1alpha1
kind: Share
metadata:
  name: robotics
spec:
  match:
    namespaces: [robotics]
  instanceTypes: ["p5.*"]
  accelerators: 32
  limit: 128
  weight: 2
---
apiVersion: closeranks.dev/v1alpha1
kind: PolicyTest
metadata:
  name: shares
spec:
  input: inputs/job.yaml
  cases:
    - name: each of the team's namespaces is in its share
      namespace: speech-evaluation
      expect: {share: speech}
    - name: other work owns nothing
      namespace: speechless
      expect: {share: ""}
