"""The released versions, as this repository's history has them."""

import subprocess
import sys
from pathlib import Path

FIRST_RELEASE, SECOND_RELEASE = "ae34efd", "a8f2014"
_GIT = ("git", "-C", str(Path(__file__).parents[2]))


def why_not_released(commit: str) -> str | None:
    is_absent = subprocess.run([*_GIT, "cat-file", "-e", commit], capture_output=True).returncode
    return (
        f"{commit} is not in this clone's history: run `git fetch --unshallow`"
        if is_absent
        else None
    )


def unpack_released(commit: str, folder: Path) -> tuple[str, ...]:
    """Puts its sources in `folder`, and returns the command that runs them."""
    archive = folder / "released.tar"
    subprocess.run([*_GIT, "archive", f"--output={archive}", commit], check=True)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return "env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "webhook"
