"""Logs of a made-up wine shop, in which each page is a list of queries."""

from datetime import UTC, datetime, timedelta

import polars as pl

START = datetime(2026, 5, 4, tzinfo=UTC)
SESSION = "SELECT member_id FROM visit WHERE token = 'k'"


def loop(columns="name", table="grower", key="id", keys=(31, 32, 33)):
    return [f"SELECT {columns} FROM {table} WHERE {key} = {value}" for value in keys]


def wines(where="year = 2001"):
    return [SESSION, f"SELECT id, name, grower_id FROM wine WHERE {where}"]


def log_of(requests, *, tagged=True, traced=True, every_ms=10_000, start=START):
    """Each request is a route, its queries, and perhaps other columns. Queries are 2 ms apart."""
    rows = [
        {"sql": sql, "time": start + timedelta(milliseconds=number * every_ms + 2 * place), "session": str(number % 8)}
        | ({"route": route} if tagged else {})
        | ({"trace": f"r{number}"} if traced else {})
        | (dict(*more))
        for number, (route, queries, *more) in enumerate(requests)
        for place, sql in enumerate(queries)
    ]
    return pl.DataFrame(rows, infer_schema_length=None).sort("time", maintain_order=True)
