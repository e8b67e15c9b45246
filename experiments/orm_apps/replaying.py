"""Running the SQL that goalseg wrote, and the client's own, on the same server."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg

from goalseg.logs import query_texts
from goalseg.planning.explaining import Explained

_READING = ("single", "union", "loop", "traversal", "pages")
_NUMBER = re.compile(r"\b\d+\b")

Rows = list[tuple[Any, ...]]


def verdicts(explained: Explained, url: str) -> Iterator[tuple[str, int, bool]]:
    """For the SQL of each finding and each goal: which it is, its goal, and whether it does what the client's did."""
    texts = query_texts(explained.goals.log.table)
    with psycopg.connect(url) as connection:
        replay = _Replay(connection)
        for goal, kind, table, queries, sql in (
            explained.findings.drop_nulls("sql").select("goal", "kind", "child", "queries", "sql").iter_rows()
        ):
            sent = texts.gather(queries).to_list()
            is_same = replay.writes_alike(sent, sql, table) if kind == "write_loop" else replay.mends(sent, sql)
            yield "finding", goal, is_same
        for goal, sql in explained.frame.drop_nulls("sql").select("goal", "sql").iter_rows():
            steps = [step for step in explained.plan(goal, brief=True).steps if step.role in _READING]
            yield "goal", goal, replay.holds([texts.gather([*step.queries]).to_list() for step in steps], sql)


class _Replay:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    def writes_alike(self, sent: list[str], sql: str, table: str) -> bool:
        before, after, merged = (self._run(*writes, f"TABLE {table} ORDER BY id")[0] for writes in ([], sent, [sql]))
        return before != after == merged

    def mends(self, turns: list[str], sql: str) -> bool:
        """Whether it has each turn's rows, and a column with that turn's value. A count of zero has no row."""
        rows, width = self._run(sql)
        turns = list(dict.fromkeys(turns))
        values = next(own for own in zip(*map(_NUMBER.findall, turns), strict=True) if len(set(own)) > 1)
        answers = [self._run(turn) for turn in turns]
        own = 0 if turns[0].startswith("SELECT 1 ") else answers[0][1]
        expected = Counter(
            (row[:own], value) for (answer, _), value in zip(answers, values, strict=True) for row in answer if any(row)
        )
        return any(Counter((row[:own], str(row[key])) for row in rows) == expected for key in range(width))

    def holds(self, steps: Sequence[list[str]], sql: str) -> bool:
        """Whether each step's columns hold all the rows that the client got from that step, and no other."""
        rows, start = self._run(sql)[0], 0
        for step in steps:
            answers = [self._run(query) for query in dict.fromkeys(step)]
            stop = start + answers[0][1]
            found = {row[start:stop] for row in rows} - {(None,) * (stop - start)}
            if found != {row for answer, _ in answers for row in answer}:
                return False
            start = stop
        return True

    def _run(self, *statements: str) -> tuple[Rows, int]:
        """The last one's rows and number of columns. All is rolled back."""
        with self._connection.transaction(force_rollback=True):
            cursor = [self._connection.execute(sql.encode(), prepare=False) for sql in statements][-1]
            return cursor.fetchall(), len(cursor.description or ())
