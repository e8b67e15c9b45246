"""The ten queries of the paper's Figure 3 as real SQL with their answers, and how a stream labels them."""

from datetime import UTC, datetime, timedelta

import goalseg

_CITIES = {1: "Lyon", 2: "Porto", 3: "Graz"}
QUERIES = [
    ("library", "SELECT id, name FROM authors WHERE country = 'Chile'", [{"id": 41, "name": "Vega"}]),
    ("payroll", "SELECT author_id, fee FROM contracts WHERE fee > 900", [{"author_id": 41, "fee": 950}]),
    *(
        ("venues", f"SELECT id, title FROM venues WHERE city = '{city}'", [{"id": 500 + n, "title": f"{city} Days"}])
        for n, city in _CITIES.items()
    ),
    ("index", "SELECT id, label FROM topics WHERE field = 'data'", [{"id": 77, "label": "Joins"}]),
    (
        "papers",
        "SELECT id, author_id, venue_id, topic_id FROM papers WHERE year = 2011",
        [{"id": 9001, "author_id": 41, "venue_id": 502, "topic_id": 77}],
    ),
    *(
        (
            "citations",
            f"SELECT paper_id, cited_id FROM citations WHERE paper_id = {n}",
            [{"paper_id": n, "cited_id": n + 1}],
        )
        for n in (9001, 9002, 9003)
    ),
]


def evolution() -> list[str]:
    """After each arrival, the first letters of all labels so far. The pauses are all alike, so they tell nothing."""
    stream, start = goalseg.Stream(dialect="postgres"), datetime(2011, 4, 24, tzinfo=UTC)
    labels: dict[int, str] = {}
    steps = []
    for number, (source, sql, rows) in enumerate(QUERIES):
        query = {"sql": sql, "source": source, "rows": rows, "time": start + timedelta(seconds=_PAUSE * number)}
        labels |= {event.index: event.label[0] for event in stream.push(query)}
        steps.append("".join(labels.values()))
    return steps


_PAUSE = 60
