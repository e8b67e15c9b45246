"""Reports and networks in Chromium. Every test also fails on a console message or a request."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import expect

import goalseg
from experiments.report import chromium
from generators.shared import ROOT

SAMPLE = ROOT / "data/sample.log"
MARKUP = '</script><!--<b id="made">bold</b> & {{ 7 * 7 }}'


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def sample():
    return goalseg.report(SAMPLE)


@pytest.fixture
def visit(browser, tmp_path):
    page, file, messages, requests = browser.new_page(), tmp_path / "page.html", [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(error.message))
    page.on("request", lambda request: requests.append(request.url))

    def visit(html, fragment=""):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri() + fragment)
        return page

    yield visit
    page.close()
    assert messages == [] and set(requests) == {file.as_uri()}


def column(page, number):
    return page.locator(f"#task-list tbody td:nth-child({number})").all_inner_texts()


def test_a_click_leads_from_a_ranked_task_to_its_queries(visit, sample):
    page = visit(sample.html)
    page.locator("#task-list").get_by_text("read customers by tier with invoices").click()
    goal = page.locator("#goal")
    expect(goal.locator("h3")).to_contain_text("Goal 0: read customers by tier with invoices")
    expect(goal).to_be_in_viewport()
    expect(page.locator(".sources div")).to_contain_text(["shop", "billing"])
    expect(goal.locator("td:first-child")).to_have_text(["I Initial", "S Subgoal", "S Subgoal"])
    expect(goal.locator(".brief").first).to_have_text("SELECT id, name FROM customers WHERE tier = ?")
    expect(goal.locator(".steps li").nth(1)).to_contain_text("takes values from step 1")
    goal.locator("summary").first.click()
    expect(goal.locator(".reasons").first).to_be_visible()
    goal.get_by_text("Copy").click()
    expect(goal.get_by_text("Copied")).to_be_visible()
    assert " JOIN " in " ".join(page.evaluate("getSelection().toString()").split())
    page.locator(".stretch").nth(1).click()
    expect(goal.locator("h3")).to_contain_text("read stock by region")


def test_an_address_opens_its_goal(visit, sample):
    expect(visit(sample.html, "#goal-13").locator("#goal h3")).to_contain_text("Goal 13")


def test_filters_recount_and_columns_sort(visit, sample):
    page, queries = visit(sample.html), goalseg.segment(SAMPLE)
    page.get_by_label("User").select_option(label="webapp")
    own = queries.filter(user="webapp")
    expect(page.locator("#filtered")).to_have_text(f"webapp: {own['goal'].n_unique()} goals, {len(own)} queries")
    assert set(column(page, 6)) == {"webapp"}
    page.get_by_label("Finding").select_option(label="N+1 loop")
    expect(page.locator(".finding summary")).to_contain_text(["N+1 loop: orders → items"])
    assert page.locator(".finding").count() == len(column(page, 1)) == 1
    page.get_by_label("Source").select_option(label="billing")
    expect(page.locator("#task-list")).to_have_text("No goal fits the filters.")
    page.get_by_text("Clear").click()
    page.get_by_label("Search").fill("Parent_ID")
    assert column(page, 5) == ["6"]
    page.get_by_text("Clear").click()
    page.get_by_text("Queries a goal").click()
    assert list(map(int, column(page, 5))) == sorted(queries.group_by("goal").len()["len"], reverse=True)


@pytest.mark.parametrize("show_literals", [False, True])
def test_markup_stays_text(visit, show_literals):
    table = '"{}"'.format(MARKUP.replace('"', "'"))
    sql = [f"SELECT {name} FROM {table} WHERE a = '{MARKUP}'" for name in ("b", "b, c")] * 2
    log = pl.DataFrame({"sql": sql, "user": MARKUP, "source": MARKUP, "error": MARKUP, "trace": list("abcd")})
    page = visit(goalseg.report(log, show_literals=show_literals, dialect="postgres").html)
    expect(page.locator("#user-list button")).to_have_text(MARKUP)
    for part in ("#task-list", "#goal .brief", "#hot-spots", "#network"):
        expect(page.locator(part)).to_contain_text("</script><!--<b")
    assert page.locator("#made").count() == 0


def test_empty_sections_say_why(visit):
    page = visit(goalseg.report(pl.DataFrame({"sql": ["", "BEGIN"]})).html)
    expect(page.locator(".empty")).to_contain_text(["Nothing to fix", "no hot spot", "no network", "no change"])


def test_a_notebook_shows_a_working_report(visit, sample):
    frame = visit(f"<!doctype html><meta charset=utf-8>{sample._repr_html_()}").frame_locator("iframe")
    frame.locator("#task-list").get_by_text("update orders").click()
    expect(frame.locator("#goal h3")).to_contain_text("update orders")


def test_print_keeps_the_answers_and_drops_the_controls(visit, sample):
    page = visit(sample.html)
    page.emulate_media(media="print")
    expect(page.locator("#search")).to_be_hidden()
    expect(page.locator("h2:visible")).to_have_count(6)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_keyword_network_is_drawn_and_searched(visit, tmp_path):
    queries = ["cheap flights", "cheap flights paris", f"cheap flights paris {MARKUP}", "tax forms", "tax forms 2020"]
    (tmp_path / "queries.txt").write_text("\n".join(queries))
    graph = goalseg.network(tmp_path / "queries.txt", tmp_path / "net.html", of="keywords", similarity="jaccard")
    page = visit((tmp_path / "net.html").read_text(encoding="utf-8"))
    assert (page.locator(".node").count(), page.locator(".chart .edge").count()) == (5, len(graph.edges))
    page.locator('[data-label="tax forms"]').click()
    expect(page.locator(".chosen")).to_contain_text("Like: tax forms 2020")
    page.get_by_label("Find in the network").fill("paris")
    expect(page.locator(".node.lit")).to_have_count(2)
    assert page.locator("#made").count() == 0
