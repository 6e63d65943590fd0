"""`closeranks demo`."""

import asyncio
import shlex
from contextlib import nullcontext
from pathlib import Path

import click
from rich.text import Text

from webhook.cli import ui
from webhook.documents import refuse_special_file
from webhook.errors import InputError
from webhook.manifests.formats.text import printable

_HISTORY = "jobs.csv"


@click.command()
@click.option(
    "--save",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write the fleet, the workloads and a job history to a folder, for other commands.",
)
@click.option(
    "--ui", "as_page", is_flag=True, help="Show the live page, with jobs coming and going."
)
@ui.page_options
def command(folder: Path | None, as_page: bool, listen: tuple[str, int], no_browser: bool) -> None:
    """See it work, with no cluster.

    Starts the real TLS server on loopback over a made-up fleet, sends it sample workloads, shows
    the answers, and exits. With --ui, it serves the page of `closeranks ui` until Ctrl-C.
    """
    from webhook.demo import tour
    from webhook.demo.history import history
    from webhook.views.screen import show

    if folder:
        _save(tour.inputs() | {_HISTORY: history().encode()}, folder)
    if as_page:
        from webhook.demo.live import DemoSource

        ui.show(nullcontext(DemoSource()), listen, no_browser)
        return
    asyncio.run(tour.run())
    steps = [
        f"cd {shlex.quote(str(folder))}" if folder else "closeranks demo --save demo && cd demo",
        f"closeranks mutate finetune.yaml --nodes {tour.FLEET} --diff",
        f"closeranks capacity --nodes {tour.FLEET} --html fleet.html",
        f"closeranks simulate {_HISTORY} --nodes {tour.FLEET} --html waits.html",
    ]
    show("", Text("To watch jobs come and go in a browser, run `closeranks demo --ui`."))
    show("", Text("Next", "bold cyan"), "", *(Text(f"   {printable(step)}") for step in steps))


def _save(inputs: dict[str, bytes], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in inputs.items():
            refuse_special_file(folder / name)
            if (folder / name).exists() and (folder / name).read_bytes() != content:
                raise InputError(f"already holds another {name}", source=str(folder))
        for name, content in inputs.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"can't be written to: {error.strerror}", source=str(folder)) from None
