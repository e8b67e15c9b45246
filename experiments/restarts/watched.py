"""`goalseg`, reading in small chunks and saying on standard error which query gets which index.

Events hold no text, so a lost query and a repeated one would otherwise hide each other.
"""

import os
from collections.abc import Callable
from typing import Any

import polars as pl

from experiments.restarts.servers import NUMBER
from goalseg import cli
from goalseg.compiled import Array
from goalseg.segmentation.live import tail
from goalseg.watching.stream import Stream

CHUNK = 1500  # so that a stop or a rotation often comes in the middle of a file, and of a record


def telling(tell: Callable[[int, int], None]) -> Callable[..., Any]:
    """`Stream.push_table`, which also tells each query's index and number. One that was cut has the number -1."""
    push_table = Stream.push_table

    def push(stream: Stream, table: pl.DataFrame, indexes: Array) -> Any:
        for index, sql in zip(indexes.tolist(), table["sql"], strict=True):
            tell(index, int(found[1]) if (found := NUMBER.search(sql)) else -1)
        return push_table(stream, table, indexes)

    return push


def _say(index: int, number: int) -> None:
    os.write(2, b"took %d %d\n" % (index, number))


if __name__ == "__main__":
    tail.CHUNK = CHUNK
    Stream.push_table = telling(_say)  # type: ignore[method-assign]
    cli.main()
