"""Runs `closeranks simulate` on a small history."""

import csv
import json
from pathlib import Path

from click.testing import CliRunner

from tests.builders import leaves, policy
from webhook.cli.main import main

HEADER = "job_id,submission_time,duration,num_gpu,team,priority,limit"
FLEET = leaves({"a": 2, "b": 2})


def inputs(rows, fleet=FLEET, **spec):
    with Path("jobs.csv").open("w") as file:
        csv.writer(file).writerows([HEADER.split(","), *rows])
    Path("fleet.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": fleet}))
    Path("policies").mkdir(exist_ok=True)
    Path("policies/site.yaml").write_text(json.dumps(policy(**spec)))
    return ["simulate", "jobs.csv", "--nodes", "fleet.json", "--policies", "policies"]


def run(*args, exit_code=0):
    result = CliRunner().invoke(main, args, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def simulate(rows, *options, fleet=FLEET, **spec):
    """The summary, and each job's start, end and nodes."""
    args = inputs(rows, fleet, **spec)
    summary = json.loads(run(*args, "--format=json", "--schedule=out.csv", *options).stdout)
    with Path("out.csv").open() as file:
        return summary, {
            row["job_id"]: (float(row["start"]), float(row["end"]), row["nodes"].split())
            for row in csv.DictReader(file)
        }


def starts(rows, *options, **spec):
    return {job: start for job, (start, _, _) in simulate(rows, *options, **spec)[1].items()}
