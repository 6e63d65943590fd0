"""Printing for people. Names go into `Text`, which never reads them as markup."""

import shutil
import sys

from rich.console import Console, Group, RenderableType

_WIDEST = 100
_TO_ASCII = str.maketrans("■□·├└│─…", "#+.|`|-~")


def show(*parts: RenderableType) -> None:
    """Prints only what the terminal's encoding can hold."""
    width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else _WIDEST
    console = Console(width=width, highlight=False, markup=False, emoji=False)
    with console.capture() as drawn:
        console.print(Group(*parts))
    text = "".join(f"{line.rstrip()}\n" for line in drawn.get().splitlines())
    if console.options.ascii_only:
        text = text.translate(_TO_ASCII)
    sys.stdout.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
    sys.stdout.flush()
