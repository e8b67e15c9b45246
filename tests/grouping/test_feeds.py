import polars as pl
import pytest

import generators
from experiments.agreement import labels_and_roles
from experiments.workloads import as_table
from generators.applications import application_log
from goalseg.grouping.table import read_goals
from goalseg.segmentation.labels import LABELS, SUBGOAL

QUERIES = [
    "SELECT id, shop_id FROM orders WHERE day = 3",
    "SELECT sku FROM items WHERE order_id = 7 AND state = 'new'",
    "SELECT sku FROM items WHERE order_id = 8 AND state = 'new'",
    "UPDATE shops SET seen = 1 WHERE id = 5",
    "SELECT name FROM staff WHERE id = 5",
]


def test_feeds_go_by_the_positions_of_the_goal_table():
    # The two goals take turns in the log, and the second lacks the parent.
    log = pl.DataFrame({"sql": [sql for sql in QUERIES for _ in "ab"], "trace": ["a", "b"] * len(QUERIES)})
    goals = read_goals(log.filter(pl.row_index() != 1), {})
    assert list(goals.feeds.parents(0, 5)) == [(1, [0]), (3, [0])]
    assert list(goals.feeds.parents(5, 9)) == []
    assert sorted(goals.feeds.columns().rows()) == [
        (1, "items", "order_id"),
        (2, "items", "order_id"),
        (3, "shops", "id"),
    ]


def generated(name):
    if name == "application":
        return as_table(application_log(0, 400), with_rows=False)
    return as_table(generators.generate("bibliography", goals=40, logs=4, seed=3).queries, with_rows=name == "rows")


@pytest.mark.parametrize("name", ["application", "rows", "no rows"])
def test_rule_labels_agree_with_roles_in_the_plan(name):
    table = generated(name)
    found = labels_and_roles(table, true_goals=True).with_columns(table["label"]).filter(pl.col("rule") > SUBGOAL)
    assert len(found) > 50 and (found["rule"] == found["role"]).mean() >= 0.98
    if name == "rows":
        assert (found["rule"].replace_strict(dict(enumerate(map(str, LABELS)))) == found["label"]).mean() >= 0.9
