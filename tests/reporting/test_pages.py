"""What a report holds and what it withholds. `test_browser.py` uses one."""

import html
import json
import re
import sys

import numpy as np
import polars as pl
import pytest

import goalseg
from generators.shared import ROOT
from generators.skyserver import generate_sky_log
from goalseg.cli import main
from goalseg.grouping.table import read_goals
from goalseg.networks import layout
from goalseg.reporting.pages import examples, hot_spots, ledger
from goalseg.reporting.pages.redaction import Redactor
from tests.pages import log_of, loop, wines

SAMPLE = ROOT / "data/sample.log"
APPLICATION = ROOT / "data/apps/kinto/postgresql.log.xz"

# Each @ becomes a marker of its own: a word, and @@ a number.
PLANTED = {
    "postgres": [
        "SELECT id FROM person WHERE name = '@' AND age > @@ AND debt = -@@.5 LIMIT @@",
        "SELECT id, '@' AS tag FROM person WHERE note LIKE E'@\\'@%' OR bio = $$@$$ OR bio = $x$@$x$ OR k = x'@@'",
        "SELECT id /* @ /* @ */ @ */ FROM person -- @",
        "SELECT id FROM person WHERE born = DATE '@' AND tags && ARRAY['@', '@'] AND data->>'@' = U&'@'",
        'SELECT id FROM person WHERE name = "@ @" OR name IN ("@", "@") OR name LIKE lower("@")',
        'SELECT id FROM person WHERE name BETWEEN "@" AND "@"',
        'INSERT INTO person (name, age) VALUES ("@", @@), (\'@\', 1_@@), ("@", @@)',
        "UPDATE person SET name = '@' WHERE id IN (@@, @@)",
        "SELECT id FROM person WHERE name = 'cut short @",
        'SELECT id FROM person WHERE name = "cut short @',
        "SELECT id FROM person /* cut short @",
        "SELECT id FROM person WHERE name = 'O'@ came from @ today' AND",
        "SELECT id FROM person WHERE name = 'it\\'s @ from @'",
        "INSERT INTO person VALUES (@ @, @@",
        "Dear @, the update @ is late",
        "COPY person FROM stdin;\n@@\t@\n\\.",
        "SET application_name = @",
        "SET app.tenant TO '@'",
        "SELECT id FROM person; SET role = @",
        "NOTIFY changes, '@'",
        "DO $$ BEGIN PERFORM f('@', @); END $$",
        "CREATE TABLE pet (kind text DEFAULT '@' CHECK (kind <> '@'))",
        "COMMENT ON TABLE person IS '@'",
        "PREPARE TRANSACTION '@'",
        "EXPLAIN SELECT id FROM person WHERE name = '@'",
    ],
    "mysql": [
        "SELECT id FROM person WHERE name = \"@\" AND nick = 'a\\'@' AND k = 0x@@ # @",
        "SELECT /*+ @ */ id FROM person WHERE name = _utf8'@' /*! @ */",
        "SHOW TABLES LIKE '@'",
    ],
    "tsql": ["SELECT TOP @@ id FROM [person] WHERE name = N'@' AND pay = $@@", "EXEC find_person @"],
    "bigquery": ["SELECT id FROM person WHERE name = '''@ ' @''' OR name = r\"@\""],
    "snowflake": ["SELECT id FROM person WHERE name = $$@$$ // @", "SELECT data['@'], get_path(data, '@') FROM person"],
}
MARKER = re.compile(r"zq\d+x|7391\d\d\d", re.IGNORECASE)


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page.html, re.DOTALL)[1])


def planted_log():
    numbers = iter(range(1000))

    def plant(text):
        return re.sub("@@?", lambda at: ("Zq{}x" if at[0] == "@" else "7391{:03}").format(next(numbers)), text)

    # Twice in a goal, so that it gets a query of goalseg's writing.
    goals = [[{"sql": plant(sql), "dialect": dialect}] * 2 for dialect, own in PLANTED.items() for sql in own]
    keys, other = [plant("@") for _ in range(4)], plant('AND kind = "@"')
    parent = {"sql": "SELECT id FROM owner WHERE city = $1", "params": plant('["@"]')}
    goals += [
        [
            parent | {"rows": json.dumps([{"id": key} for key in keys])},
            *({"sql": f"SELECT name FROM pet WHERE owner_id = '{key}' {other}"} for key in keys),
        ],
        [{"sql": plant("SELECT name FROM city WHERE zip = @@ /* @ */")} for _ in range(4)],
        [{"sql": "SELECT name FROM city", "error": plant("no value @"), "id": plant("@"), "session": plant("@")}],
        [{"sql": "SELECT name FROM city", "rows": plant('[{"name": "@"}]'), "application": plant("@")}],
        [{"sql": plant("SELECT id FROM pay WHERE amount BETWEEN @@ AND @@")}],
        [{"sql": "SELECT id FROM sale WHERE price >= 7391999 AND price <= 7391999"}],
    ]
    # Three of each, so that clusters, networks and profiles have them too.
    queries = [
        {"dialect": "postgres", "trace": f"{turn}.{number}", **query}
        for turn in range(3)
        for number, goal in enumerate(goals)
        for query in goal
    ]
    return pl.DataFrame(queries, infer_schema_length=None)


def test_no_planted_value_is_anywhere_in_a_report_or_a_network(tmp_path):
    folder = tmp_path / "zq0x"
    folder.mkdir()
    log = planted_log()
    (folder / "log.jsonl").write_text(log.write_ndjson() + "{broken Zq1x\n")
    page = goalseg.report(folder / "log.jsonl")
    goalseg.network(log, tmp_path / "net.html", threshold=0.01)
    assert MARKER.findall(page.html + (tmp_path / "net.html").read_text()) == []
    data = data_of(page)
    assert len(data["goals"]) == log["trace"].n_unique()
    assert {finding["kind"] for finding in data["findings"] if finding["sql"]} >= {"n_plus_one", "scattered_union"}
    assert "first at log.jsonl:" in page.html and "one task's share" in page.html
    assert "SELECT id FROM person WHERE name = ? AND age > ? AND debt = ? LIMIT ?" in data["texts"]


def test_show_literals_shows_what_was_planted():
    log = planted_log()
    page = goalseg.report(log, show_literals=True)
    planted = MARKER.findall(str(log.select("sql", "params", "error", "rows").rows()))
    assert len(set(planted)) > 80 and set(planted) <= set(MARKER.findall(page.html))
    assert "Holds values from the log" in page.html


def test_a_query_cut_anywhere_or_with_a_stray_quote_shows_no_value():
    whole = "SELECT id FROM t WHERE a = 'Zq1x from Zq2x' /* Zq3x */ AND b = $$Zq4x$$ AND c = 7391005 AND d = 'Zq6x'"
    broken = [text for at in range(1, len(whole)) for text in (whole[:at], f"{whole[:at]}'{whole[at:]}")]
    table = read_goals(pl.DataFrame({"sql": broken}), {"dialect": "postgres"})
    redactor = Redactor(table, show_literals=False)
    tables = [redactor.name(table) for shape in table.shapes for table in shape.tables]
    tasks = goalseg.tasks(pl.DataFrame({"sql": broken, "trace": broken}), dialect="postgres")
    tables += [name.removesuffix(task) for task, name in tasks["task", "name"].rows()]
    assert [
        text for text in [*redactor.queries(list(range(len(broken)))), *tables] if re.search("(?i)zq|73", text)
    ] == []


def test_a_recursive_rewrite_keeps_its_own_numbers():
    data = data_of(goalseg.report(SAMPLE))
    (sql,) = (data["texts"][finding["sql"]] for finding in data["findings"] if finding["kind"] == "traversal")
    assert re.findall(r"\d+|\?", sql) == ["0", "?", "1", "2"]


def test_totals_count_every_goal_however_little_is_listed(monkeypatch):
    for module, name, value in [(ledger, "TASKS", 3), (ledger, "MOST_CELLS", 1), (examples, "MOST_GOALS", 7)]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(hot_spots, "SAMPLE", 100)
    page, goals = goalseg.report(APPLICATION), goalseg.goals(APPLICATION)
    data = data_of(page)
    cells = pl.DataFrame(
        data["cells"], ["task", "user", "group", "slice", "goals", "queries", "ms"], orient="row", strict=False
    )
    assert cells.select("goals", "queries").sum().row(0) == (len(goals), goals["round_trips"].sum())
    assert cells["ms"].sum() == pytest.approx(goals["duration_ms"].sum())
    name, ms = goals.group_by("name").agg(pl.sum("duration_ms")).sort("duration_ms").row(-1)
    assert data["tasks"][0] == name and cells.filter(task=0)["ms"].sum() == pytest.approx(ms)
    assert (len(data["tasks"]), data["users"], len(data["goals"])) == (4, ["(all other users)"], 7)
    assert f"7 of the {len(goals):,} goals can be opened" in page.html and "random sample of 100 queries" in page.html


def test_a_hot_spot_is_drawn_where_its_queries_asked():
    log = generate_sky_log(600, hot_spots=2).filter(pl.col("spot") >= 0)
    table = read_goals(log, {})
    found = hot_spots.hot_spots(table, Redactor(table, show_literals=False))
    asked = log.filter(spot=0)["sql"].str.extract_all(r"-?\d+\.\d+").cast(pl.List(pl.Float64)).list.to_array(4)
    asked, (across, up) = asked.to_numpy(), found.spots[0].sides
    assert (across.low, across.high, up.low, up.high) == pytest.approx(
        (asked[:, 0].min(), asked[:, 1].max(), asked[:, 2].min(), asked[:, 3].max())
    )
    chart = found.maps[0]
    places, values = zip(*((place, float(label)) for place, label in chart.up.ticks), strict=True)
    box, scale = chart.boxes[0], np.poly1d(np.polyfit(places, values, 1))
    assert scale([chart.height - box.y - box.height, chart.height - box.y]) == pytest.approx([up.low, up.high])


def test_nodes_lie_in_their_community_and_apart():
    graph = goalseg.network(ROOT / "data/apps/redmine/postgresql.log.xz")
    drawing = layout.draw(graph, 12)
    assert len(drawing.discs) > 1
    for disc in drawing.discs:
        nodes = [drawing.nodes[member] for member in disc.group.drawn]
        assert len({node.facts["community"] for node in nodes}) == 1
        assert all(np.hypot(node.x - disc.x, node.y - disc.y) + node.radius <= disc.radius for node in nodes)
        assert all(np.hypot(a.x - b.x, a.y - b.y) >= a.radius + b.radius for a in nodes for b in nodes if a is not b)
    by_degree = sorted(drawing.nodes.values(), key=lambda node: node.facts["degree"])
    assert [node.radius for node in by_degree] == sorted(node.radius for node in by_degree)
    assert by_degree[0].radius < by_degree[-1].radius
    assert "Bridges" in html.unescape(graph._repr_html_())


@pytest.mark.parametrize("name", ["report.pdf", "missing/report.html"])
def test_a_bad_output_is_refused_before_the_log_is_read(tmp_path, name):
    with pytest.raises(goalseg.InputError, match=name):
        goalseg.report(tmp_path / "no such log", tmp_path / name)


def test_the_command_writes_what_python_returns(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["goalseg", "report", str(SAMPLE), "-o", str(tmp_path / "report.html")])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert stopped.value.code == 0
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == goalseg.report(SAMPLE).html


def test_a_finding_names_its_route_and_its_file_without_folders(tmp_path):
    log = log_of([("/cellar", [*wines(), *loop()], {"file": "/home/annabel/views.py:7"})])
    goalseg.report(log).save(page := tmp_path / "report.html")
    assert "at views.py:7 in" in page.read_text() and "annabel" not in page.read_text()
