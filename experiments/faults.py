"""Faults found without traces, against those found with the true goals; and whether every fix parses."""

import polars as pl

from experiments.workloads import RealLog, applications, concurrent
from goalseg.planning.explaining import explain
from goalseg.sql import dialects


def faults_without_traces() -> pl.DataFrame:
    """A *case* is one fault in one goal. A *distinct* fault is a line of the summary: all cases of a fingerprint."""
    counts = pl.DataFrame([_counts(log) for log in concurrent()])
    totals = counts.select(pl.lit("all").alias("recording"), pl.exclude("recording").sum())
    return pl.concat([counts, totals]).select(
        "recording",
        "cases",
        precision=pl.col("right") / pl.col("found"),
        recall=pl.col("recalled") / pl.col("cases"),
        distinct="distinct",
        **{
            "distinct precision": pl.col("distinct right") / pl.col("distinct found"),
            "distinct recall": pl.col("distinct right") / pl.col("distinct"),
        },
    )


def fixes_that_parse() -> pl.DataFrame:
    rows = []
    for log in (*applications(), *concurrent()):
        found = _faults(log, goals_from=None)
        fixes, dialect = found["sql"].drop_nulls(), log.table["dialect"][0]
        failing = sum(len(dialects.parse(sql, dialect) or ()) != 1 for sql in fixes.unique())
        rows.append({"recording": log.name, "faults": len(found), "with SQL": len(fixes), "do not parse": failing})
    return pl.DataFrame(rows)


def _faults(log: RealLog, goals_from: str | None) -> pl.DataFrame:
    table = log.table.drop("kind", "fold", *([] if goals_from else ["goal"]))
    return explain(table, goals_from=goals_from).findings.filter("fault").with_row_index("case")


def _counts(log: RealLog) -> dict[str, object]:
    """Two cases agree if they are of one kind, and share more than half of the queries of the shorter."""
    true, found = _faults(log, "goal"), _faults(log, None)
    sides = [
        side.select("case", "kind", "queries", size=pl.col("queries").list.len()).explode("queries")
        for side in (true, found)
    ]
    pairs = (
        sides[0]
        .join(sides[1], on=["kind", "queries"], suffix=" found")
        .group_by("case", "case found", "size", "size found")
        .len()
        .filter(2 * pl.col("len") > pl.min_horizontal("size", "size found"))
    )
    known, named = set(true["fingerprint"]), set(found["fingerprint"])
    return {
        "recording": log.name,
        "cases": len(true),
        "found": len(found),
        "right": pairs.unique("case found")["case"].n_unique(),  # a loop found in two halves is right once
        "recalled": pairs["case"].n_unique(),
        "distinct": len(known),
        "distinct found": len(named),
        "distinct right": len(known & named),
    }
