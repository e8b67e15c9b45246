"""`network`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from goalseg.cli.shared import reads_logs, say_all

if TYPE_CHECKING:
    from goalseg.segmentation.options import Options

_SIMILARITIES = (
    "For goals: features (the default), jaccard, witness, overlap or closeness. "
    "For keywords: meaning (the default), paper or jaccard."
)
_OUTPUTS = "Draw it as .html, write it as .graphml, .gexf or .sqlite, or its edges as .csv, .jsonl or .parquet."


@reads_logs
def network(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Logs, or search queries, one a line; - is standard input.")
    ],
    options: "Options",
    of: Annotated[Literal["goals", "keywords"], Option(help="What the nodes are.")] = "goals",
    similarity: Annotated[str | None, Option(metavar="NAME", help=_SIMILARITIES)] = None,
    threshold: Annotated[
        float | None, Option(metavar="X", help="The least weight of an edge.  [default: the measure's own]")
    ] = None,
    neighbours: Annotated[int, Option(metavar="N", min=0, help="Keep each node's N strongest edges; 0 is all.")] = 10,
    resolution: Annotated[
        float | None, Option(metavar="X", help="More gives smaller communities.  [default: grows with the graph]")
    ] = None,
    database: Annotated[Path | None, Option(metavar="FILE", help="As for goalseg cluster.")] = None,
    statistics: Annotated[Path | None, Option(metavar="FILE", help="As for goalseg cluster.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help=_OUTPUTS)] = None,
) -> None:
    """Relate kinds of goal or search queries, and find their communities.

    Example: goalseg network postgresql.log -o goals.graphml
    """
    from goalseg.networks.pipeline import Settings
    from goalseg.reporting.networks import print_network
    from goalseg.reporting.pages.relating import network_of_inputs

    settings = Settings(similarity=similarity, threshold=threshold, neighbours=neighbours, resolution=resolution)
    found = network_of_inputs(files, output, of, settings, options, database=database, statistics=statistics)
    if not output:
        print_network(found)
    say_all(found.account)


COMMANDS = (network,)
