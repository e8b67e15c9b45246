"""How much the goals of a log overlap."""

import polars as pl


def mean_in_flight(table: pl.DataFrame) -> float:
    """Give the mean number of goals that have sent their first query and not yet had their last answer.

    The mean is over the time from the table's first start to its last end.
    """
    start = pl.col("time").dt.epoch("us")
    end = start + (pl.col("duration_ms").fill_null(0) * 1000 if "duration_ms" in table.columns else 0)
    goals = table.drop_nulls(["goal", "time"]).group_by("goal").agg(start=start.min(), end=end.max())
    busy, whole = goals.select(
        busy=(pl.col("end") - pl.col("start")).sum(), whole=pl.col("end").max() - pl.col("start").min()
    ).row(0)
    return float(busy / whole) if whole else 0.0
