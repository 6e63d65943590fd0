"""Prometheus metrics. They need no credentials, so no label names a namespace, a person, a node or
a domain."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, product

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from webhook.admission import audit
from webhook.scheduler.shares.usage import ShareUsage

ROUTES = ("mutate", "mutate-pod", "validate")
OUTCOMES = ("unchanged", "patched", "denied", "fault", "shed")
MAX_RULE_LABELS = 200  # rules come and go with policy edits; later ones count as "other"

_BAD_REQUEST_CODES = (400, 403, 404, 405, 408, 413, 415)
_DURATION_BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5)
_WAIT_BOUNDS = (1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 14400.0, 86400.0)
_SHARE_FIGURES = {
    "owned": "Accelerators that a share owns.",
    "used": "Accelerators that a share's bound pods hold.",
    "borrowed": "Accelerators that a share uses above what it owns.",
    "waiting": "Accelerators that a share's waiting work asks for.",
}

log = logging.getLogger(__name__)
disable_created_metrics()  # type: ignore[no-untyped-call]


@dataclass
class ProcessState:
    """The rest of the process at the time of a scrape. None leaves a series out."""

    index_age_seconds: float | None = None
    index_stale: bool = False
    leader: bool = False
    webhooks_reachable: bool | None = None
    gangs_waiting: int = 0
    gang_oldest_wait_seconds: float = 0.0
    # These three are keyed by the level's name.
    free_accelerators: Mapping[str, float] = field(default_factory=dict)
    largest_free_domain_accelerators: Mapping[str, float] = field(default_factory=dict)
    fragmentation_ratio: Mapping[str, float] = field(default_factory=dict)
    scattered_workloads: int = 0
    shares: Sequence[ShareUsage] = ()
    nodes: Mapping[str, int] = field(default_factory=dict)  # by state
    pods_in_windows: int = 0
    policy_revision: str | None = None
    policy_load_ok: bool = True
    policy_reload_failures: int = 0
    certificate_expiry_timestamp_seconds: float | None = None
    # A source's name -> whether it is ready, and one word from a fixed set that says why.
    topology_sources: Mapping[str, tuple[bool, str]] = field(default_factory=dict)


class _Reviews:
    """Plain numbers: one event loop needs none of the locks that the library takes for each."""

    def __init__(self) -> None:
        self._outcomes = dict.fromkeys(product(ROUTES, OUTCOMES), 0)
        self._buckets = {route: [0] * (len(_DURATION_BOUNDS) + 1) for route in ROUTES}
        self._seconds = dict.fromkeys(ROUTES, 0.0)

    def note(self, route: str, outcome: str, seconds: float) -> None:
        self._outcomes[route, outcome] += 1
        self._buckets[route][bisect_left(_DURATION_BOUNDS, seconds)] += 1
        self._seconds[route] += seconds

    def collect(self) -> Iterator[Metric]:
        decisions = CounterMetricFamily(
            "closeranks_admission_decisions",
            "Reviews answered or shed.",
            labels=["route", "outcome"],
        )
        for labels, count in self._outcomes.items():
            decisions.add_metric(labels, count)
        durations = HistogramMetricFamily(
            "closeranks_admission_duration_seconds",
            "From a review's arrival to its answer, time in the queue included.",
            labels=["route"],
        )
        bounds = [*map(str, _DURATION_BOUNDS), "+Inf"]
        for route, counts in self._buckets.items():
            buckets = list(zip(bounds, accumulate(counts), strict=True))
            durations.add_metric([route], buckets, self._seconds[route])
        yield from (decisions, durations)


class Metrics:
    def __init__(self, status: Callable[[], ProcessState] = ProcessState) -> None:
        self._status = status
        self._denying_rules: set[str] = set()
        self.registry = registry = CollectorRegistry()
        counter = partial(Counter, namespace="closeranks", registry=registry)
        registry.register(reviews := _Reviews())
        self.answered = reviews.note
        self._denials = counter(
            "denials", "Denied reviews, once for each rule that denied.", ["rule"]
        )
        self._bad_requests = counter(
            "bad_requests",
            "Calls refused with a 4xx status, or dropped as too slow (408).",
            ["code"],
        )
        self._audited = counter(
            "audit_outcomes",
            "Workloads let through that enforcing would treat otherwise.",
            ["outcome"],
        )
        self._gang_waits = Histogram(
            "closeranks_gang_wait_seconds",
            "How long each placed gang had waited.",
            buckets=_WAIT_BOUNDS,
            registry=registry,
        )
        # Series start at zero, so that rate() sees their first event.
        for code in _BAD_REQUEST_CODES:
            self._bad_requests.labels(code)
        for outcome in audit.OUTCOMES.values():
            self._audited.labels(outcome)
        registry.register(self)
        ProcessCollector(registry=registry)

    def denied(self, rule: str) -> None:
        if len(self._denying_rules) < MAX_RULE_LABELS:
            self._denying_rules.add(rule)
        self._denials.labels(rule if rule in self._denying_rules else "other").inc()

    def audited(self, outcome: str) -> None:
        self._audited.labels(outcome).inc()

    def bad_request(self, code: int) -> None:
        self._bad_requests.labels(code).inc()

    def gang_placed(self, wait_seconds: float) -> None:
        self._gang_waits.observe(wait_seconds)

    def render(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        try:
            yield from _sampled(self._status())
        except Exception:  # the counts are needed most when something else is broken
            log.exception("status could not be read")


def _sampled(status: ProcessState) -> Iterator[Metric]:
    yield _gauge(
        "index_age_seconds",
        "Time since the index was last known to be current.",
        status.index_age_seconds,
    )
    yield _gauge("index_stale", "1 while the index is too old to pick from.", status.index_stale)
    yield _gauge("leader", "1 on the replica that places gangs.", status.leader)
    yield _gauge(
        "webhooks_reachable",
        "1 if the API server reached the webhooks at the last probe.",
        status.webhooks_reachable,
    )
    yield _gauge("gangs_waiting", "Gangs held at the scheduling gate.", status.gangs_waiting)
    yield _gauge(
        "gang_oldest_wait_seconds",
        "The longest wait among the gangs that are held now.",
        status.gang_oldest_wait_seconds,
    )
    yield _gauge_by(
        "free_accelerators",
        "Free accelerators in all domains of a level.",
        "level",
        status.free_accelerators,
    )
    yield _gauge_by(
        "largest_free_domain_accelerators",
        "Free accelerators in the roomiest domain of a level.",
        "level",
        status.largest_free_domain_accelerators,
    )
    yield _gauge_by(
        "fragmentation_ratio",
        "From 0 to 1: how scattered a level's free accelerators are.",
        "level",
        status.fragmentation_ratio,
    )
    yield _gauge(
        "scattered_workloads",
        "Controllers whose accelerator pods run in more than one bottom domain.",
        status.scattered_workloads,
    )
    yield _gauge_by(
        "nodes",
        "Nodes that are unwell, whose marks are ignored, on probation, or in an open window.",
        "state",
        status.nodes,
    )
    yield _gauge(
        "pods_in_windows",
        "Accelerator pods that still run on nodes whose window is open.",
        status.pods_in_windows,
    )
    for figure, meaning in _SHARE_FIGURES.items():
        values = {each.name: getattr(each, figure) for each in status.shares}
        yield _gauge_by(f"share_{figure}_accelerators", meaning, "share", values)
    yield _gauge_by(
        "policy_info",
        "The revision of the policies in force.",
        "revision",
        {status.policy_revision: 1} if status.policy_revision else {},
    )
    yield _gauge("policy_load_ok", "0 while a policy edit is refused.", status.policy_load_ok)
    yield CounterMetricFamily(
        "closeranks_policy_reload_failures",
        "Policy edits that were refused.",
        status.policy_reload_failures,
    )
    yield _gauge(
        "certificate_expiry_timestamp_seconds",
        "When the serving certificate expires.",
        status.certificate_expiry_timestamp_seconds,
    )
    sources = GaugeMetricFamily(
        "closeranks_topology_source_ready",
        "1 while a topology source is usable.",
        labels=["source", "reason"],
    )
    for source, (ready, reason) in status.topology_sources.items():
        sources.add_metric([source, reason], ready)
    yield sources


def _gauge(name: str, meaning: str, value: float | None) -> Metric:
    return GaugeMetricFamily(f"closeranks_{name}", meaning, value=value)


def _gauge_by(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"closeranks_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
