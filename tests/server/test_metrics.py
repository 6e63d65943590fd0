from tests.server.reviews import sample
from webhook.server.metrics import MAX_RULE_LABELS, Metrics, ProcessState


def test_status_is_read_at_each_scrape():
    status = ProcessState()
    metrics = Metrics(lambda: status)
    assert sample(metrics, "index_age_seconds") is None
    status = ProcessState(
        index_age_seconds=2.5,
        leader=True,
        free_accelerators={"layer-3": 16},
        policy_revision="abc",
        policy_reload_failures=3,
        topology_sources={"slurm": (False, "unreadable")},
    )
    assert sample(metrics, "index_age_seconds") == 2.5
    assert sample(metrics, "leader") == 1
    assert sample(metrics, "free_accelerators", level="layer-3") == 16
    assert sample(metrics, "policy_info", revision="abc") == 1
    assert sample(metrics, "policy_reload_failures_total") == 3
    assert sample(metrics, "topology_source_ready", source="slurm", reason="unreadable") == 0


def test_histogram_buckets_are_cumulative_and_include_their_bound():
    metrics = Metrics()
    for seconds in (5, 6, 1_000_000):
        metrics.gang_placed(seconds)
    bounds = ("1.0", "5.0", "15.0", "+Inf")
    assert [sample(metrics, "gang_wait_seconds_bucket", le=le) for le in bounds] == [0, 1, 2, 3]
    assert sample(metrics, "gang_wait_seconds_sum") == 1_000_011


def test_reviews_are_counted_by_route_and_timed():
    metrics = Metrics()
    for seconds in (0.001, 0.002, 60):
        metrics.answered("mutate", "patched", seconds)
    buckets = (
        sample(metrics, "admission_duration_seconds_bucket", route="mutate", le=le)
        for le in ("0.0005", "0.001", "1.0", "+Inf")
    )
    assert list(buckets) == [0, 1, 2, 3]
    assert sample(metrics, "admission_duration_seconds_sum", route="mutate") == 60.003
    assert sample(metrics, "admission_duration_seconds_count", route="validate") == 0
    assert sample(metrics, "admission_decisions_total", route="mutate", outcome="patched") == 3
    assert sample(metrics, "admission_decisions_total", route="mutate", outcome="denied") == 0


def test_rule_labels_are_bounded():
    metrics = Metrics()
    for number in [*range(MAX_RULE_LABELS + 5), 0]:
        metrics.denied(f"rule-{number}")
    assert sample(metrics, "denials_total", rule="other") == 5
    assert sample(metrics, "denials_total", rule="rule-0") == 2


def test_counts_survive_a_status_that_fails():
    assert b"closeranks_admission_decisions_total" in Metrics(lambda: 1 / 0).render()
