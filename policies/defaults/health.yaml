# What each health agent writes on a node that is unwell. A NodeHealth of the same name replaces one.
apiVersion: closeranks.dev/v1alpha1
kind: NodeHealth
metadata:
  name: eks-node-monitoring-agent
spec:
  conditions:
    - {type: AcceleratedHardwareReady, status: "False"}
    - {type: NetworkingReady, status: "False"}
    - {type: KernelReady, status: "False"}
    - {type: StorageReady, status: "False"}
    - {type: ContainerRuntimeReady, status: "False"}
---
apiVersion: closeranks.dev/v1alpha1
kind: NodeHealth
metadata:
  name: node-problem-detector
spec:
  conditions:
    - {type: KernelDeadlock, status: "True"}
    - {type: ReadonlyFilesystem, status: "True"}
    - {type: XfsShutdown, status: "True"}
    - {type: CperHardwareErrorFatal, status: "True"}
---
apiVersion: closeranks.dev/v1alpha1
kind: NodeHealth
metadata:
  name: nvsentinel
spec:
  conditions:
    - {type: "Gpu*Watch", status: "True"}
    - {type: SysLogsXIDError, status: "True"}
    - {type: SysLogsSXIDError, status: "True"}
    - {type: SysLogsGPUFallenOff, status: "True"}
---
apiVersion: closeranks.dev/v1alpha1
kind: NodeHealth
metadata:
  name: hyperpod
spec:
  labels:
    - key: sagemaker.amazonaws.com/node-health-status
      values: ["Unschedulable*"]
