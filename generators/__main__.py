"""`python -m generators KIND -o DIR`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from generators import generate
from generators.applications import application_log
from generators.databases import DATABASES
from generators.simulation import CONNECTIONS
from generators.timing import SECONDS_BETWEEN
from generators.warehouse import ACTORS, warehouse_log
from generators.workload import json_lines, write_files
from goalseg.errors import GoalsegError, InputError

_SIMULATED = {"application": application_log, "warehouse": warehouse_log}


def main(arguments: Sequence[str] | None = None) -> int:
    options = {name: value for name, value in vars(_parser().parse_args(arguments)).items() if value is not None}
    kind, folder = options.pop("kind"), options.pop("output")
    try:
        queries = _write(kind, options, folder)
    except GoalsegError as error:
        print(error, file=sys.stderr)
        return 2
    goals = len({query["goal"] for query in queries})
    print(f"{len(queries):,} queries in {goals:,} goals: {folder}", file=sys.stderr)
    return 0


def _write(kind: str, options: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    if kind in DATABASES:
        workload = generate(kind, **options)
        workload.write(folder)
        return workload.queries
    if options["statements"] < 1:
        raise InputError("statements must be at least 1")
    queries = _SIMULATED[kind](**options)
    write_files(folder, {"log.jsonl": json_lines(queries)})
    return queries


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m generators",
        description="Write a query log whose goals and labels are known.",
        epilog="Example: python -m generators tpch --pauses overlapping -o build/tpch",
    )
    kinds = parser.add_subparsers(dest="kind", required=True)

    def add_kind(name: str, summary: str) -> argparse.ArgumentParser:
        kind = kinds.add_parser(name, help=summary, description=f"Write {summary}.")
        kind.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="folder to write to")
        kind.add_argument("--seed", type=int, default=0)
        return kind

    for name in DATABASES:
        _add_database_options(add_kind(name, "a log with real answers, its schema and each goal's target view"))
    application = add_kind("application", "the log of a made-up application")
    warehouse = add_kind("warehouse", "the log of one account of a made-up warehouse")
    for kind in (application, warehouse):
        kind.add_argument("--statements", type=int, default=2000, help="least number of statements (default 2000)")
        kind.add_argument("--connections", choices=CONNECTIONS, help="how queries get their connections")
        kind.add_argument("--pool-size", type=int, help="most connections in a pool, or most workers")
        kind.add_argument("--load", type=float, help="make pauses about 1 + LOAD times as long")
    application.add_argument("--clients", type=int, help="number of clients")
    application.add_argument("--think-ms", type=float, help="a client's mean pause between two requests")
    application.add_argument("--in-flight", type=float, help="let requests arrive at random, this many at once")
    warehouse.add_argument("--actor", choices=list(ACTORS), help="who uses the account")
    return parser


def _add_database_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--goals", type=int, default=500, help="number of goals (default 500)")
    parser.add_argument("--logs", type=int, default=50, help="number of users to deal them to (default 50)")
    parser.add_argument("--pauses", choices=list(SECONDS_BETWEEN), default="clear", help="pauses between goals")
    parser.add_argument("--spurious", type=float, default=0.0, metavar="FRACTION", help="share of unrelated queries")
    parser.add_argument("--data", metavar="DIR", help="folder with the database's rows, such as Mondial's download")


if __name__ == "__main__":
    sys.exit(main())
