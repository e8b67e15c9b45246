"""`python -m generators DATABASE -o DIR`."""

import argparse
import sys
from collections.abc import Sequence

from generators import generate
from generators.databases import DATABASES
from generators.timing import SECONDS_BETWEEN
from goalseg.errors import GoalsegError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m generators",
        description="Write a labelled query log, its schema and each goal's target view.",
        epilog="Example: python -m generators tpch --pauses overlapping -o build/tpch",
    )
    parser.add_argument("database", choices=list(DATABASES))
    parser.add_argument("--goals", type=int, default=500, help="number of goals (default 500)")
    parser.add_argument("--logs", type=int, default=50, help="number of users to deal them to (default 50)")
    parser.add_argument("--pauses", choices=list(SECONDS_BETWEEN), default="clear", help="pauses between goals")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--spurious", type=float, default=0.0, metavar="FRACTION", help="share of unrelated queries")
    parser.add_argument("--data", metavar="DIR", help="folder with the database's rows, such as Mondial's download")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="folder to write to")
    options = vars(parser.parse_args(arguments))
    folder = options.pop("output")
    try:
        workload = generate(**options)
        workload.write(folder)
    except GoalsegError as error:
        print(error, file=sys.stderr)
        return 2
    print(f"{len(workload.queries):,} queries in {len(workload.targets):,} goals: {folder}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
