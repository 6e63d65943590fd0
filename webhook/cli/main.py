"""The `closeranks` command."""

import gc
import os
from importlib import import_module
from typing import Any

import click

from webhook import __version__
from webhook.errors import InputError

# Each is `command` in its module, or has its own name there. They are imported on use, since
# `lint` must not pay for aiohttp.
COMMANDS = {
    "demo": "demo",
    "serve": "serve",
    "mutate": "mutate",
    "lint": "lint",
    "test": "policy_tests",
    "bundle": "bundle",
    "schema": "schema",
    "ui": "ui",
    "explain": "explain",
    "queue": "queue",
    "fits": "fits",
    "shares": "shares",
    "hold": "controls",
    "resume": "controls",
    "top": "controls",
    "requeue": "controls",
    "history": "history",
    "usage": "usage",
    "capacity": "capacity",
    "nodes": "nodes",
    "simulate": "simulate",
    "topology": "topology",
    "certs": "certs",
    "crds": "crds",
    "webhook-config": "webhook_config",
    "doctor": "doctor",
    "release": "release",
}


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or numpy starts an idle one a core
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads every package's files
        # What is imported lives for good. Looking for garbage in it takes a fifth of a short run.
        gc.disable()
        try:
            names = vars(import_module(f"webhook.cli.{COMMANDS[cmd_name]}"))
            command: click.Command = names.get("command") or names[cmd_name]
        finally:
            gc.freeze()
            gc.enable()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(str(error)) from error


@click.group(cls=_Commands, name="closeranks", context_settings={"max_content_width": 100})
@click.version_option(__version__, prog_name="closeranks")
def main() -> None:
    """Keep the ranks of a distributed job close together in the network.

    Exit codes: 0 clean, 1 admission would deny or a policy test failed, 2 bad usage or input.
    """
