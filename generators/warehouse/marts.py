"""A warehouse's tables, and the questions that can be put to them."""

from dataclasses import dataclass, replace
from random import Random

from generators.simulation.records import Rows

_FACTS = """bookings calls claims clicks deliveries donations enrolments flights incidents inspections invoices loans
meter_readings page_views parcels prescriptions refunds rentals repairs signups streams transfers trips visits"""
_DIMENSIONS = """agency campus carrier clinic depot device employee fleet member merchant outlet partner plan programme
publisher supplier tenant vendor"""
_MEASURES = "balance charge cost discount distance fee margin minutes points quantity score tax units value weight"
_ATTRIBUTES = """band brand category channel city class cohort currency division grade language market medium origin
phase platform priority sector stage state territory tier type zone"""
_DATES = ("day", "created_at", "event_date", "occurred_on", "dt", "posted_at")
WORDS = ("alpha", "basic", "coast", "direct", "east", "gold", "local", "mobile", "north", "open", "retail", "trial")
_SOURCES = ("analytics", "billing", "crm", "finance", "lake", "operations", "product", "support")


@dataclass(frozen=True)
class Table:
    name: str
    source: str
    key: str
    attributes: tuple[str, ...]
    measures: tuple[str, ...] = ()
    date: str = ""
    dimensions: tuple["Table", ...] = ()  # it has a column for the key of each

    def columns(self) -> list["Column"]:
        """Give what a question about this table can group and filter by."""
        return [(table, name) for table in (self, *self.dimensions) for name in table.attributes]


Column = tuple[Table, str]


@dataclass(frozen=True)
class Question:
    """A SELECT. Without measures it lists rows: the columns in `groups`, or all."""

    table: Table
    measures: tuple[tuple[str, str], ...] = ()  # function and column
    groups: tuple[Column, ...] = ()
    period: str = ""  # it also groups by the date, cut to this unit
    filters: tuple[tuple[Column, tuple[int | str, ...]], ...] = ()
    since: str = ""
    until: str = ""
    is_ranked: bool = False
    limit: int = 0

    def answer(self, rng: Random) -> Rows:
        """Make up a few rows."""
        names = [name for _, name in self.groups] or ([] if self.measures else [self.table.key])
        count = rng.randint(1, min(self.limit or 6, 6)) if names or self.period else 1
        return [
            {name: rng.randrange(90_000) if name.endswith("_id") else word for name in names}
            | {f"{function}_{column}": rng.randrange(10**6) for function, column in self.measures}
            for word in rng.sample(WORDS, count)
        ]


def draw_facts(rng: Random, databases: int) -> list[Table]:
    """Give the tables of facts, with at least one in each database. A dimension's key is the same in all."""
    schema = rng.choice(("", "", "mart.", "core.", "prod.reporting."))
    fact, dimension = rng.choice((("", ""), ("", ""), ("fact_", "dim_"), ("f_", "d_")))
    sources = rng.sample(_SOURCES, databases)

    def some(names: str, most: int) -> tuple[str, ...]:
        return tuple(rng.sample(names.split(), rng.randint(2, most)))

    dimensions = [
        Table(f"{schema}{dimension}{name}", "", f"{name}_id", some(_ATTRIBUTES, 5)) for name in some(_DIMENSIONS, 5)
    ]
    facts = []
    for place, name in enumerate(rng.sample(_FACTS.split(), rng.randint(max(databases, 2), 10))):
        source = sources[place % databases]
        around = [dimensions[0], *rng.sample(dimensions[1:], rng.randint(0, min(2, len(dimensions) - 1)))]
        facts.append(
            Table(
                f"{schema}{fact}{name}",
                source,
                f"{name[:-1]}_id",
                some(_ATTRIBUTES, 6),
                some(_MEASURES, 5),
                rng.choice(_DATES),
                tuple(replace(table, source=source) for table in around),
            )
        )
    return facts


def draw_measure(rng: Random, table: Table) -> tuple[str, str]:
    function = rng.choice(("sum", "sum", "avg", "count", "count", "max", "distinct"))
    if function == "distinct":
        return function, rng.choice(table.dimensions).key
    return function, "rows" if function == "count" else rng.choice(table.measures)


def draw_summary(rng: Random, table: Table) -> Question:
    """Draw what a chart or a report shows: a figure, a series, a breakdown or a ranking."""
    measures = tuple(dict.fromkeys(draw_measure(rng, table) for _ in range(rng.choice((1, 1, 1, 2, 3)))))
    columns = list({name: (owner, name) for owner, name in table.columns()}.values())
    groups = tuple(rng.sample(columns, rng.choice((0, 0, 1, 1, 1, 2))))
    is_ranked = bool(groups) and rng.random() < 0.5
    return Question(
        table,
        measures,
        groups,
        period=rng.choice(("day", "week", "month")) if not is_ranked and rng.random() < 0.35 else "",
        is_ranked=is_ranked,
        limit=rng.choice((0, 5, 10, 25)) * is_ranked,
    )


def refined(rng: Random, question: Question) -> Question:
    """Change one thing, as someone does who has seen the answer."""
    table = question.table
    column = rng.choice(table.columns())
    if not question.measures and rng.random() < 0.6:
        return replace(draw_summary(rng, table), filters=question.filters, since=question.since)
    others = tuple(pair for pair in question.filters if pair[0] != column)
    changes = [
        replace(question, filters=(*others[-2:], (column, (rng.choice(WORDS),)))),
        replace(question, since=f"2024-{rng.randint(1, 12):02}-01"),
        replace(question, groups=tuple(dict.fromkeys((*question.groups[-1:], column)))),
        replace(question, measures=tuple(dict.fromkeys((*question.measures[-2:], draw_measure(rng, table))))),
        replace(question, is_ranked=bool(question.measures), limit=rng.choice((1, 5, 10, 20, 100))),
    ]
    return rng.choice(changes)
