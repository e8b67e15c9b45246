"""`report`."""

from goalseg.cli.shared import command, say_all
from goalseg.options import Option, ReportOptions


@command(ReportOptions, output=Option("FILE", "The page to write, ending in .html."), needs_output=True)
def report(logs: list[str], options: ReportOptions, output: str) -> None:
    """Write one page to pass around: what people do, what it costs, and what to fix first.

    Example: goalseg report postgresql.log -o report.html
    """
    from goalseg.reporting import pipeline

    page = pipeline.report(logs, output, **options)
    say_all([*page.account, f"Wrote {output}. Open it in a browser."])


COMMANDS = (report,)
