"""Which goals are one task, and what its id and its name are."""

import random

import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import goalseg
from experiments.tasks import ids_kept
from experiments.workloads import read_recording
from generators.shared import ROOT
from goalseg.grouping.table import read_goals

SESSION = "SELECT user_id FROM sessions WHERE token = 'abc'"
REFRESH = "UPDATE sessions SET seen = now() WHERE token = 'abc'"
CART = ["SELECT id FROM carts WHERE user_id = 1", "SELECT sku FROM cart_items WHERE cart_id = 2"]
PRODUCT = ["SELECT name FROM products WHERE id = 3"]
MISS = "SELECT value FROM settings WHERE name = 'currency'"


def log_of(*goals):
    rows = [(sql, number, "postgres") for number, goal in enumerate(goals) for sql in goal]
    return pl.DataFrame(rows, ["sql", "goal", "dialect"], orient="row")


def frame_of(*goals):
    return read_goals(log_of(*goals), {"goals_from": "goal"}).frame


def numbered(*goals):
    """Each goal's task, numbered in order of appearance."""
    tasks = frame_of(*goals)["task"].to_list()
    return [list(dict.fromkeys(tasks)).index(task) for task in tasks]


@pytest.mark.parametrize(
    "variant",
    [
        [SESSION, REFRESH, *CART],
        [SESSION, *CART, REFRESH],
        [SESSION, MISS, *CART],
        [SESSION, *CART, *CART[1:] * 40],
        [SESSION, CART[0]],
        ["BEGIN", "SELECT 1", SESSION, *CART, "COMMIT"],
    ],
    ids=["refresh", "late refresh", "cache miss", "long loop", "empty loop", "chatter"],
)
@pytest.mark.parametrize("times", [1, 2])
def test_what_comes_and_goes_makes_no_other_task_even_in_a_small_log(variant, times):
    usual = [[SESSION, *CART, *CART[1:] * turns] for turns in range(8)] + [[SESSION, *PRODUCT]] * 8
    assert numbered(*usual, *[variant] * times) == [0] * 8 + [1] * 8 + [0] * times
    assert set(frame_of(*usual, *[variant] * times)["task"]) == set(frame_of(*usual)["task"])


def test_a_miss_that_fills_a_cache_makes_no_other_task_however_common():
    hit, cart = [SESSION, *PRODUCT], [SESSION, *CART]
    miss = [*hit, MISS, "INSERT INTO app_cache (name, value) VALUES ('currency', 'EUR')"]
    assert numbered(*[hit] * 6, *[miss] * 6, *[cart] * 6) == [0] * 12 + [1] * 6
    assert frame_of(*[hit, miss, cart] * 6)["name"][0].startswith("read products by id")


def test_a_refresh_makes_no_other_task_in_a_log_of_one_page():
    assert numbered(*[[SESSION, *PRODUCT]] * 6, *[[SESSION, REFRESH, *PRODUCT]] * 2) == [0] * 8


@pytest.mark.parametrize("table", ['"day-2026-03-0{}"', "day_p26_03_0{}", "day_0{}mar2026", "day_2026_mar_0{}"])
def test_other_spellings_of_a_date(table):
    assert numbered(*([f"DELETE FROM {table.format(day)}"] for day in (1, 1, 2, 2))) == [0] * 4


def test_a_file_that_is_queried_is_not_named():
    log = pl.DataFrame({"sql": ["SELECT a FROM '/home/ann/x.csv'"], "dialect": "duckdb"})
    assert goalseg.tasks(log)["name"].item() == "read a file"


def test_a_write_of_the_pages_own_table_is_another_task():
    view, edit = [SESSION, *PRODUCT], [SESSION, *PRODUCT, "UPDATE products SET name = 'x' WHERE id = 3"]
    assert numbered(*[view] * 9, *[[SESSION, *CART]] * 9, edit, edit) == [0] * 9 + [1] * 9 + [2] * 2


def test_the_columns_that_an_orm_happens_to_save_make_no_other_task():
    saves = [[SESSION, *PRODUCT, f"UPDATE products SET {name} = 1 WHERE id = 3"] for name in ("price", "stock", "size")]
    frame = frame_of(*saves * 3, *[[SESSION, *CART]] * 3)
    assert frame["name"].to_list() == ["update products"] * 9 + ["read carts by user_id with cart_items"] * 3


def test_a_date_in_a_name_makes_no_other_task_but_a_number_does():
    def load(table):
        return [[f"DELETE FROM {table}", f"INSERT INTO {table} SELECT * FROM staging"]] * 2

    assert numbered(*load("day_20260301"), *load("day_20260302"), *load("day_2026_04_01")) == [0] * 6
    assert numbered(*load("tier1"), *load("tier2")) == [0, 0, 1, 1]
    march, april = (frame_of(*load(table)).select("task", "name").row(0) for table in ("day_202603", "day_202604"))
    assert march == april and "2026" not in march[1]


def test_ad_hoc_queries_go_by_their_tables():
    goals = [[f"SELECT c{n} FROM {table} WHERE d{n} > 1"] for table in ("orders", "people") for n in range(30)]
    assert numbered(*goals) == [0] * 30 + [1] * 30
    assert set(frame_of(*goals[::2])["task"]) == set(frame_of(*goals[1::2])["task"])


def test_a_tag_settles_the_task_and_names_it():
    def tagged(goal, route):
        return [goal[0], *(f"{sql} /*route='{route}'*/" for sql in goal[1:])]

    cart, product = [SESSION, *CART], [SESSION, *PRODUCT]
    frame = frame_of(tagged(cart, "/a/7"), tagged(product, "/a/8"), tagged(cart, "/b"), cart, ["COMMIT"])
    assert frame["name"].to_list()[:3] == ["/a/:id", "/a/:id", "/b"] and frame["name"][4] == "connection upkeep"
    assert frame["route"].to_list() == ["/a/7", "/a/8", "/b", None, None]
    assert frame["task"].n_unique() == 4 and frame["task"][0] == frame_of(tagged(product, "/a/9"))["task"][0]


def test_names_are_short_and_differ_however_alike_the_tasks_are():
    table = "a_table_with_a_name_that_goes_on_and_on_for_more_than_a_whole_line"
    goals = [[f"SELECT a FROM {table} WHERE b = 1 ORDER BY {column}"] for column in "abcd"]
    goals += [[f"SELECT a FROM t /*job='{'x' * 40}{letter}{'x' * 40}'*/"] for letter in "ab"]
    goals += [["SELECT id FROM person WHERE age > 1 LIMIT 5"], ["SELECT id FROM person WHERE age > 1"]]
    names = goalseg.tasks(log_of(*goals * 2), goals_from="goal")["name"]
    assert names.n_unique() == len(goals) and names.str.len_chars().max() < 60
    assert "read person by age (limit)" in names


@pytest.mark.parametrize("seed", range(3))
def test_wrong_cuts_leave_the_whole_goals_of_a_large_log_in_their_tasks(seed):
    rng = random.Random(seed)
    shared = [SESSION, *(f"SELECT a FROM middleware{n}" for n in range(4))]
    pages = [[*shared, *(f"SELECT c{n} FROM page{page}" for n in range(rng.randint(1, 5)))] for page in range(12)]
    kinds, goals = [], []
    for _ in range(1500):
        first, second = rng.choices(pages, range(1, 13), k=2)
        is_whole = rng.random() > 0.2
        goals.append(first if is_whole else first[: rng.randint(1, len(first))] + second[rng.randint(0, len(second)) :])
        kinds.append(pages.index(first) if is_whole else None)
    frame = frame_of(*goals).with_columns(kind=pl.Series(kinds))
    assert adjusted_rand_score(*frame.drop_nulls("kind")["kind", "task"]) == 1
    assert frame["task"].n_unique() <= 2 * len(pages)


def test_a_real_applications_tasks_are_its_kinds_of_request():
    queries = read_recording(ROOT / "data/apps/redmine", None).table
    goals = read_goals(queries, {"goals_from": "goal"})
    assert adjusted_rand_score(goals.column("kind", goals.bounds[:-1]), goals.frame["task"]) > 0.95
    assert ids_kept(queries, goals_from="goal") > 0.9
    assert not any("tokens" in name for name in goals.task_frame["name"])


def test_a_word_of_a_path_that_queries_ask_for_is_a_value():
    def page(route, *queries):
        return [f"{sql} /*route='{route}'*/" for sql in queries]

    goals = [page(f"/users/{name}", f"SELECT a FROM u WHERE n = '{name}' AND t = 'users'") for name in ("ann", "bob")]
    goals += [page(f"/users/{word}", "SELECT 1 FROM u") for word in ("new", "help")]
    goals += [page(f"/admin/{t}", f"SELECT 1 FROM rights WHERE t = '{t}'", f"SELECT a FROM {t}") for t in ("a", "b")]
    names = ["/users/:id", "/users/:id", "/users/new", "/users/help", "/admin/a", "/admin/b"]
    assert frame_of(*goals)["name"].to_list() == names


def test_a_page_is_named_by_the_row_that_it_loads_though_others_load_it_too():
    load = "SELECT title FROM tickets WHERE id = 1"
    goals = [[load, f"SELECT a FROM {table} WHERE ticket_id = 1"] for table in ("notes", "files", "links")]
    goals += [[f"SELECT a FROM other{number}"] for number in range(5)]
    goals += [["SELECT a FROM texts WHERE words @@ plainto_tsquery('x')"]]
    names = frame_of(*goals * 2)["name"]
    assert names[0] == "read tickets by id with notes" and names[-1].startswith("search texts")
