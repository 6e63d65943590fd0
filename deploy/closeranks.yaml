# Rendered from deploy/chart by deploy/render.sh. Edit the chart, not this file.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: closeranks
  namespace: "closeranks-system"
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: closeranks
      app.kubernetes.io/component: server
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: closeranks
  namespace: "closeranks-system"
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
---
# Created empty and filled by the replicas, which then need no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: closeranks-tls
  namespace: "closeranks-system"
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
type: Opaque
---
# Where gangs have failed first, for probation. Created empty, and filled by the leader.
apiVersion: v1
kind: ConfigMap
metadata:
  name: closeranks-node-failures
  namespace: "closeranks-system"
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gangs.closeranks.dev
  labels:
    app.kubernetes.io/name: closeranks
spec:
  group: closeranks.dev
  scope: Namespaced
  names:
    kind: Gang
    plural: gangs
    singular: gang
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Size
      type: integer
      jsonPath: .spec.size
    - name: GPUs
      type: integer
      jsonPath: .status.accelerators
    - name: Limit
      type: string
      jsonPath: .status.timeLimit
    - name: Position
      type: integer
      jsonPath: .status.position
    - name: Starts-By
      type: string
      jsonPath: .status.expectedStart
    - name: Domain
      type: string
      jsonPath: .status.domain
    - name: Kind
      type: string
      jsonPath: .spec.workload.kind
      priority: 1
    - name: Workload
      type: string
      jsonPath: .spec.workload.name
      priority: 1
    - name: Priority
      type: integer
      jsonPath: .status.priority
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Reason
      type: string
      jsonPath: .status.message
    schema:
      openAPIV3Schema:
        description: A Gang is a set of pods that start together, in one network domain. closeranks makes one for each gang that it schedules, and nobody else writes it. To change a gang, change its workload.
        type: object
        required:
        - spec
        - status
        properties:
          spec:
            description: Whose gang this is.
            type: object
            required:
            - workload
            - size
            - label
            properties:
              workload:
                description: The workload whose pods these are. For bare Pods, one of them.
                type: object
                required:
                - apiVersion
                - kind
                - name
                - uid
                properties:
                  apiVersion:
                    description: The workload's API group and version.
                    type: string
                  kind:
                    description: The workload's kind.
                    type: string
                  name:
                    description: The workload's name, in the Gang's namespace.
                    type: string
                  uid:
                    description: The workload's UID.
                    type: string
              size:
                description: The number of pods in the whole gang.
                type: integer
                format: int64
              label:
                description: The value of the label closeranks.dev/gang on its pods.
                type: string
              run:
                description: Which run or replica group of the workload this is, if it can have several.
                type: string
              revision:
                description: Which revision of the workload this is, if it can have several.
                type: string
          status:
            description: Where the gang stands. It may be a few seconds behind the scheduler.
            type: object
            required:
            - phase
            properties:
              phase:
                description: 'Waiting: it has not started. Provisioning: nodes have been asked for. Running: its pods have their nodes. Degraded: it has started, and lacks pods. Stuck: it can''t go on until someone acts.'
                type: string
              message:
                description: Why it is in that phase.
                type: string
              domain:
                description: 'The network domain that it was given: the value of the label in topologyKey.'
                type: string
              topologyKey:
                description: The node label of the level at which it was released.
                type: string
              position:
                description: Its place in the queue, from 1. Only the first hundred have one.
                type: integer
                format: int64
              expectedStart:
                description: Its latest start, if all work runs to its time limit and no new work goes ahead of it. Absent where time limits don't tell.
                type: string
                format: date-time
              accelerators:
                description: The GPUs or other accelerators that its pods hold or wait for.
                type: integer
                format: int64
              timeLimit:
                description: How long it is expected to run at most, such as 2h30m.
                type: string
              priority:
                description: The priority of its pods.
                type: integer
                format: int64
              waitingPods:
                description: The number of its pods that wait at the scheduling gate.
                type: integer
                format: int64
              waitingSince:
                description: When those pods began to wait.
                type: string
                format: date-time
              startTime:
                description: When it was released.
                type: string
                format: date-time
              hosts:
                description: The node of each rank, in order. Empty for a rank that has none.
                type: array
                items:
                  type: string
              owed:
                description: Ranks that need a replacement pod. Those pods come before the queue.
                type: array
                items:
                  type: integer
                  format: int64
              reservations:
                description: Room that no other gang is given.
                type: array
                items:
                  type: object
                  required:
                  - reason
                  - ranks
                  - hosts
                  - requests
                  properties:
                    reason:
                      description: 'Released: for pods on their way to their nodes. Replacement: for pods that a started gang lacks. Queued: for the turn of a gang that waits, as the room drains.'
                      type: string
                    ranks:
                      description: The ranks that the room is for.
                      type: array
                      items:
                        type: integer
                        format: int64
                    hosts:
                      description: The node of each of those ranks.
                      type: array
                      items:
                        type: string
                    requests:
                      description: What each pod requests. cpu is in thousandths of a core.
                      type: object
                      additionalProperties:
                        type: integer
                        format: int64
                    ports:
                      description: The host ports that each pod needs.
                      type: array
                      items:
                        type: string
                    claimedAccelerators:
                      description: What each pod asks for through resource claims.
                      type: integer
                      format: int64
                    until:
                      description: When the room is given up, if it is still unused.
                      type: string
                      format: date-time
              requeues:
                description: How often it was put back in the queue since it last ran.
                type: integer
                format: int64
              preempting:
                description: Work of a lower priority is leaving the room that is kept for it.
                type: boolean
              backfilled:
                description: It runs in kept room, and goes back in the queue if it overruns.
                type: boolean
              overran:
                description: It has overrun its time limit in kept room, and is lent none again.
                type: boolean
              nodeRequest:
                description: The nodes that an autoscaler has been asked for on its behalf.
                type: object
                properties:
                  name:
                    description: The value of closeranks.dev/node-request on the objects that ask.
                    type: string
                  nodes:
                    description: How many it lacked when they were asked for.
                    type: integer
                    format: int64
                  since:
                    description: When they were asked for.
                    type: string
                    format: date-time
                  failures:
                    description: How many requests have been withdrawn since it last ran.
                    type: integer
                    format: int64
                  retryAt:
                    description: When nodes are asked for again.
                    type: string
                    format: date-time
                  labelsDueAt:
                    description: Until when new nodes' topology labels are waited for.
                    type: string
                    format: date-time
                  obstacle:
                    description: Why no request is open.
                    type: string
              lastEvent:
                description: The last Event posted on the workload, which a new leader won't repeat.
                type: object
                required:
                - reason
                - message
                - time
                properties:
                  reason:
                    description: The Event's reason.
                    type: string
                  message:
                    description: The Event's message.
                    type: string
                  time:
                    description: When it was posted.
                    type: string
                    format: date-time
              lifecycle:
                description: The scheduler's own state, from which a new leader goes on.
                type: object
                required:
                - state
                properties:
                  state:
                    description: 'Gathering: its pods are being created. Queued: it waits for room. Starting: its pods are released, and not all bound. Running: it has been whole. Evicting: it is being stopped.'
                    type: string
                  beforeEviction:
                    description: The state that it returns to if the eviction is refused.
                    type: string
                  evicting:
                    description: Its pods that an eviction names.
                    type: object
                    required:
                    - reason
                    - pods
                    properties:
                      reason:
                        description: As in eviction.reason.
                        type: string
                      pods:
                        description: The UIDs of those pods.
                        type: array
                        items:
                          type: string
                  queuedAt:
                    description: Its place in the queue, which it keeps through evictions.
                    type: string
                    format: date-time
                  firstInNamespaceSince:
                    description: Since when it is its namespace's oldest gang.
                    type: string
                    format: date-time
                  recreateUntil:
                    description: Until when it keeps its place while it has no pod.
                    type: string
                    format: date-time
                  quota:
                    description: The ResourceQuota that keeps it from being whole.
                    type: string
                  quotaUntil:
                    description: When the pods that a quota held back must have come.
                    type: string
                    format: date-time
                  startTime:
                    description: When it was released, to the microsecond.
                    type: string
                    format: date-time
                  replaceUntil:
                    description: Until when each rank that lacks its pod comes first.
                    type: array
                    items:
                      type: string
                      format: date-time
                  borrowedUntil:
                    description: From when it may be stopped, since it runs in kept room.
                    type: string
                    format: date-time
                  adopted:
                    description: It had started when the scheduler first saw it.
                    type: boolean
                  evictAfter:
                    description: It is neither regrouped nor started afresh before then.
                    type: string
                    format: date-time
                  podLostAt:
                    description: When it last lost a pod.
                    type: string
                    format: date-time
                  mostPods:
                    description: The most pods that it has had at once, if it has fewer now.
                    type: integer
                    format: int64
                  unreachableSince:
                    description: Since when a node of it is not ready.
                    type: string
                    format: date-time
                  unwantedSince:
                    description: Since when its workload is suspended, finished or gone.
                    type: string
                    format: date-time
                  fittedPods:
                    description: Its size when an idle domain of its level last could hold it.
                    type: integer
                    format: int64
                  tooLargeSince:
                    description: Since when no domain of its level could hold it.
                    type: string
                    format: date-time
                  roomNeededAt:
                    description: Until when others may borrow the room that is kept for it.
                    type: string
                    format: date-time
                  refusal:
                    description: Why its last start failed.
                    type: object
                    required:
                    - message
                    - until
                    properties:
                      message:
                        description: What kube-scheduler or the API server said.
                        type: string
                      nodes:
                        description: The nodes that are not tried again for now. Empty for all.
                        type: array
                        items:
                          type: string
                      until:
                        description: When they are tried again.
                        type: string
                        format: date-time
                      digest:
                        description: Of those nodes' state. It can't preempt until it changes.
                        type: string
              eviction:
                description: Work that is being stopped for this gang's sake.
                type: object
                required:
                - reason
                - message
                - victims
                - until
                properties:
                  reason:
                    description: Preemption, Reclaim, Overrun, Quota, Requeue, FailedStart, Regroup, Maintenance or Move.
                    type: string
                  message:
                    description: What the victims are told.
                    type: string
                  victims:
                    description: Each is a whole gang, or one pod of anything else.
                    type: array
                    items:
                      type: object
                      required:
                      - method
                      - workload
                      - pods
                      properties:
                        method:
                          description: Suspend, for the workload. Evict, for each pod. Replace, for a replica that is evicted once another is ready.
                          type: string
                        workload:
                          description: The UID of the victim's workload.
                          type: string
                        pods:
                          description: The UIDs of the victim's pods.
                          type: array
                          items:
                            type: string
                        places:
                          description: 'In a move: the room that is reserved for its new pods.'
                          type: array
                          items:
                            type: object
                            required:
                            - host
                            - requests
                            properties:
                              host:
                                description: The node.
                                type: string
                              requests:
                                description: What the pod requests.
                                type: object
                                additionalProperties:
                                  type: integer
                                  format: int64
                              ports:
                                description: The host ports that the pod needs.
                                type: array
                                items:
                                  type: string
                              priority:
                                description: The pod's priority. No lower one takes its place.
                                type: integer
                                format: int64
                        controllers:
                          description: Digests of the controllers whose pods may take them.
                          type: array
                          items:
                            type: string
                        fellows:
                          description: How many other pods of its controller stay where they are.
                          type: integer
                          format: int64
                  until:
                    description: What has not been stopped by then is left alone.
                    type: string
                    format: date-time
                  keepsSuspended:
                    description: Victims are resumed only once this gang has started.
                    type: boolean
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controls.closeranks.dev
  labels:
    app.kubernetes.io/name: closeranks
spec:
  group: closeranks.dev
  scope: Namespaced
  names:
    kind: Control
    plural: controls
    singular: control
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Action
      type: string
      jsonPath: .spec.action
    - name: Kind
      type: string
      jsonPath: .spec.workload.kind
    - name: Workload
      type: string
      jsonPath: .spec.workload.name
    - name: User
      type: string
      jsonPath: .spec.user
    - name: Reason
      type: string
      jsonPath: .spec.reason
    schema:
      openAPIV3Schema:
        description: A Control holds, resumes or requeues a workload, or puts it first in the queue. `closeranks hold`, `resume`, `requeue` and `top` write it. Deleting a hold lifts it.
        type: object
        required:
        - spec
        properties:
          spec:
            description: What is asked for, and by whom.
            type: object
            required:
            - workload
            - action
            - user
            properties:
              workload:
                description: The workload that it is about.
                type: object
                required:
                - apiVersion
                - kind
                - name
                - uid
                properties:
                  apiVersion:
                    description: The workload's API group and version.
                    type: string
                  kind:
                    description: The workload's kind.
                    type: string
                  name:
                    description: The workload's name, in the Control's namespace.
                    type: string
                  uid:
                    description: The workload's UID.
                    type: string
              action:
                description: Hold, Resume, Requeue or Top.
                type: string
              user:
                description: Who asked, as the API server names them.
                type: string
              administrator:
                description: They may create Controls in every namespace, so no tenant may undo it.
                type: boolean
              reason:
                description: What the workload's owner is told.
                type: string
          status:
            description: The answer of closeranks.
            type: object
            required:
            - accepted
            - message
            properties:
              accepted:
                description: Whether it was carried out.
                type: boolean
              message:
                description: What was done, or why not.
                type: string
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runlogs.closeranks.dev
  labels:
    app.kubernetes.io/name: closeranks
    helm.sh/resource-policy: keep
spec:
  group: closeranks.dev
  scope: Namespaced
  names:
    kind: RunLog
    plural: runlogs
    singular: runlog
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Runs
      type: integer
      jsonPath: .spec.runs
    - name: Written
      type: date
      jsonPath: .spec.written
    schema:
      openAPIV3Schema:
        description: A RunLog holds the records of some runs in its namespace, packed. Only closeranks writes it. Read it with `closeranks history` or `closeranks usage`.
        type: object
        required:
        - spec
        properties:
          spec:
            description: The records.
            type: object
            required:
            - version
            - runs
            - written
            - data
            properties:
              version:
                description: The version of the format of data.
                type: integer
                format: int64
              runs:
                description: How many runs it has. A run that goes on may be in several RunLogs.
                type: integer
                format: int64
              written:
                description: When it last grew. It is deleted 90 days after that, or sooner for room.
                type: string
                format: date-time
              data:
                description: A JSON array with an array for each run, compressed with zlib, in base64.
                type: string
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shareusages.closeranks.dev
  labels:
    app.kubernetes.io/name: closeranks
spec:
  group: closeranks.dev
  scope: Cluster
  names:
    kind: ShareUsage
    plural: shareusages
    singular: shareusage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: What each team's share owns, uses and waits for. closeranks keeps one, named cluster, while its policies define a Share. `closeranks shares` prints it.
        type: object
        required:
        - status
        properties:
          status:
            description: It may be a second or two behind the scheduler.
            type: object
            required:
            - shares
            properties:
              shares:
                description: One entry for each Share. All figures are in accelerators.
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The Share's name. Empty for the work that is in no share.
                      type: string
                    owned:
                      description: What the share comes to on today's nodes.
                      type: integer
                      format: int64
                    used:
                      description: What its bound pods hold.
                      type: integer
                      format: int64
                    borrowed:
                      description: The part of that which is above what it owns.
                      type: integer
                      format: int64
                    waiting:
                      description: What its work that waits asks for.
                      type: integer
                      format: int64
                    limit:
                      description: The most that it may use, if it has a limit.
                      type: integer
                      format: int64
                    weight:
                      description: Its part of the idle accelerators.
                      type: number
                    instanceTypes:
                      description: The fleet's instance types that it covers.
                      type: array
                      items:
                        type: string
                    namespaces:
                      description: The enabled namespaces whose work can be in it.
                      type: array
                      items:
                        type: string
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fitqueries.closeranks.dev
  labels:
    app.kubernetes.io/name: closeranks
spec:
  group: closeranks.dev
  scope: Namespaced
  names:
    kind: FitQuery
    plural: fitqueries
    singular: fitquery
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: GPUs
      type: integer
      jsonPath: .spec.gpus
    - name: User
      type: string
      jsonPath: .spec.user
    schema:
      openAPIV3Schema:
        description: A FitQuery asks whether a Job would start now in its namespace, and else when. `closeranks fits` creates it, reads the answer and deletes it. It reserves nothing.
        type: object
        required:
        - spec
        properties:
          spec:
            description: The Job that is asked about.
            type: object
            properties:
              gpus:
                description: Its accelerators in all. Without it, a range of sizes is answered.
                type: integer
                format: int64
              gpusPerPod:
                description: Those of each pod. Without it, the Job has the fewest pods that will do.
                type: integer
                format: int64
              timeLimitSeconds:
                description: Its time limit. Without it, the policy's.
                type: integer
                format: int64
              level:
                description: As in the annotation closeranks.dev/level.
                type: string
              instanceType:
                description: The only instance type that it may run on.
                type: string
              tolerations:
                description: The keys of the taints that it tolerates, besides its accelerator's.
                type: array
                items:
                  type: string
              labels:
                description: Of the Job and its pods, for policies and shares to match.
                type: object
                additionalProperties:
                  type: string
              priority:
                description: Of its pods.
                type: integer
                format: int64
              priorityClassName:
                description: Of its pods.
                type: string
              preemptionPolicy:
                description: Of its pods.
                type: string
              user:
                description: Who would submit it.
                type: string
              groups:
                description: That user's groups.
                type: array
                items:
                  type: string
          status:
            description: The answer of closeranks.
            type: object
            properties:
              sizes:
                description: The answer for each size.
                type: array
                items:
                  type: object
                  required:
                  - gpus
                  - pods
                  - gpusPerPod
                  - reason
                  - message
                  properties:
                    gpus:
                      description: The Job's accelerators in all.
                      type: integer
                      format: int64
                    pods:
                      description: The number of its pods.
                      type: integer
                      format: int64
                    gpusPerPod:
                      description: The accelerators of each.
                      type: integer
                      format: int64
                    startsNow:
                      description: Whether it would start without waiting for other work to finish.
                      type: boolean
                    expectedStart:
                      description: When it would start, where time limits tell.
                      type: string
                      format: date-time
                    position:
                      description: The place that it would have in the queue, from 1.
                      type: integer
                      format: int64
                    timeLimitSeconds:
                      description: The time limit that it would have.
                      type: integer
                      format: int64
                    longestLimitSeconds:
                      description: The longest time limit with which it would start now.
                      type: integer
                      format: int64
                    reason:
                      description: Free, Backfill, Move, Reclaim or Preemption if it would start now. Else NoRoom, KeptRoom, Quota, ShareLimit, NeverFits or Denied.
                      type: string
                    message:
                      description: The reason, in words.
                      type: string
              largestNow:
                description: The accelerators of the largest such Job that was found to start now.
                type: integer
                format: int64
              error:
                description: Why there is no answer.
                type: string
---
# Whoever may edit a namespace's workloads may hold, resume and requeue them, and ask what fits.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks-edit
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [closeranks.dev]
    resources: [controls]
    verbs: [create, delete]
  - apiGroups: [closeranks.dev]
    resources: [fitqueries]
    verbs: [create, get, delete]
---
# Whoever may view a namespace may read its Gangs, RunLogs and Controls. `edit` and `admin` include `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks-view
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [closeranks.dev]
    resources: [gangs, runlogs, controls]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
rules:
  # The capacity index, and the nodes that volumes tie pods to.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities]
    verbs: [list, watch]
  # The devices on each node, and who has them.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  # Whether a quota lets all of a gang's pods be created.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # Each gang's state, for its users and for the next leader.
  - apiGroups: [closeranks.dev]
    resources: [gangs]
    verbs: [list, watch, create, patch, delete]
  # The figures of each share, for `closeranks shares`.
  - apiGroups: [closeranks.dev]
    resources: [shareusages]
    verbs: [list, create, patch, delete]
  # The record of runs.
  - apiGroups: [closeranks.dev]
    resources: [runlogs]
    verbs: [get, list, create, patch, delete]
  # Answering `hold`, `resume`, `top`, `requeue` and `fits`.
  - apiGroups: [closeranks.dev]
    resources: [controls, fitqueries]
    verbs: [list, watch, patch, delete]
  # Stopping a notebook at its `maxRuntime`.
  - apiGroups: [kubeflow.org]
    resources: [notebooks]
    verbs: [patch]
  # Releasing a gang, regrouping one, and saying why one waits.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Nominating a preemptor's pods. Under `regroup`, also failing and removing pods on dead nodes.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Those, and bare Pods at their `maxRuntime`.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  # Clearing the start time of a Job that closeranks has suspended.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  # A gang's size, and writing its domain back. A CronJob has no gang: its Jobs do.
  - apiGroups: [batch]
    resources: ["jobs"]
    verbs: [list, watch, patch]
  - apiGroups: [apps]
    resources: ["deployments","statefulsets"]
    verbs: [list, watch, patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: ["jobsets"]
    verbs: [list, watch, patch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: ["leaderworkersets"]
    verbs: [list, watch, patch]
  - apiGroups: [kubeflow.org]
    resources: ["pytorchjobs","mpijobs"]
    verbs: [list, watch, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: ["trainjobs"]
    verbs: [list, watch, patch]
  - apiGroups: [ray.io]
    resources: ["rayjobs","rayclusters","rayservices"]
    verbs: [list, watch, patch]
  - apiGroups: [batch.volcano.sh]
    resources: ["jobs"]
    verbs: [list, watch, patch]
  # A topology source.
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  # For gang schedulers that need a PodGroup made for them.
  - apiGroups: [scheduling.x-k8s.io, scheduling.run.ai]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch]
  # Volcano's own, whose minimum must follow a workload's size.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, patch]
  # Whether Kueue can place a queue's gangs or only grants their quota, and whom it has preempted for.
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors, topologies, workloads]
    verbs: [list, watch]
  # The level and the least size of Kubernetes' own gangs.
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  # A TrainJob's pods are described by its runtime.
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes]
    verbs: [list, watch]
  # Which namespaces are enabled.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [closeranks]
    verbs: [list, watch]
  # Keeping caBundle right.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [closeranks]
    verbs: [get, patch]
---
# For `closeranks shares`. It shows every team, so it takes a ClusterRoleBinding, of this role or `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: closeranks-shares
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [closeranks.dev]
    resources: [shareusages]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: closeranks
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: closeranks
subjects:
  - kind: ServiceAccount
    name: closeranks
    namespace: "closeranks-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: closeranks
  namespace: "closeranks-system"
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
rules:
  # RBAC can't limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [closeranks]
    verbs: [get, update]
  # Topology sources.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  # Where gangs have failed first, for probation.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [closeranks-node-failures]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [closeranks-tls]
    verbs: [get, update]
---
# Cluster Autoscaler's status, and nothing else in its namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: closeranks-autoscaler-status
  namespace: kube-system
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
rules:
  # With a name, these verbs need the field selector `metadata.name`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: closeranks
  namespace: "closeranks-system"
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: closeranks
subjects:
  - kind: ServiceAccount
    name: closeranks
    namespace: "closeranks-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: closeranks-autoscaler-status
  namespace: kube-system
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: closeranks-autoscaler-status
subjects:
  - kind: ServiceAccount
    name: closeranks
    namespace: "closeranks-system"
---
apiVersion: v1
kind: Service
metadata:
  name: closeranks
  namespace: "closeranks-system"
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  selector:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/component: server
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: closeranks
  namespace: "closeranks-system"
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: closeranks
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/name: closeranks
    spec:
      serviceAccountName: closeranks
      # The drain, then up to 10 s for reviews in flight, then handing over the Lease.
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: closeranks
              app.kubernetes.io/component: server
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: closeranks
              app.kubernetes.io/component: server
      containers:
        - name: closeranks
          args:
            - serve
            - --listen=:8443
            - --namespace=closeranks-system
            - --policies=/etc/closeranks/policies
            - --probe-webhooks
            - --cert-secret=closeranks-tls
            - --service=closeranks
            - --webhook-configuration=closeranks
            - --no-capacity-blocks
            - --reserve-after=5m
            - --queue-order=fair
            - --drain-seconds=10
            - --log-level=info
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
      volumes:
        - name: policies
          configMap:
            name: "closeranks-policies"
            optional: true
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: closeranks
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
webhooks:
  - name: workloads.closeranks.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: closeranks
        namespace: "closeranks-system"
        path: /mutate
        port: 443
    failurePolicy: Ignore
    matchPolicy: Equivalent
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, "closeranks-system"]
      matchLabels:
        closeranks.dev/enabled: "true"
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: changes-what-we-read
        expression: >-
          request.operation != 'UPDATE' || request.resource.resource == 'pods'
          || object.?spec != oldObject.?spec
          || object.metadata.?labels != oldObject.metadata.?labels
          || object.metadata.?annotations != oldObject.metadata.?annotations
          || ('closeranks.dev/requeued' in object.metadata.?annotations.orValue({})
          && object.metadata.?finalizers == oldObject.metadata.?finalizers)
    rules:
      - apiGroups: ["batch"]
        apiVersions: ["v1"]
        resources: ["jobs","cronjobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["apps"]
        apiVersions: ["v1"]
        resources: ["deployments","statefulsets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["jobset.x-k8s.io"]
        apiVersions: ["*"]
        resources: ["jobsets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["leaderworkerset.x-k8s.io"]
        apiVersions: ["*"]
        resources: ["leaderworkersets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["kubeflow.org"]
        apiVersions: ["*"]
        resources: ["pytorchjobs","mpijobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["trainer.kubeflow.org"]
        apiVersions: ["*"]
        resources: ["trainjobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["ray.io"]
        apiVersions: ["*"]
        resources: ["rayjobs","rayclusters","rayservices"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["batch.volcano.sh"]
        apiVersions: ["*"]
        resources: ["jobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  - name: bare-pods.closeranks.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: closeranks
        namespace: "closeranks-system"
        path: /mutate
        port: 443
    failurePolicy: Ignore
    matchPolicy: Equivalent
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, "closeranks-system"]
      matchLabels:
        closeranks.dev/enabled: "true"
    reinvocationPolicy: IfNeeded
    # The API server converts a whole pod to evaluate a condition, and a selector spares it that.
    # A bare Pod with one of these labels is decided by one of the next two webhooks.
    objectSelector:
      matchExpressions:
        - key: pod-template-hash
          operator: DoesNotExist
        - key: controller-revision-hash
          operator: DoesNotExist
        - key: batch.kubernetes.io/controller-uid
          operator: DoesNotExist
    matchConditions:
      - name: has-no-owner
        expression: size(object.metadata.?ownerReferences.orValue([])) == 0
    rules:
      - apiGroups: [""]
        apiVersions: ["v1"]
        resources: ["pods"]
        operations: [CREATE]
        scope: Namespaced
  # These two come last, to see the label that a bare Pod has just been given.
  # They are never strict: a pod without its gate or its preferences still runs.
  - name: gang-pods.closeranks.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: closeranks
        namespace: "closeranks-system"
        path: /mutate-pod
        port: 443
    failurePolicy: Ignore
    matchPolicy: Equivalent
    timeoutSeconds: 3
    sideEffects: None
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, "closeranks-system"]
      matchLabels:
        closeranks.dev/enabled: "true"
    reinvocationPolicy: IfNeeded
    objectSelector:
      matchExpressions:
        - key: closeranks.dev/gang
          operator: Exists
    rules:
      - apiGroups: [""]
        apiVersions: ["v1"]
        resources: ["pods"]
        operations: [CREATE]
        scope: Namespaced
  - name: single-pods.closeranks.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: closeranks
        namespace: "closeranks-system"
        path: /mutate-pod
        port: 443
    failurePolicy: Ignore
    matchPolicy: Equivalent
    timeoutSeconds: 3
    sideEffects: None
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, "closeranks-system"]
      matchLabels:
        closeranks.dev/enabled: "true"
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
          ['pod-template-hash', 'controller-revision-hash', 'batch.kubernetes.io/controller-uid'].exists(key,
          key in object.metadata.?labels.orValue({})) ||
          size(object.spec.?resourceClaims.orValue([])) > 0 ||
          (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?requests.orValue({}).exists(name, c.resources.requests[name] != '0'
          && name.matches(r'^(nvidia\.com/(p?gpu|gpu[.-].*|mig-.*)|amd\.com/(gpu|[sdtqc]px_nps[0-9]+)|aws\.amazon\.com/neuron(device)?|google\.com/tpu|habana\.ai/gaudi|gpu\.intel\.com/(i915|xe)|huawei\.com/Ascend.*|(alibabacloud|aliyun)\.com/gpu-count|volcano\.sh/vgpu-number|aws\.amazon\.com/neuroncore|deviceclass\.resource\.kubernetes\.io/.*)$')))
    rules:
      - apiGroups: [""]
        apiVersions: ["v1"]
        resources: ["pods"]
        operations: [CREATE]
        scope: Namespaced
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: closeranks
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
webhooks:
  - name: validate.closeranks.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: closeranks
        namespace: "closeranks-system"
        path: /validate
        port: 443
    failurePolicy: Ignore
    matchPolicy: Equivalent
    timeoutSeconds: 3
    sideEffects: None
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, "closeranks-system"]
      matchLabels:
        closeranks.dev/enabled: "true"
    matchConditions:
      - name: changes-what-we-read
        expression: >-
          request.operation != 'UPDATE' || request.resource.resource == 'pods'
          || object.?spec != oldObject.?spec
          || object.metadata.?labels != oldObject.metadata.?labels
          || object.metadata.?annotations != oldObject.metadata.?annotations
          || ('closeranks.dev/requeued' in object.metadata.?annotations.orValue({})
          && object.metadata.?finalizers == oldObject.metadata.?finalizers)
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
      - apiGroups: ["batch"]
        apiVersions: ["v1"]
        resources: ["jobs","cronjobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["apps"]
        apiVersions: ["v1"]
        resources: ["deployments","statefulsets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["jobset.x-k8s.io"]
        apiVersions: ["*"]
        resources: ["jobsets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["leaderworkerset.x-k8s.io"]
        apiVersions: ["*"]
        resources: ["leaderworkersets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["kubeflow.org"]
        apiVersions: ["*"]
        resources: ["pytorchjobs","mpijobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["trainer.kubeflow.org"]
        apiVersions: ["*"]
        resources: ["trainjobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["ray.io"]
        apiVersions: ["*"]
        resources: ["rayjobs","rayclusters","rayservices"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: ["batch.volcano.sh"]
        apiVersions: ["*"]
        resources: ["jobs"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      # Each of these could carry a hardware tier's toleration.
      - apiGroups: ["apps"]
        apiVersions: ["v1"]
        resources: ["replicasets","daemonsets"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: ["v1"]
        resources: ["replicationcontrollers","pods"]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      # A workload that breaks a rule may not grow, which `kubectl scale` would else let it.
      - apiGroups: ["apps"]
        apiVersions: ["v1"]
        resources: ["deployments/scale","statefulsets/scale"]
        operations: [UPDATE]
        scope: Namespaced
      - apiGroups: ["leaderworkerset.x-k8s.io"]
        apiVersions: ["*"]
        resources: ["leaderworkersets/scale"]
        operations: [UPDATE]
        scope: Namespaced
  # Only for the dry runs by which the replicas and `doctor` test that the API server reaches us.
  # It fails closed, so that they are told the cause. No real write matches it.
  - name: probe.closeranks.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: closeranks
        namespace: "closeranks-system"
        path: /validate
        port: 443
    failurePolicy: Fail
    timeoutSeconds: 3
    sideEffects: None
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "closeranks-system"
    objectSelector:
      matchLabels:
        closeranks.dev/webhook-probe: "true"
    matchConditions:
      - name: is-a-dry-run
        expression: request.?dryRun.orValue(false)
    rules:
      - apiGroups: ["coordination.k8s.io"]
        apiVersions: ["*"]
        resources: ["leases"]
        operations: [CREATE]
        scope: Namespaced
---
# The API server checks this itself, so it holds while closeranks is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: closeranks-controls
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [closeranks.dev]
        apiVersions: ["*"]
        resources: [controls]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    # closeranks, the garbage collector and the namespace controller pass as administrators do.
    - name: is-a-tenant
      expression: >-
        !authorizer.group('closeranks.dev').resource('controls')
        .check({'CREATE': 'create', 'UPDATE': 'patch', 'DELETE': 'delete'}[request.operation])
        .allowed()
  variables:
    - name: spec
      expression: "(request.operation == 'CREATE' ? object : oldObject).spec"
  validations:
    - expression: "!variables.spec.?administrator.orValue(false) && variables.spec.action != 'Top'"
      reason: Forbidden
      message: >-
        Only someone who may do so in every namespace may put work first, or write or delete an
        administrator's Control.
    - expression: >-
        request.operation == 'DELETE'
        || request.operation == 'CREATE' && variables.spec.user == request.userInfo.username
      reason: Forbidden
      message: A Control names the user who creates it, and can't be edited.
---
# A new leader believes the room that a Gang reserves, and a wildcard Role would let a tenant write it,
# or erase what they have used.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: closeranks-gangs
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [closeranks.dev]
        apiVersions: ["*"]
        resources: [gangs, runlogs]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    # The garbage collector and the namespace controller have their rights in every namespace too.
    - expression: >-
        authorizer.group('closeranks.dev').resource(request.resource.resource)
        .check({'CREATE': 'create', 'UPDATE': 'patch', 'DELETE': 'delete'}[request.operation])
        .allowed()
      reason: Forbidden
      message: >-
        Only closeranks, or someone who may do so in every namespace, may write a Gang or a RunLog.
        To change or remove a Gang, change or delete its workload.
---
# The API server checks this itself, so it costs no call and holds while closeranks is down.
# It converts both pods once for a policy's matchConditions, and three times more if they match.
# So this is one policy, and it matches only what it is likely to deny.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: closeranks
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, "closeranks-system"]
      matchLabels:
        closeranks.dev/enabled: "true"
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["v1"]
        resources: ["pods"]
        operations: [UPDATE]
        scope: Namespaced
  matchConditions:
    - name: is-a-tenants-edit-of-our-keys
      expression: >-
        (object.spec.?schedulingGates != oldObject.spec.?schedulingGates
        || object.metadata.?labels[?'closeranks.dev/gang'] != oldObject.metadata.?labels[?'closeranks.dev/gang']
        || ['closeranks.dev/placement', 'closeranks.dev/host', 'closeranks.dev/partition', 'closeranks.dev/submitter'].exists(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))
        && !authorizer.group('').resource('pods').check('patch').allowed()
  variables:
    - name: waitsInAGang
      expression: >-
        !has(oldObject.spec.nodeName)
        && ('closeranks.dev/gang' in oldObject.metadata.?labels.orValue({})
        || 'closeranks.dev/gang' in object.metadata.?labels.orValue({}))
    - name: keepsTheGate
      expression: >-
        object.spec.?schedulingGates.orValue([]).exists(g, g.name == 'closeranks.dev/gang')
        == oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name == 'closeranks.dev/gang')
    - name: keepsThePlace
      expression: >-
        object.metadata.?labels[?'closeranks.dev/gang'] == oldObject.metadata.?labels[?'closeranks.dev/gang']
        && ['closeranks.dev/placement', 'closeranks.dev/host', 'closeranks.dev/partition'].all(key,
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
  validations:
    - expression: >-
        !variables.waitsInAGang || variables.keepsTheGate && variables.keepsThePlace
      reason: Forbidden
      message: >-
        Only closeranks, or someone who may patch pods in every namespace, may release a gang's pod
        or change its place. The workload's Events say what it waits for.
    # No webhook is called when a pod's annotations are edited.
    - expression: >-
        object.metadata.?annotations[?'closeranks.dev/submitter']
        == oldObject.metadata.?annotations[?'closeranks.dev/submitter']
      reason: Forbidden
      message: The annotation closeranks.dev/submitter says who created the pod, and can't be changed.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: closeranks-controls
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: closeranks-controls
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: closeranks-gangs
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: closeranks-gangs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: closeranks
  labels:
    app.kubernetes.io/name: closeranks
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: closeranks
  validationActions: [Deny]
