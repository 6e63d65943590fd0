"""Shares that promise more than the nodes have, or that match the same work."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import combinations, product

from webhook.admission.context import Context
from webhook.admission.findings import Finding, warning
from webhook.capacity.hardware import Hardware
from webhook.policy.base import LabelSelector
from webhook.policy.match import Match
from webhook.policy.shares import Allotment, Share
from webhook.wording import counted, some_of
from webhook.workloads.selectors import are_disjoint


def check_shares(context: Context) -> list[Finding]:
    if context.fleet is None or not context.policies.shares:
        return []
    fleet = Hardware(context.fleet).accelerators
    shares = context.policies.shares
    return [*_unmet(shares, fleet), *_overlaps(context, fleet)]


def _unmet(shares: tuple[Share, ...], fleet: Mapping[str, int]) -> Iterator[Finding]:
    for share in shares:
        types = [name for name in fleet if share.covers(name)]
        if not types and share.spec.instance_types:
            has = some_of([name for name in fleet if name]) or "none"
            message = f"No node with accelerators has an instance type of share {share.name}."
            yield warning("share-too-large", message, remedy=f"The fleet's are: {has}.")
        elif len(types) > 1 and not (
            share.spec.instance_types or share.spec.accelerators.is_percentage
        ):
            message = f"Share {share.name} counts the accelerators of {_named(types)} as alike."
            yield warning("share-mixed-hardware", message)
    allotments = [each for share in shares for each in share.allotments(fleet)]
    groups = {frozenset(each.instance_types) for each in allotments} - {frozenset[str]()}
    said: list[frozenset[str]] = []
    for group in sorted({*groups, frozenset(fleet)}, key=lambda types: (len(types), sorted(types))):
        within = [a for a in allotments if a.owned and _is_within(a, group, fleet)]
        owned, total = sum(each.owned for each in within), sum(fleet[name] for name in group)
        if owned > total and not any(earlier < group for earlier in said):
            said.append(group)
            names = some_of(list(dict.fromkeys(each.share for each in within)))
            where = (
                "the fleet" if len(group) == len(fleet) else f"the fleet's {_named(sorted(group))}"
            )
            promised = f"Shares promise {counted(owned, 'accelerator')} ({names})"
            yield warning("share-too-large", f"{promised}, and {where} has {total}.")


def _is_within(allotment: Allotment, group: frozenset[str], fleet: Mapping[str, int]) -> bool:
    return group.issuperset(allotment.instance_types) and bool(
        allotment.instance_types or not fleet
    )


def _named(types: list[str]) -> str:
    return some_of([name or "nodes with no instance type" for name in types])


def _overlaps(context: Context, fleet: Mapping[str, int]) -> Iterator[Finding]:
    for first, second in combinations(context.policies.shares, 2):
        has_hardware = any(first.covers(name) and second.covers(name) for name in fleet)
        if has_hardware and (where := _common(first.spec.match, second.spec.match, context)):
            message = (
                f"Shares {first.name} and {second.name} can both match a workload in {where}. "
                f"It counts in {first.name} alone, which comes first by name."
            )
            yield warning("share-overlap", message)


def _common(one: Match, other: Match, context: Context) -> str:
    """The namespaces in which one workload could meet both, in words. Empty if there are none."""
    kinds = [{kind.partition(".")[0] for kind in each.kinds} for each in (one, other)]
    if (
        (all(kinds) and kinds[0].isdisjoint(kinds[1]))
        or not _common_names(one.names, other.names)
        or _exclude(one.selector, other.selector)
        or _exclude(one.namespace_selector, other.namespace_selector)
    ):
        return ""
    names = _common_names(one.namespaces, other.namespaces)
    if context.namespaces and (one.namespace_selector or other.namespace_selector):
        known = context.namespaces.items()
        names = [n for n, obj in known if one.covers(n, obj) and other.covers(n, obj)]
    return "any namespace that both select" if names == ["*"] else some_of(names)


def _common_names(one: tuple[str, ...], other: tuple[str, ...]) -> list[str]:
    """The narrower of each two patterns of which one matches the other."""
    pairs = list(product(one or ("*",), other or ("*",)))
    found = [a for a, b in pairs if fnmatchcase(a, b)] + [b for a, b in pairs if fnmatchcase(b, a)]
    return sorted(set(found))


def _exclude(one: LabelSelector | None, other: LabelSelector | None) -> bool:
    return bool(one and other and are_disjoint(one.selector(), other.selector()))
