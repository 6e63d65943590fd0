import pytest

from webhook.doctor.versions import judge_karpenter, judge_kubernetes


@pytest.mark.parametrize(
    ("judge", "version", "status"),
    [
        (judge_kubernetes, "v1.30.9", "error"),
        (judge_kubernetes, "v1.31.0", "ok"),
        (judge_kubernetes, "v1.33.4-eks-a737599", "warning"),
        (judge_kubernetes, "v1.34.1+k3s1", "warning"),
        (judge_kubernetes, "v1.34.2-gke.100", "ok"),
        (judge_kubernetes, "v1.35.0", "ok"),
        (judge_karpenter, "1.4.3", "warning"),
        (judge_karpenter, "", "warning"),
        (judge_karpenter, "1.14.0", "ok"),
    ],
)
def test_a_version_with_a_known_bug_gets_a_remedy(judge, version, status):
    finding = judge(version)
    assert (finding.status, bool(finding.remedy)) == (status, status != "ok")
