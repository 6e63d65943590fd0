"""A workload as it is stored, and what the scheduler is told of it later."""

from tests.admission.site import Site
from tests.builders import leaves
from webhook.admission.current_spec import current_spec

NODES = leaves({"a": 4, "b": 4})


def stored(workload, *policies):
    return Site(NODES, *policies).store(workload)


def now(workload, *policies):
    context = Site(None, *policies).context
    return current_spec(context.policies.kinds.read(workload), "team", context)
