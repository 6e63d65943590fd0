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
  annotations:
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
