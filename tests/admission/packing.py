"""Reads the preferences of a packed pod."""

from tests.admission.site import (
    HOSTNAME,
    PREFERRED,
)
from tests.builders import pod


def terms(made):
    return made["spec"].get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED, [])


def preferences(made, key=HOSTNAME, operator="In"):
    """The values of each such term, the heaviest first."""
    heaviest = sorted(terms(made), key=lambda term: -term["weight"])
    firsts = (term["preference"]["matchExpressions"][0] for term in heaviest)
    return [each["values"] for each in firsts if (each["key"], each["operator"]) == (key, operator)]


def using(site, **gpus):
    hosts = {name.replace("_", "-"): count for name, count in gpus.items()}
    return site.add(*(pod(f"on-{host}", on=host, gpus=count) for host, count in hosts.items()))
