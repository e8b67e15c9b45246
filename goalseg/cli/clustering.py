"""`cluster`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from goalseg.cli.shared import Logs, Output, reads_logs, say, say_all
from goalseg.files import Origin

if TYPE_CHECKING:
    from goalseg.segmentation.options import Options


@reads_logs
def cluster(
    logs: Logs,
    options: "Options",
    origin: Origin,
    output: Output = None,
    of: Annotated[str, Option(metavar="goals|queries", help="What to cluster.")] = "goals",
    similarity: Annotated[
        str,
        Option(
            metavar="MEASURE",
            help="features or jaccard: what is asked. witness: the rows returned. "
            "overlap or closeness: the values asked for.",
        ),
    ] = "features",
    algorithm: Annotated[str, Option(metavar="dbscan|kmedoids|complete", help="How to cluster.")] = "dbscan",
    k: Annotated[int | None, Option("-k", metavar="N", help="How many clusters, for kmedoids or complete.")] = None,
    eps: Annotated[
        float | None, Option(metavar="X", help="The greatest distance of neighbours, under 1.  [default: by measure]")
    ] = None,
    min_size: Annotated[
        int | None, Option(metavar="N", help="The least cluster.  [default: 0.05%, from 2 to 100]")
    ] = None,
    database: Annotated[
        Path | None, Option(metavar="FILE", help="A SQLite or DuckDB file, only read: for answers, domains and sizes.")
    ] = None,
    statistics: Annotated[Path | None, Option(metavar="FILE", help="Domains and table sizes, as JSON.")] = None,
    sample: Annotated[float | None, Option(metavar="N", help="Cluster only this many, or under 1 this share.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds the sample.")] = 0,
    clean: Annotated[bool, Option(help="Leave out sliding-window robots and floods of default values.")] = True,
    clusters: Annotated[Path | None, Option(metavar="FILE", help="Write one record for each cluster.")] = None,
    truth: Annotated[str | None, Option(metavar="COLUMN", help="Score against the classes in this column.")] = None,
) -> None:
    """Find the tasks that recur, or the parts of the data that people ask for.

    Example: goalseg cluster postgresql.log --of queries --similarity overlap
    """
    from goalseg.clustering.pipeline import find_clusters
    from goalseg.clustering.settings import Settings
    from goalseg.clustering.summaries import summary_table
    from goalseg.grouping.table import read_goals
    from goalseg.logs import check_output, write_table
    from goalseg.reporting.clusters import print_clusters

    settings = Settings.among(locals())
    for file in filter(None, (output, clusters)):
        check_output(file)
    goals = read_goals(logs, options)
    found = find_clusters(goals, settings)
    agreement = found.agreement(truth) if truth else None
    if output:
        write_table(found.frame(), output, origin)
    if clusters:
        write_table(summary_table(found.summaries()), clusters, origin)
    if not output and not clusters:
        print_clusters(found)
    say_all([*goals.account(), *found.account()])
    if agreement:
        say(f"against {truth}: pair Jaccard {agreement.pair_jaccard:.3f}; adjusted Rand {agreement.adjusted_rand:.3f}")


COMMANDS = (cluster,)
