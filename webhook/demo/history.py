"""A made-up week of jobs for the made-up fleet. Most are small, and the few gangs take most."""

import math
import random
from datetime import datetime, timedelta

_MONDAY = datetime(2026, 3, 2)
_DAYS = 7
# A team, its jobs, their sizes in GPUs, their median hours, and their priority.
_TEAMS = (
    ("research", 24, (32, 64, 64, 96, 128), 14, 0),
    ("vision", 60, (8, 16, 16, 32), 6, 0),
    ("speech", 90, (2, 4, 8, 16), 4, 0),
    ("notebooks", 260, (1, 1, 1, 2), 5, 0),
    ("evals", 66, (1, 4, 8), 0.5, 100),
)


def history() -> str:
    """As CSV. Jobs arrive in working hours, and their owners round their limits up generously."""
    choose, jobs = random.Random(1), []
    for team, count, sizes, hours, priority in _TEAMS:
        for _ in range(count):
            at = _MONDAY + timedelta(choose.randrange(_DAYS), int(choose.triangular(6, 22) * 3600))
            seconds = round(hours * 3600 * choose.lognormvariate(0, 0.6))
            limit = math.ceil(seconds * choose.uniform(1.2, 2.5) / 3600)
            jobs.append((at, seconds, choose.choice(sizes), team, priority, f"{limit}h"))
    rows = [(number, *job) for number, job in enumerate(sorted(jobs), 1)]
    header = ("job_id", "submission_time", "duration", "num_gpu", "team", "priority", "limit")
    return "".join(",".join(map(str, row)) + "\n" for row in (header, *rows))
