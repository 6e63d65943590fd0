"""Which resources are accelerators, and how much of one a unit of each is."""

import math
import re
from fnmatch import fnmatchcase
from functools import lru_cache

from webhook.workloads.claims import CLASS_RESOURCE_PREFIX, serves_accelerators

# Names, or patterns with `*`, and what a unit is worth. The first that matches counts.
Worths = tuple[tuple[str, float], ...]

NEURON = "aws.amazon.com/neuron"
NEURON_CORE = "aws.amazon.com/neuroncore"

# A partition or a time slice is one too: a pod sees it as a device of its own.
_DEVICE = re.compile(
    r"nvidia\.com/(p?gpu|gpu[.-].*|mig-.*)|amd\.com/(gpu|[sdtqc]px_nps[0-9]+)"
    r"|aws\.amazon\.com/neuron(device)?|google\.com/tpu|habana\.ai/gaudi|gpu\.intel\.com/(i915|xe)"
    r"|huawei\.com/Ascend.*|(alibabacloud|aliyun)\.com/gpu-count|volcano\.sh/vgpu-number"
)
# Every name that can count with no policy. The chart has a copy.
BUILT_IN_PATTERN = (
    f"{_DEVICE.pattern}|{re.escape(NEURON_CORE)}|{re.escape(CLASS_RESOURCE_PREFIX)}.*"
)
# Where devices are shared, a pod asks for these beside the number of devices.
_PART_OF_A_DEVICE = re.compile(r".*[.-](mem|memory|cores?|percentage|ratio)")
ROUNDING_ERROR = 1e-9  # seven sevenths are one


@lru_cache(maxsize=1024)
def worth(resource: str, stated: Worths) -> float:
    """`stated` is what policy says, which comes before what is built in."""
    if "/" not in resource:
        return 0
    for pattern, each in stated:
        if fnmatchcase(resource, pattern):
            return each
    if resource.startswith(CLASS_RESOURCE_PREFIX):
        return int(serves_accelerators(resource.removeprefix(CLASS_RESOURCE_PREFIX)))
    if resource == NEURON_CORE:
        return 1 / 2  # on Trn1 and Inf2. Where nodes can be seen, they tell.
    return int(bool(_DEVICE.fullmatch(resource)) and not _PART_OF_A_DEVICE.fullmatch(resource))


def is_accelerator(resource: str, stated: Worths = ()) -> bool:
    return worth(resource, stated) > 0


def is_known(resource: str, stated: Worths) -> bool:
    """As an accelerator, or as what policy says is none."""
    return worth(resource, stated) > 0 or any(fnmatchcase(resource, each) for each, _ in stated)


@lru_cache(maxsize=4096)
def worth_of(requests: tuple[tuple[str, int], ...], stated: Worths) -> float:
    return sum([needed * worth(resource, stated) for resource, needed in requests])


def whole(accelerators: float) -> int:
    """Rounded up."""
    return max(math.ceil(accelerators - ROUNDING_ERROR), int(accelerators > 0))


@lru_cache(maxsize=4096)
def requested_accelerators(requests: tuple[tuple[str, int], ...], stated: Worths = ()) -> int:
    return whole(worth_of(requests, stated))
