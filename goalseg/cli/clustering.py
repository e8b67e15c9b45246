"""`cluster`."""

from goalseg.cli.shared import OUTPUT, checked_origin, command, say, say_all
from goalseg.options import ClusterOptions, Option


@command(
    ClusterOptions,
    output=OUTPUT,
    clusters=Option("FILE", "Write one record for each cluster."),
    truth=Option("COLUMN", "Score against the classes in this column."),
)
def cluster(
    logs: list[str], options: ClusterOptions, output: str | None, clusters: str | None, truth: str | None
) -> None:
    """Cluster goals or queries by a measure of your choice. Without one, the clusters of goals are the tasks.

    Example: goalseg cluster postgresql.log --of queries --similarity overlap
    """
    from goalseg.clustering.pipeline import cluster_inputs
    from goalseg.clustering.summaries import summary_table
    from goalseg.logs import write_table
    from goalseg.reporting.clusters import print_clusters

    origin = checked_origin(logs, options, tables=(output, clusters))
    found = cluster_inputs(logs, options)
    agreement = found.agreement(truth) if truth else None
    if output:
        write_table(found.frame(), output, origin)
    if clusters:
        write_table(summary_table(found.summaries()), clusters, origin)
    if not output and not clusters:
        print_clusters(found)
    say_all([*found.goals.account(), *found.account()])
    if agreement:
        say(f"against {truth}: pair Jaccard {agreement.pair_jaccard:.3f}; adjusted Rand {agreement.adjusted_rand:.3f}")


COMMANDS = (cluster,)
