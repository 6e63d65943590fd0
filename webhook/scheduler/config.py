"""Every timing of the scheduler, with its reason, and the settings of `serve`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

# Gathering a gang's pods
MOMENT_SECONDS = 2.0  # for a controller's next batch of pods, or for a workload's new size
SETTLE_SECONDS = 15.0  # a gang that has had no new pod for so long will get no more
REPLACEMENT_SECONDS = 660.0  # a Job may take ten minutes to replace a pod
NEXT_STAGE_SECONDS = 300.0  # less than for a replacement, as no pod has shown that one will come
RECREATE_SECONDS = 60.0  # for a controller to make again the pods that we have evicted

# Changes of nodes
RELABEL_SECONDS = 2.0  # nodes are relabelled one at a time
NODE_RETURN_SECONDS = 60.0  # for a node that is replaced, or whose device plugin restarts
UNREACHABLE_SECONDS = 40.0  # as the node controller waits: a node may be back at once
NODE_LABEL_SECONDS = 60.0  # a new node that has no topology by then will never have one
LONGEST_NODE_REQUEST_BACK_OFF_SECONDS = 6 * 3600.0  # a cloud's capacity changes by the hour

# Waiting in the queue
RESERVE_AFTER_SECONDS = 300.0  # most waits end sooner, without any room standing idle
AGEING_SECONDS = 3600.0  # until what a namespace holds no longer counts against its oldest gang
# How long each accelerator of kept room may be likely to stand idle: this, and a share of the
# gang's wait. Behind time limits the share is larger, since they are a bound, work mostly ends well
# before them, and short work may borrow the room. Without them, idle room is a gamble.
IDLE_SECONDS, IDLE_SHARE, IDLE_SHARE_BY_LIMITS = 1800.0, 1 / 48, 0.5
LEAST_GUESS_SECONDS = 600.0  # that a pod with no limit has left: a new pod's age says nothing
REPLAN_SECONDS = 900.0  # the least between two plans for kept room that no event has outdated
FORECAST_WINDOW_SECONDS = 86_400.0  # a limit further off says little, as in Slurm's bf_window
OVERDUE_SECONDS = 60.0  # so long after its end, a pod is no longer taken to be about to go

# A level that only the packaged default chose
ENDLESS_WAIT_SECONDS = 30.0  # behind pods that never end. It may preempt them meanwhile.
OUT_OF_SERVICE_SECONDS = 900.0  # behind a cordon. A drain and a reboot take less.
JOIN_SECONDS = 60.0  # for room beside the others, as all of them stand idle meanwhile
REVIEW_SECONDS = 60.0  # between two looks at all such gangs, since any pod may change the answer

# Binding a released pod
STUCK_SECONDS = 10.0  # kube-scheduler's longest back-off, so a refusal that lasts is final
UNSCHEDULED_SECONDS = 45.0  # longer than kube-scheduler takes to elect a new leader
DELAYED_BINDING_SECONDS = 300.0  # while the API server fails, victims end or a volume is made
LONGEST_RELEASE_RETRY_SECONDS = 30.0  # as client-go's reflector backs off
SERVING_SECONDS = 30.0  # a service's pod that has run so long may have clients
FIRST_BACK_OFF_SECONDS = 20.0  # after a refused start. Twice the time that it held its room.
LONGEST_BACK_OFF_SECONDS = 600.0  # as the Job controller's

# Stopping work
EVICTION_SECONDS = 120.0  # twice the Job controller's longest pause between two tries at a pod
RESEND_SECONDS = 5.0  # a write that the watch hasn't shown by then is sent again
REFUSED_EVICTION_SECONDS = 60.0  # a budget or an admission rule seldom changes sooner
PREEMPT_AGAIN_SECONDS = 2.0  # the search for victims is too costly to repeat at every event
REGROUP_SECONDS = 300.0  # between two of one gang, so that it gets some work done
ANY_REGROUP_SECONDS = 5.0  # between any two, so that a rack's failure evicts gangs one by one
# Work in borrowed room gets a fifth of its limit more, within these bounds. On Argonne's Theta,
# 95% of the jobs that reach their limit end within 153 s of it.
OVERRUN_SHARE, SHORTEST_OVERRUN_SECONDS, LONGEST_OVERRUN_SECONDS = 0.2, 5.0, 300.0

# Moves
LEAST_GAIN_SECONDS = 300.0  # a restart takes about as long, so a shorter wait is not worth one
MOVE_AGAIN_SECONDS = 4 * 3600.0  # a restart that costs ten minutes then takes 4% at the most
REPLACE_FIRST_SECONDS = 600.0  # for a new replica to be ready, as a Deployment's progress deadline

# Taking work off a node
UNWELL_SECONDS = 120.0  # an agent checks once a minute, and a broken one marks most nodes by then
MOVE_AHEAD_SECONDS = 1800.0  # of a window: enough to replace a replica, and to try again
VACATE_AGAIN_SECONDS = 30.0  # while work has nowhere to go, or a budget protects it

# Reports
TELL_AFTER_SECONDS = 1.0  # a shorter wait is not worth an Event
DIAGNOSE_AGAIN_SECONDS = 30.0  # the free room that a message counts changes with no news of a gang
FIRST_QUIET_SECONDS = 30.0  # between two Events on one wait, whose numbers change all the time
LONGEST_QUIET_SECONDS = 600.0  # that pause grows with the wait, up to this
REMINDER_SECONDS = 3000.0  # the API server forgets an Event after an hour
FORECAST_PAUSE_SECONDS = 2.0  # between two forecasts, so that they take little of the CPU
FORECAST_PAUSE_PER_STEP_SECONDS = 0.02  # and a long one no more of it than a short one
# An expected start that moves by less than both of these is not worth a write.
LEAST_MOVE_SECONDS, LEAST_MOVE_SHARE = 30.0, 0.05

# Of the gangs that compete for the same nodes of one instance type. On public traces, more idled
# the fleet and made nobody's wait shorter.
MOST_GANGS_WITH_KEPT_ROOM = 2
MOST_MOVES = 4  # under way at once, since they all pull images and load state

QueueOrder = Literal["fair", "age"]


@dataclass(frozen=True, slots=True)
class Options:
    reserve_after_seconds: float = RESERVE_AFTER_SECONDS
    queue_order: QueueOrder = "fair"
    held_keys: Callable[[], Collection[str]] = tuple  # levels whose nodes are being relabelled
    reports: bool = True  # Events on waits, and Gang objects
