"""KIND/NAME, as kubectl reads it."""

from collections.abc import Sequence

import click

from webhook.explain.names import kind_called
from webhook.workloads.kinds import Kinds
from webhook.workloads.workload import Kind


def named_workload(words: Sequence[str], kinds: Kinds, otherwise: str = "") -> tuple[Kind, str]:
    noun, _, name = "/".join(words).partition("/")
    if not noun or name in ("", ".", "..") or "/" in name:
        raise click.UsageError(f"Name one workload as KIND/NAME, such as job/train.{otherwise}")
    return kind_called(noun, kinds), name
