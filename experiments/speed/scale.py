"""`segment` on a log and on one ten times as long."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from experiments.kept import kept_file
from experiments.large_logs import tiled_log
from experiments.speed.inputs import Makers
from experiments.timing import GOALSEG, Cost, cost_of

_TASK = (
    "BEGIN",
    "SELECT id, name FROM customers WHERE email = 'c{}@example.org'",
    "SELECT id, total FROM orders WHERE customer_id = {}",
    *(f"SELECT sku, price FROM items WHERE order_id = {{}}{turn}" for turn in range(4)),
    "INSERT INTO visits (customer_id, page) VALUES ({}, 'orders')",
    "UPDATE customers SET seen_at = now() WHERE id = {}",
    "COMMIT",
)
_CHUNK = 1_000_000


def rows(folder: Path, logs: Makers, statements: int) -> Iterator[dict[str, object]]:
    for name, make in logs.items():
        short, long = _cost(make(statements), folder, repeats=3), _cost(make(10 * statements), folder, repeats=1)
        yield {
            "log": name,
            "statements": statements,
            "seconds": short.seconds,
            "MB": round(short.megabytes),
            "ten times: seconds": long.seconds,
            "ratio (at most 12)": long.seconds / short.seconds,
            "ten times: MB (at most 4,096)": round(long.megabytes),
        }


def _cost(log: Path, folder: Path, repeats: int) -> Cost:
    cost_of("cksum", log)  # so that logs of both sizes are read from the page cache
    return cost_of(GOALSEG, "segment", log, "-o", folder / "out.parquet", repeats=repeats)


def one_user_log(statements: int) -> Path:
    """One connection runs a task of ten statements over and over."""
    return _tasks_log("one-user", statements, at_once=1, user=pl.lit(0))


def many_users_log(statements: int) -> Path:
    """Each user runs that task once, on a connection of their own, a hundred at a time."""
    return _tasks_log("many-users", statements, at_once=100, user=pl.col("task"))


def _tasks_log(name: str, statements: int, at_once: int, user: pl.Expr) -> Path:
    """PostgreSQL's stderr log. Statements are 2 ms apart, and a pause follows each round of tasks."""
    line, step, task = pl.col("line"), pl.col("step"), pl.col("task")
    turn = line // (at_once * len(_TASK))
    time = pl.lit(datetime(2027, 1, 1)) + pl.duration(milliseconds=2 * line + 50 * turn)
    texts = (pl.format(sql, *[task] * sql.count("{}")) for sql in _TASK)
    text = pl.format(
        "{} UTC [{}] user{}@shop LOG:  duration: 0.{} ms  statement: {}",
        time.dt.strftime("%Y-%m-%d %H:%M:%S%.3f"),
        1000 + user,
        user,
        100 + line * 7919 % 900,
        pl.coalesce(pl.when(step == at).then(sql) for at, sql in enumerate(texts)),
    )

    def write(path: Path) -> None:
        with path.open("wb") as file:
            for start in range(0, statements, _CHUNK):
                lines = pl.select(line=pl.int_range(start, min(start + _CHUNK, statements)))
                lines = lines.with_columns(step=line // at_once % len(_TASK), task=turn * at_once + line % at_once)
                lines.select(text).write_csv(file, include_header=False, quote_style="never")

    return kept_file(f"{name}-{statements}.log", None, write)


LOGS: Makers = {"tiled": tiled_log, "one-user": one_user_log, "many-users": many_users_log}
