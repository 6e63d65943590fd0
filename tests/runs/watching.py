"""Pods' lives, played to replicas that record them, in virtual time."""

import math
from datetime import UTC, datetime
from functools import partial

import msgspec

from tests import builders
from tests.admission.site import Site
from webhook import keys
from webhook.capacity.records import decode_pod
from webhook.controllers.origins import origin
from webhook.runs.pods import PodRuns
from webhook.runs.record import pack, unpack
from webhook.runs.recorder import Recorder

NODES = builders.leaves({"a": 2, "b": 2})


def stamp(seconds):
    return datetime.fromtimestamp(int(seconds), UTC).isoformat()


class Replica:
    def __init__(self, cluster):
        context = Site(NODES).context
        self.index = context.fleet.pods
        kinds = context.policies.kinds
        self.pods = PodRuns(
            context.fleet, partial(origin, context), lambda: kinds, (), lambda: cluster.now
        )
        for pod in cluster.pods.values():
            self.see(pod)

    def see(self, pod):
        raw = msgspec.json.encode(pod)
        self.index.put(record := decode_pod(raw))
        self.pods.saw(record, lambda: raw)


class Cluster:
    """Its first replica leads."""

    def __init__(self, now=1_000_000):
        self.now, self.pods, self.log = now, {}, []
        self.replicas = [Replica(self), Replica(self)]
        self._lead(self.now)

    def bind(self, name, *, job=None, gang=True, on="a-00", gpus=8, waited=0):
        labels = {keys.GANG: f"job-{job}"} if job and gang else None
        pod = builders.pod(name, namespace="team", on=on, gpus=gpus, labels=labels)
        pod["metadata"] |= {"uid": name, "creationTimestamp": stamp(self.now - waited)}
        if job:
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "controller": True}
            pod["metadata"]["ownerReferences"] = [owner]
        bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(self.now)}
        self.pods[name] = pod | {"status": {"phase": "Running", "conditions": [bound]}}
        self._show(name)

    def finish(self, name, phase="Succeeded"):
        ended = {"state": {"terminated": {"finishedAt": stamp(self.now)}}}
        self.pods[name]["status"] |= {"phase": phase, "containerStatuses": [ended]}
        self._show(name)

    def terminate(self, name, disruption=None):
        grace = {"deletionTimestamp": stamp(self.now + 30), "deletionGracePeriodSeconds": 30}
        self.pods[name]["metadata"] |= grace
        if disruption:
            target = {"type": "DisruptionTarget", "status": "True", "reason": disruption}
            self.pods[name]["status"]["conditions"].append(target)
        self._show(name)

    def remove(self, name):
        del self.pods[name]
        for replica in self.replicas:
            replica.pods.gone(name)
            replica.index.remove(name)

    def wait(self, seconds):
        self.now += seconds
        for replica in self.replicas:
            replica.pods.forget_old()

    def flush(self):
        pods = self.replicas[0].pods
        changed, pods.changed = pods.changed, {}
        for pod in sorted(changed.values(), key=lambda each: each.start):
            self.recorder.note(pod)
        self.log.append(pack([run for run, _ in self.recorder.take(10**6)]))

    def change_leader(self):
        self.replicas = [*self.replicas[1:], Replica(self)]
        self._lead(self.now)

    def stop(self):
        self.replicas, self._stopped_at = [], self.now

    def start(self):
        self.replicas = [Replica(self), Replica(self)]
        self._lead(self._stopped_at)

    def ended(self):
        """Every entry that ends a run, so one that was doubled is there twice."""
        self.flush()
        return [run for packed in self.log for run in unpack(packed) if run.outcome]

    def _lead(self, unwatched_since):
        pods = self.replicas[0].pods
        pods.changed, self.recorder = {}, Recorder(pods.by_uid.values())
        for number, packed in enumerate(self.log):
            for run in unpack(packed):
                self.recorder.read(run, number)
        list(self.recorder.take_over(unwatched_since=unwatched_since, pruned_until=-math.inf))

    def _show(self, name):
        for replica in self.replicas:
            replica.see(self.pods[name])
