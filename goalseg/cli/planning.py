"""`goals`."""

import sys

from goalseg.cli.shared import OUTPUT, checked_origin, command, say, say_all
from goalseg.errors import InputError
from goalseg.options import Option, PlanOptions


@command(
    PlanOptions,
    output=OUTPUT,
    show=Option("GOAL", "Print this goal's plan as a tree, and its SQL.", number=int),
    fail_on=Option(
        "KIND", "Exit with 1 on a finding of this kind, such as n_plus_one, or any. Repeatable.", repeatable=True
    ),
    baseline=Option("FILE", "Findings in this file do not fail."),
    write_baseline=Option("FILE", "Save the findings as a baseline."),
)
def goals(
    logs: list[str],
    options: PlanOptions,
    output: str | None,
    show: int | None,
    fail_on: list[str] | None,
    baseline: str | None,
    write_baseline: str | None,
) -> None:
    """Explain each goal: its plan, the one query it meant, and what it wasted.

    Example: goalseg goals postgresql.log --fail-on n_plus_one
    """
    from goalseg.logs import write_table
    from goalseg.planning import gate
    from goalseg.planning.explaining import explain
    from goalseg.reporting import plans as printing

    # Refuse what is wrong before the work, not after it.
    origin = checked_origin([*logs, baseline], options, tables=[output], others=[write_baseline])
    kinds = gate.kinds_named(fail_on or ())
    if baseline and not kinds:
        raise InputError("--baseline needs --fail-on KIND")
    if baseline:
        gate.read_baseline(baseline)
    explained = explain(logs, **options)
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
        sys.exit(1)


COMMANDS = (goals,)
