"""The released version, as this repository's history has it."""

import subprocess
import sys
from pathlib import Path

RELEASED = "ae34efd"
_GIT = ("git", "-C", str(Path(__file__).parents[2]))


def why_not_released() -> str | None:
    is_absent = subprocess.run([*_GIT, "cat-file", "-e", RELEASED], capture_output=True).returncode
    return (
        f"{RELEASED} is not in this clone's history: run `git fetch --unshallow`"
        if is_absent
        else None
    )


def unpack_released(folder: Path) -> tuple[str, ...]:
    """Puts its sources in `folder`, and returns the command that runs them."""
    archive = folder / "released.tar"
    subprocess.run([*_GIT, "archive", f"--output={archive}", RELEASED], check=True)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return "env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "webhook"
