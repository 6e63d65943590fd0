"""Policies and a fleet to put workloads to, and plain ways to read the answer."""

import json
from copy import deepcopy

from tests.builders import INSTANCE_TYPE, LAYER_3, pod
from tests.policy_sets import loaded
from webhook.admission.context import Context
from webhook.admission.decide import decide, review
from webhook.admission.picks import RecentPicks
from webhook.admission.request import Request
from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import add_object
from webhook.workloads.kinds import Kinds

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
GANG = "closeranks.dev/gang"
HOSTNAME = "kubernetes.io/hostname"
ON_P5 = {INSTANCE_TYPE: "p5.48xlarge"}
JOB_SPEC = {"kind": "jobs.batch", "role": "pods", "key": LAYER_3, "strategy": "best-fit"}
TENANT = {"username": "ada", "groups": ["system:authenticated"]}
NEW_YEAR_2030 = 1_893_456_000.0


class Site:
    """With `nodes` of None it is offline. With `remembers`, it keeps recent picks."""

    def __init__(self, nodes=None, *policies, remembers=False):
        self.now = NEW_YEAR_2030
        self.context = Context(loaded(*policies), clock=lambda: self.now)
        self.context.picks = RecentPicks() if remembers else None
        if nodes is not None:
            self.fleet = self.context.fleet = Fleet.under(self.context.policies)
            self.add(*nodes)

    def add(self, *objects):
        for obj in objects:
            add_object(self.fleet, obj)
        return self

    def fill(self, *nodes):
        return self.add(*(pod(f"busy-{name}", on=name) for name in nodes))

    def admit(self, obj, old=None, *, namespace="team", user=TENANT, dry_run=False):
        operation = "UPDATE" if old else "CREATE"
        request = Request(obj, namespace, operation, old, dry_run, user)
        return Outcome(decide(request, self.context), obj)

    def validate(self, obj, old=None, *, namespace="team", user=TENANT):
        request = Request(obj, namespace, "UPDATE" if old else "CREATE", old, user=user)
        return Outcome(review(request, self.context), obj)

    def store(self, obj, old=None, **request):
        """The object as both webhooks let it be stored, to be edited freely."""
        outcome = self.admit(obj, old, **request)
        assert not outcome.denied, outcome.text
        assert not self.validate(outcome.object, old, **request).denied
        return json.loads(json.dumps(outcome.object))


class Outcome:
    def __init__(self, decision, sent):
        self.decision = decision
        self.object = decision.object
        self.changed = decision.object != sent
        self.denied = [finding.rule for finding in decision.denials]
        self.warned = [finding.rule for finding in decision.warnings]
        self.text = "\n".join(finding.text for finding in decision.findings)

    def note(self, name):
        return self.object["metadata"].get("annotations", {}).get(f"closeranks.dev/{name}")

    @property
    def templates(self):
        return templates(self.object)

    @property
    def template(self):
        """The last one, which is the workers' in every sample."""
        return list(self.templates.values())[-1]

    def affinity(self, relation, strength):
        return self.template["spec"].get("affinity", {}).get(relation, {}).get(strength, [])

    @property
    def required(self):
        return [term["topologyKey"] for term in self.affinity("podAffinity", REQUIRED)]

    @property
    def preferred(self):
        terms = self.affinity("podAffinity", PREFERRED)
        return [term["podAffinityTerm"]["topologyKey"] for term in terms]

    @property
    def soft_pins(self):
        return [_values(term["preference"]) for term in self.affinity("nodeAffinity", PREFERRED)]

    @property
    def hard_pins(self):
        required = self.affinity("nodeAffinity", REQUIRED) or {"nodeSelectorTerms": []}
        return [_values(term) for term in required["nodeSelectorTerms"]]

    @property
    def gang_spec(self):
        """What the scheduler is told, or None if the pods will not be gated."""
        notes = self.template.get("metadata", {}).get("annotations", {})
        text = notes.get("closeranks.dev/placement")
        return text and {"strategy": "best-fit"} | json.loads(text)


def _values(term):
    return {e["key"]: ",".join(e["values"]) for e in term.get("matchExpressions", [])}


def templates(obj):
    return {role.name: role.template for role in Kinds().read(obj).roles}


def edited(obj, path, value):
    """A copy with one field set. `path` is dotted, or a tuple where a key has dots."""
    result = holder = deepcopy(obj)
    *way, last = path.split(".") if isinstance(path, str) else path
    for step in way:
        holder = holder[int(step)] if isinstance(holder, list) else holder.setdefault(step, {})
    holder[last] = value
    return result


def with_setting(obj, name, value):
    return edited(obj, ("metadata", "annotations", f"closeranks.dev/{name}"), value)


def owned(obj, api_version, kind):
    owner = {"apiVersion": api_version, "kind": kind, "name": "top", "uid": "1", "controller": True}
    return edited(obj, "metadata.ownerReferences", [owner])


def account(namespace, name):
    return {"username": f"system:serviceaccount:{namespace}:{name}", "groups": []}


def pod_term(key, **selector):
    return {"topologyKey": key, "labelSelector": {"matchLabels": selector or {"app": "train"}}}


def together(key, *, required=True, **selector):
    term = pod_term(key, **selector)
    terms = (
        {REQUIRED: [term]} if required else {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}
    )
    return {"podAffinity": terms}


def apart(key, **selector):
    return {"podAntiAffinity": {REQUIRED: [pod_term(key, **selector)]}}


def spread(key, when="DoNotSchedule", **selector):
    return [{"maxSkew": 1, "whenUnsatisfiable": when, **pod_term(key, **selector)}]


def one_of(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def on_nodes(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}
