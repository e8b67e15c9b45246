"""An invented bibliography, named as ORMs name things. Never train on it: it is the schema that no model has seen."""

from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

import polars as pl
from duckdb import DuckDBPyConnection

from generators.description import Database, Source
from generators.tables import Row
from goalseg.errors import InputError

OF_PAPER = {"paper_id": "papers"}

SOURCES = (
    Source("institutions", "institutions", "id", "name country founded"),
    Source("grants", "grants", "id", "institution_id funder amount awarded_on", {"institution_id": "institutions"}),
    Source(
        "authors",
        "authors",
        "id",
        "name institution_id advisor_id",
        {"institution_id": "institutions", "advisor_id": "authors"},
        walks={"id": "advisor_id", "advisor_id": "id"},
    ),
    Source(
        "author_profiles",
        "author_profiles",
        "author_id",
        "email h_index",
        {"author_id": "authors"},
        binds="author_id email",
    ),
    Source("venues", "venues", "id", "name kind acceptance_rate"),
    Source("topics", "topics", "id", "name parent_id", {"parent_id": "topics"}, walks={"parent_id": "id"}),
    Source("papers", "papers", "id", "title venue_id year pages", {"venue_id": "venues"}, prose="title"),
    Source("paper_metrics", "paper_metrics", "paper_id", "downloads bookmarks", OF_PAPER, binds="paper_id"),
    Source("paper_topics", "paper_topics", "paper_id topic_id", "weight", {"topic_id": "topics", **OF_PAPER}),
    Source("authorships", "authorships", "paper_id author_id", "place", {"author_id": "authors", **OF_PAPER}),
    Source(
        "citations",
        "citations",
        "paper_id cited_id",
        "section",
        {"cited_id": "papers", **OF_PAPER},
        binds="paper_id cited_id",
        walks={"paper_id": "cited_id", "cited_id": "paper_id"},
    ),
    Source("reviews", "reviews", "id", "paper_id author_id score submitted_on", {"author_id": "authors", **OF_PAPER}),
)

INSTITUTIONS, GRANTS, AUTHORS, VENUES, TOPICS, PAPERS, REVIEWS = (
    range(1, count + 1) for count in (80, 300, 600, 28, 120, 1500, 2500)
)
SYLLABLES = ("ba", "del", "fi", "gor", "ha", "ken", "lu", "mar", "no", "pes", "ri", "sol", "ta", "vin", "wu", "zel")
COUNTRIES = ("Brazil", "Canada", "Egypt", "France", "India", "Japan", "Kenya", "Norway", "Peru", "Turkey")
FUNDERS = ("council", "foundation", "industry", "ministry")
KINDS = ("conference", "journal", "workshop")
SECTIONS = ("introduction", "related work", "method", "evaluation")


def _load(connection: DuckDBPyConnection, folder: Path | None) -> None:
    if folder is not None:
        raise InputError("the bibliography's rows are invented: it reads no folder")
    rows = _invent(Random(0))
    for source in SOURCES:
        columns = source.key.split() + source.others.split()
        connection.register("invented", pl.DataFrame(rows[source.name], columns, orient="row"))
        connection.execute(f"CREATE TABLE raw.{source.name} AS FROM invented")
        connection.unregister("invented")


def _invent(rng: Random) -> dict[str, list[Row]]:
    def words(count: int) -> str:
        return " ".join("".join(rng.choices(SYLLABLES, k=rng.randint(2, 3))) for _ in range(count)).title()

    def day() -> date:
        return date(2005, 1, 1) + timedelta(days=rng.randrange(7000))

    def fraction() -> Decimal:
        return Decimal(rng.randint(5, 95)).scaleb(-2)

    def earlier(number: int, roots: int) -> int | None:
        return rng.randrange(1, number) if number > roots else None

    def some(numbers: range, least: int, most: int) -> list[int]:
        return rng.sample(numbers, min(len(numbers), rng.randint(least, most)))

    return {
        "institutions": [
            (n, f"{words(1)} Institute", rng.choice(COUNTRIES), rng.randint(1700, 2000)) for n in INSTITUTIONS
        ],
        "grants": [
            (n, rng.choice(INSTITUTIONS), rng.choice(FUNDERS), 500 * rng.randint(10, 900), day()) for n in GRANTS
        ],
        "authors": [(n, words(2), rng.choice(INSTITUTIONS), earlier(n, 30)) for n in AUTHORS],
        "author_profiles": [(n, f"{words(1).lower()}{n}@example.org", rng.randint(1, 60)) for n in AUTHORS],
        "venues": [(n, words(1).upper(), rng.choice(KINDS), fraction()) for n in VENUES],
        "topics": [(n, words(1), earlier(n, 8)) for n in TOPICS],
        "papers": [(n, words(4), rng.choice(VENUES), 2005 + n // 80, rng.randint(4, 40)) for n in PAPERS],
        "paper_metrics": [(n, int(rng.lognormvariate(6, 1)), rng.randrange(50)) for n in PAPERS],
        "paper_topics": [(n, topic, fraction()) for n in PAPERS for topic in some(TOPICS, 1, 2)],
        "authorships": [(n, author, place) for n in PAPERS for place, author in enumerate(some(AUTHORS, 1, 4), 1)],
        "citations": [(n, cited, rng.choice(SECTIONS)) for n in PAPERS for cited in some(range(1, n), 0, 5)],
        "reviews": [(n, rng.choice(PAPERS), rng.choice(AUTHORS), rng.randint(1, 10), day()) for n in REVIEWS],
    }


BIBLIOGRAPHY = Database(SOURCES, _load, median_length=8, longest=28)
