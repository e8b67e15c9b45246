"""`report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from goalseg.cli.shared import Logs, reads_logs, say_all

if TYPE_CHECKING:
    from goalseg.segmentation.options import Options


@reads_logs
def report(
    logs: Logs,
    options: "Options",
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The page to write, ending in .html.")],
    show_literals: Annotated[
        bool, Option("--show-literals", help="Include literals, bound values, comments, error text and rows.")
    ] = False,
) -> None:
    """Write one page to pass around: what people do, what it costs, and what to fix first.

    Example: goalseg report postgresql.log -o report.html
    """
    from goalseg.reporting.pages import assembling

    page = assembling.report(logs, output, show_literals=show_literals, **options)
    say_all([*page.account, f"Wrote {output}. Open it in a browser."])


COMMANDS = (report,)
