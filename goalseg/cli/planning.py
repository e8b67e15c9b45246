"""`goals`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from goalseg.cli.shared import Logs, Output, reads_logs, say, say_all
from goalseg.errors import InputError
from goalseg.files import Origin

if TYPE_CHECKING:
    from goalseg.segmentation.options import Options


@reads_logs
def goals(
    logs: Logs,
    options: "Options",
    origin: Origin,
    output: Output = None,
    to: Annotated[str | None, Option(metavar="DIALECT", help="Write SQL in this.  [default: the log's]")] = None,
    show: Annotated[int | None, Option(metavar="GOAL", help="Print this goal's plan as a tree, and its SQL.")] = None,
    fail_on: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Exit with 1 on a finding of this kind, such as n_plus_one, or any. Repeatable."),
    ] = None,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Findings in this file do not fail.")] = None,
    write_baseline: Annotated[Path | None, Option(metavar="FILE", help="Save the findings as a baseline.")] = None,
) -> None:
    """Explain each goal: its plan, the one query it meant, and what it wasted.

    Example: goalseg goals postgresql.log --fail-on n_plus_one
    """
    from goalseg.logs import check_output, write_table
    from goalseg.planning import gate
    from goalseg.planning.explaining import explain
    from goalseg.reporting import goals as printing

    # Refuse what is wrong before the work, not after it.
    kinds = gate.kinds_named(fail_on or ())
    if baseline and not kinds:
        raise InputError("--baseline needs --fail-on KIND")
    if baseline:
        gate.read_baseline(baseline)
    if output:
        check_output(output)
    explained = explain(logs, to=to, **options)
    if show is not None:
        printing.print_plan(explained.plan(show))
    elif not output:
        printing.print_findings(explained)
    if output:
        write_table(explained.frame, output, origin)
    say_all(explained.goals.account())
    failing = gate.recurring(gate.new_findings(explained.frame, kinds, baseline)) if kinds else None
    if write_baseline:
        gate.write_baseline(explained.frame, write_baseline, origin)
    if failing is not None and len(failing):
        for finding in failing.iter_rows(named=True):
            gist = printing.gist(finding)
            say(f"failed: {finding['kind']} {finding['fingerprint']} in goal {finding['goal']}: {gist}")
        raise Exit(1)


COMMANDS = (goals,)
