"""`segment`, `train` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from goalseg.cli.shared import Logs, Output, reads_logs, say, say_all
from goalseg.errors import InputError
from goalseg.files import Origin

if TYPE_CHECKING:
    from goalseg.segmentation.options import Options


@reads_logs
def segment(
    logs: Logs,
    options: "Options",
    origin: Origin,
    output: Output = None,
    explain: Annotated[
        bool, Option("--explain", help="Name the observations that weighed most for each label.")
    ] = False,
    spark: Annotated[str | None, Option(metavar="MASTER", help="Label on this Spark cluster. Needs -o.")] = None,
) -> None:
    """Cut logs into goals and label every query.

    Example: goalseg segment postgresql.log -o queries.parquet
    """
    from goalseg.logs import check_output
    from goalseg.segmentation.pipeline import run

    if output:
        check_output(output)
    if spark is not None:
        if not output:
            raise InputError("--spark needs -o FILE")
        from goalseg.integrations.spark.files import segment_files

        say_all(segment_files(logs, output, spark, options, explain=explain))
        return
    segmented = run(logs, options)
    if output:
        segmented.write(output, origin, explain=explain)
    else:
        from goalseg.grouping.table import GoalTable
        from goalseg.reporting.segments import print_goals

        print_goals(GoalTable(segmented), explain=explain)
    say_all(segmented.account())


@reads_logs
def train(
    logs: Logs,
    options: "Options",
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to write the model.")],
    goals_from: Annotated[str, Option(metavar="COLUMN", help="The column of true goals, such as trace.")] = "goal",
    adapt: Annotated[
        bool | None,
        Option("--adapt/--from-scratch", help="Start from --model, or from nothing.  [default: adapt under 300 goals]"),
    ] = None,
    observe: Annotated[list[str] | None, Option(metavar="COLUMN", help="Also observe a column of your own.")] = None,
    max_features: Annotated[int, Option(metavar="N", min=1, help="How many features to select from scratch.")] = 1000,
    seed: Annotated[int, Option(metavar="N", min=0, help="Seeds the selection.")] = 0,
) -> None:
    """Learn a model from queries whose goals are known.

    Example: goalseg train labelled.jsonl -o model.json
    """
    from goalseg.segmentation import learning

    model = learning.train(
        logs,
        output,
        goals_from=goals_from,
        adapt=adapt,
        observe=observe or (),
        max_features=max_features,
        seed=seed,
        progress=say,
        **options,
    )
    say(f"wrote {output}: {len(model.features):,} features")


@reads_logs
def evaluate(logs: Logs, options: "Options", origin: Origin, output: Output = None) -> None:
    """Score a model against the goal and label columns of a log.

    Example: goalseg evaluate labelled.jsonl --model model.json
    """
    import msgspec
    import polars as pl

    from goalseg.logs import check_output, write_table
    from goalseg.reporting.segments import print_evaluation
    from goalseg.segmentation.evaluation import score
    from goalseg.segmentation.pipeline import run

    if output:
        check_output(output)
    segmented = run(logs, options)
    scores = score(segmented)
    if output:
        write_table(pl.DataFrame([msgspec.structs.asdict(scores)]).drop("confusion"), output, origin)
    else:
        print_evaluation(scores)
    say_all(segmented.account())


COMMANDS = (segment, train, evaluate)
