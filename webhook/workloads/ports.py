"""The ports that a pod takes on its node: `8080/TCP`, or `8080/TCP@10.0.0.5` for one address."""

from collections.abc import Collection, Iterable

from webhook.workloads.objects import Json, mapping, sequence

_EVERY_ADDRESS = "0.0.0.0"  # kube-scheduler takes `::` for one address


def host_ports(spec: Json) -> tuple[str, ...]:
    sidecars = [
        c for c in sequence(spec, "initContainers") if mapping(c).get("restartPolicy") == "Always"
    ]
    taken = set()
    for container in sequence(spec, "containers") + sidecars:
        for port in map(mapping, sequence(container, "ports")):
            number = port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort"))
            if number:
                address = port.get("hostIP") or _EVERY_ADDRESS
                on = "" if address == _EVERY_ADDRESS else f"@{address}"
                taken.add(f"{number}/{port.get('protocol') or 'TCP'}{on}")
    return tuple(sorted(taken))


def clashing(wanted: Collection[str], held: Iterable[str]) -> list[str]:
    """Those of `held` that keep a pod from one of `wanted`."""
    if not wanted:
        return []
    same = {*wanted, *(port.partition("@")[0] for port in wanted)}
    return [port for port in held if port in same or port.partition("@")[0] in wanted]
