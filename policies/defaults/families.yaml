# What to expect of nodes that don't exist yet. Labels seen on real nodes beat this table.
# To add a family, put an InstanceFamilies with another name in your own policy folder.
apiVersion: closeranks.dev/v1alpha1
kind: InstanceFamilies
metadata:
  name: ec2
spec:
  topology: eks
  bottomLevels:
    g6e: layer-3
    g7e: layer-3
    hpc6a: layer-3
    hpc6id: layer-3
    hpc7a: layer-3
    hpc7g: layer-3
    hpc8a: layer-3
    p3dn: layer-3
    p4d: layer-3
    p4de: layer-3
    p5: layer-3
    p5e: layer-3
    p5en: layer-3
    p6e-gb200: layer-3
    trn1: layer-3
    trn1n: layer-3
    trn2: layer-3
    trn2u: layer-3
    p6-b200: layer-4
    p6-b300: layer-4
  # Multi-node NVLink on these needs a ComputeDomain claim as well.
  ultraServers: [p6e-gb200, p6e-gb300]
  withoutTopology:
    - "[cmrtixzd][0-9]"
    - "[cmrtixzd][0-9][a-z]"
    - "[cmrtixzd][0-9][a-z][a-z]"
    - "[cmr][0-9]i-flex"
    - "g[345]*"
    - g6
    - gr6
    - "inf[12]"
    - "p[23]"
    - p5.4xlarge
    - trn2.3xlarge
