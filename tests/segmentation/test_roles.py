"""Each case is one goal, with the initials of its rule labels."""

import json

import polars as pl
import pytest

from goalseg.logs import read_log
from goalseg.segmentation.batch import build_lanes
from goalseg.segmentation.labels import LABELS
from goalseg.segmentation.roles import rule_labels

POSTS = "SELECT id, title FROM posts WHERE year = 1990"
COMMENTS = "SELECT body FROM comments WHERE post_id = {}"
PERSON = "SELECT * FROM people WHERE id = {} LIMIT 1"


def each(template, *values):
    return [template.format(value) for value in values]


def answers(*rows):
    return {"rows": [json.dumps(answer) for answer in rows]}


CASES = {
    "a loop": ([POSTS, *each(COMMENTS, 1, 2)], {}, "IRR"),
    "a key behind a star": (["SELECT * FROM posts LIMIT 20", *each(PERSON, 8, 3)], {}, "IRR"),
    "a key that names no table": (["SELECT writer_id FROM posts", *each(PERSON, 8, 3)], {}, "IRR"),
    "an irregular plural": (
        ["SELECT id FROM people", *each("SELECT a FROM pets WHERE person_id = {}", 1, 2)],
        {},
        "IRR",
    ),
    "no column that could be the key": ([POSTS, *each(PERSON, 8, 3)], {}, "IUU"),
    "values that the log lacks": ([POSTS, *each(COMMENTS, "$1", "$1")], {}, "IRR"),
    "a parent of one row": (["SELECT id FROM posts ORDER BY year LIMIT 1 OFFSET 4", *each(COMMENTS, 1, 2)], {}, "IUU"),
    "an offset of one": (["SELECT id FROM posts LIMIT 9 OFFSET 1", *each(COMMENTS, 1, 2)], {}, "IRR"),
    "more turns than rows": ([POSTS, *each(COMMENTS, 1, 2, 3)], {"row_count": [2, 1, 1, 1]}, "IUUU"),
    "a fed key that stays": ([POSTS, *each(COMMENTS.format(1) + " AND state = '{}'", "new", "old")], {}, "IUU"),
    "rows that agree": ([POSTS, *each(PERSON, 8, 3)], answers([{"title": 8}, {"title": 3}], [], []), "IRR"),
    "rows that do not": ([POSTS, *each(COMMENTS, 8, 3)], answers([{"id": 8}, {"id": 4}], [], []), "IUU"),
    "a walk": ([POSTS, *each("SELECT parent_id FROM topics WHERE id = {}", 9, 4)], {}, "IRR"),
    "turns far apart": (
        [POSTS, COMMENTS.format(1), *each("SELECT a FROM t{}", *range(30)), *each(COMMENTS, 2, 3)],
        {},
        f"IR{'S' * 30}RR",
    ),
    "two look-ups with other work between": (
        [POSTS, COMMENTS.format(1), *each("SELECT a FROM t{}", *range(30)), COMMENTS.format(2)],
        {},
        f"I{'S' * 32}",
    ),
    "writes": ([POSTS, *each("DELETE FROM comments WHERE post_id = {}", 1, 2)], {}, "ISS"),
    "a refinement": ([POSTS, *each("SELECT a FROM stars WHERE mass > {}", 1, 2)], {}, "ISS"),
    "a failure": ([POSTS, *each(COMMENTS, 1, 2)], {"error": [None, "timeout", None]}, "ISS"),
    "two sources": ([PERSON.format(1), POSTS, POSTS], {"source": ["a", "a", "b"]}, "IUU"),
}


@pytest.mark.parametrize(("queries", "columns", "expected"), CASES.values(), ids=CASES)
def test_rule_labels(queries, columns, expected):
    lanes = build_lanes(read_log(pl.DataFrame({"sql": queries, "trace": "t", **columns})).table, {})
    labels = rule_labels(lanes.queries, lanes.store, lanes.order == 0)
    assert "".join(LABELS[label][0] for label in labels) == expected


def test_an_answer_feeds_no_other_goal():
    lanes = build_lanes(read_log(pl.DataFrame({"sql": [POSTS, *each(COMMENTS, 1, 2)]})).table, {})
    assert [LABELS[label] for label in rule_labels(lanes.queries, lanes.store, lanes.order < 2)][2] == "Union"
