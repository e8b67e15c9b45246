"""`profile`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from goalseg.cli.shared import Output, reads_logs, say_all
from goalseg.files import Origin

if TYPE_CHECKING:
    from goalseg.segmentation.options import Options


@reads_logs
def profile(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Logs, or JSON documents; - is standard input.")],
    options: "Options",
    origin: Origin,
    of: Annotated[Literal["goals", "documents"], Option(help="Whose schemas to profile.")] = "goals",
    window: Annotated[
        int | None, Option(metavar="N", min=1, help="How many of the latest are clustered.  [default: 10 periods]")
    ] = None,
    period: Annotated[
        int | None, Option(metavar="N", min=1, help="Report after every N.  [default: 200, less for a short log]")
    ] = None,
    max_clusters: Annotated[int, Option(metavar="N", min=1, help="The most clusters in a window.")] = 20,
    output: Output = None,
) -> None:
    """Show which kinds of goal or document are flowing, and how that changes.

    Example: goalseg profile events.jsonl --of documents -o panes.jsonl
    """
    from goalseg.logs import check_output, write_table
    from goalseg.profiling.pipeline import profile_inputs
    from goalseg.reporting.profiles import print_profile

    if output:
        check_output(output)
    found = profile_inputs(files, of, options, window=window, period=period, max_clusters=max_clusters)
    if output:
        write_table(found.frame(), output, origin)
    else:
        print_profile(found)
    say_all(found.account)


COMMANDS = (profile,)
