"""`closeranks test`: a policy folder's own tests."""

import sys
from collections import Counter
from pathlib import Path

import click

from webhook.errors import InputError
from webhook.manifests.formats.text import note_line, place, printable
from webhook.manifests.report import Note
from webhook.manifests.testing.cases import CaseResult, run_tests
from webhook.policy.loading import load_policies


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option("-v", "--verbose", is_flag=True, help="Show the findings of passing cases too.")
def command(folder: Path, verbose: bool) -> None:
    """Run a policy folder's own tests.

    Loads DIR as `serve --policies` would, and puts each case of each PolicyTest in it to the
    webhook's own decision. No cluster is needed.

    Exits with 0 if all pass, 1 if a case fails, and 2 if a file is faulty or there is no test.
    """
    policies = load_policies(folder)
    counts = Counter(passed=0, failed=0)
    for outcome in run_tests(folder, policies):
        if isinstance(outcome, InputError):
            click.echo(note_line(Note.of(outcome), "error"), err=True)
            counts["could not be run"] += 1
        else:
            _show(outcome, verbose=verbose)
            counts["failed" if outcome.failures else "passed"] += 1
    if not counts.total():
        raise InputError(
            "holds no PolicyTest, so nothing was tested. Add one, or use `closeranks bundle` to "
            "check only that the policies load",
            source=str(folder),
        )
    tally = ", ".join(f"{number} {what}" for what, number in counts.items())
    click.echo(f"{tally} (policy revision {policies.revision}).")
    sys.exit(2 if counts["could not be run"] else int(counts["failed"] > 0))


def _show(outcome: CaseResult, *, verbose: bool) -> None:
    verdict, colour = ("FAIL", "red") if outcome.failures else ("ok  ", "green")
    click.echo(f"{click.style(verdict, fg=colour, bold=True)} {printable(outcome.name)}")
    details = [f"{place(note.source, note.line)}: {note.reason}" for note in outcome.failures]
    if details or verbose:
        details += [f"found {f.severity}: {f.text} [{f.rule}]" for f in outcome.findings]
    for line in details:
        click.echo(f"     {printable(line)}")
