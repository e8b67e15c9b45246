"""How one author or tool writes SQL."""

import re
from random import Random

from generators.warehouse.marts import Column, Question, Table

_KEYWORD = re.compile(r"\b[A-Z_]{2,}\b")


class Style:
    def __init__(self, rng: Random, dialect: str) -> None:
        self.dialect = dialect
        self._is_lower = rng.random() < 0.35
        self._break = rng.choice((" ", " ", "\n"))
        self._end = rng.choice(("", "", ";"))
        self._aliases = rng.choice(("joined", "joined", "always", "numbered"))
        self._quote = rng.choice(("", "", "", "`" if dialect in ("bigquery", "mysql") else '"'))
        self._groups_by_place = rng.random() < 0.5
        self._names_outputs = rng.random() < 0.7
        self._date = rng.choice(("'{}'", "'{}'", "DATE '{}'", "CAST('{}' AS DATE)"))
        self._join = rng.choice(("JOIN", "LEFT JOIN", "INNER JOIN"))
        self._nesting = rng.choice(("{}",) * 5 + ("WITH base AS ({}) SELECT * FROM base", "SELECT * FROM ({}) AS q"))

    def statement(self, sql: str) -> str:
        """Give a statement, whose keywords are in capitals, this style's case and ending."""
        return (_KEYWORD.sub(lambda word: word.group().lower(), sql) if self._is_lower else sql) + self._end

    def ask(self, question: Question) -> str:
        return self.statement(
            self._nesting.format(self.select(question)) if question.measures else self.select(question)
        )

    def select(self, question: Question) -> str:
        table = question.table
        used = [owner for owner, _ in (*question.groups, *(column for column, _ in question.filters))]
        joined = [dimension for dimension in table.dimensions if dimension in used]
        aliases = self._aliases_of([table, *joined])

        def named(column: Column) -> str:
            alias = aliases[column[0].name]
            return f"{alias}{'.' * bool(alias)}{self._quote}{column[1]}{self._quote}"

        date = named((table, table.date))
        groups = [named(column) for column in question.groups]
        groups += [self._truncated(date, question.period)] if question.period and question.measures else []
        measures = [self._measure(function, name, named((table, name))) for function, name in question.measures]
        conditions = [f"{named(column)} {_matching(values)}" for column, values in question.filters]
        bounds = ((">=", question.since), ("<", question.until))
        conditions += [f"{date} {sign} {self._date.format(bound)}" for sign, bound in bounds if bound]
        places = [str(place) for place in range(1, len(groups) + 1)]
        clauses = [
            f"SELECT {', '.join(groups + measures) or '*'}",
            f"FROM {table.name} {aliases[table.name]}".rstrip(),
            *(
                f"{self._join} {other.name} {aliases[other.name]} "
                f"ON {named((other, other.key))} = {named((table, other.key))}"
                for other in joined
            ),
            conditions and f"WHERE {' AND '.join(conditions)}",
            groups and measures and f"GROUP BY {', '.join(places if self._groups_by_place else groups)}",
            question.is_ranked and f"ORDER BY {len(groups) + 1} DESC",
            question.limit and f"LIMIT {question.limit}",
        ]
        return self._break.join(clause for clause in clauses if isinstance(clause, str))

    def tables(self) -> list[str]:
        """Give the ways to list a database's tables."""
        ways = ["SELECT table_schema, table_name FROM information_schema.tables"]
        return ways + ["SHOW TABLES"] * (self.dialect not in ("postgres", "bigquery"))

    def columns(self, table: Table) -> list[str]:
        """Give the ways to list a table's columns."""
        name = table.name.split(".")[-1]
        ways = [f"SELECT column_name, data_type FROM information_schema.columns WHERE table_name = '{name}'"]
        ways += [f"DESCRIBE {table.name}"] * (self.dialect not in ("postgres", "bigquery"))
        return ways + [f"PRAGMA table_info('{table.name}')"] * (self.dialect == "duckdb")

    def _aliases_of(self, tables: list[Table]) -> dict[str, str]:
        if self._aliases == "joined" and len(tables) == 1:
            return {tables[0].name: ""}
        if self._aliases == "numbered":
            return {table.name: f"t{place}" for place, table in enumerate(tables)}
        return {table.name: table.key[0] + (str(place) if place else "") for place, table in enumerate(tables)}

    def _measure(self, function: str, name: str, column: str) -> str:
        call = {"count": "COUNT(*)", "distinct": f"COUNT(DISTINCT {column})"}.get(function)
        return (call or f"{function.upper()}({column})") + f" AS {function}_{name}" * self._names_outputs

    def _truncated(self, date: str, unit: str) -> str:
        if self.dialect == "mysql":
            return f"{unit.upper()}({date})"
        return f"DATE_TRUNC({date}, {unit.upper()})" if self.dialect == "bigquery" else f"DATE_TRUNC('{unit}', {date})"


def _matching(values: tuple[int | str, ...]) -> str:
    return f"= {values[0]!r}" if len(values) == 1 else f"IN ({', '.join(map(repr, values))})"
