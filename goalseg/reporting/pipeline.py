"""From logs to their report: what `goalseg report` does."""

import re
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from goalseg.errors import InputError
from goalseg.files import check_writable, paths_among
from goalseg.garbage import without_collection
from goalseg.grouping.table import GoalTable, read_goals
from goalseg.logs import Inputs
from goalseg.logs.inputs import name_of
from goalseg.networks import layout
from goalseg.networks.pipeline import task_network
from goalseg.options import File, ReportOptions, checked, documented
from goalseg.planning.explaining import Explained
from goalseg.planning.rules import RULES
from goalseg.planning.savings import measure_of
from goalseg.rendering.pages import Page, is_page, render
from goalseg.reporting.pages import hot_spots
from goalseg.reporting.pages.examples import Record, Texts, describe_goals
from goalseg.reporting.pages.ledger import SLICES, TASKS, Ledger, ledger_of
from goalseg.reporting.pages.redaction import Redactor
from goalseg.reporting.pages.trends import trends
from goalseg.reporting.pages.typesetting import KEYWORDS
from goalseg.segmentation.labels import LABELS
from goalseg.segmentation.options import origin_of

_STYLES = ["page.css", "charts.css", "report.css"]
_SCRIPTS = [
    f"{name}.js" for name in ("dom", "totals", "sql", "tasks", "findings", "timeline", "goal", "network", "report")
]
_COMMUNITIES_DRAWN = 12
_QUERIES_A_FINDING = 2
_FACTS = ("kind", "fault", "minor", "goal", "evidence", "nested", "across_sources")  # of a finding


@documented(ReportOptions)
def report(inputs: Inputs, output: File | None = None, **options: Unpack[ReportOptions]) -> Page:
    """Make the HTML report of some logs, and write it to any `output`. A notebook displays the result.

    Literals, bound values, comments, error text and rows are left out, unless `show_literals`.

    >>> page = report(pl.DataFrame({"sql": ["SELECT name FROM patient WHERE id = 90210"]}))
    >>> "patient" in page.html, "90210" in page.html
    (True, False)
    """
    options = checked(ReportOptions, options)
    origin = origin_of(inputs, options)
    if output:
        if not is_page(output):
            raise InputError("a report is a web page; end the name with .html", output)
        check_writable(output, origin)
    page = replace(
        report_of(read_goals(inputs, options), paths_among(inputs), show_literals=options["show_literals"]),
        origin=origin,
    )
    if output:
        page.save(output)
    return page


@without_collection()
def report_of(table: GoalTable, paths: list[str], *, show_literals: bool) -> Page:
    redactor, explained = Redactor(table, show_literals=show_literals), Explained(table)
    ledger, texts = ledger_of(explained), Texts()
    findings = _findings(explained, ledger, redactor, texts)
    goals = list(describe_goals(explained, ledger, redactor, texts))
    network = task_network(table)
    totals = _totals(explained, ledger)
    data = {
        "labels": LABELS,
        "kinds": {rule.kind: {"title": rule.title, "words": rule.words} for rule in RULES},
        "keywords": sorted(map(str.upper, KEYWORDS)),
        "slices": SLICES,
        "span": ledger.span,
        "hasDurations": totals["ms"] is not None,
        "tasks": ledger.tasks,
        "taskIds": table.task_frame["task"].head(TASKS).to_list(),
        "costColumn": table.cost_column if table.cost_column != "duration_ms" else None,
        "hasOtherTasks": "tasks" in ledger.pooled,
        "users": ledger.users,
        "sources": ledger.sources,
        "groups": ledger.groups,
        "cells": ledger.cells.rows(),
        "measure": measure_of(table),
        "findings": findings,
        "findingCells": ledger.finding_cells.rows(),
        "goals": goals,
        "texts": list(texts),
    }
    html = render(
        "report.html",
        _STYLES,
        _SCRIPTS,
        "goalseg.reporting.pages",
        names=[Path(name_of(path)).resolve().name for path in paths],
        data=data,
        totals=totals,
        pooled=ledger.pooled,
        show_literals=show_literals,
        hot=hot_spots.hot_spots(table, redactor),
        maps=hot_spots,
        drawing=layout.draw(network.graph, _COMMUNITIES_DRAWN),
        layout=layout,
        trends=trends(table),
        account=_without_folders(table.log.account.lines(), paths),
        version=version("goalseg"),
    )
    return Page(html, table.account())


def _totals(explained: Explained, ledger: Ledger) -> dict[str, Any]:
    goals, table = explained.frame, explained.goals
    faults = explained.findings.filter("fault")
    return {
        "queries": len(table.indexes),
        "goals": len(goals),
        "tasks": len(table.task_frame),
        "ms": goals["duration_ms"].sum() if goals["duration_ms"].count() else None,
        **{f"{name}s": table.column(name).drop_nulls().n_unique() for name in ("user", "source")},
        "faults": faults["fingerprint"].n_unique(),
        "faulty_goals": faults["goal"].n_unique(),
        "avoidable": faults["round_trips_saved"].sum(),
        "unparsed": int(np.array([not shape.parsed for shape in table.shapes])[table.shape_numbers].sum()),
        "span": ledger.span,
    }


def _findings(explained: Explained, ledger: Ledger, redactor: Redactor, texts: Texts) -> list[Record]:
    """Each listed finding, with the queries of its costliest case."""
    cases = explained.findings.join(ledger.findings, on=["goal", "fingerprint"], how="semi")
    rows_of = dict(
        cases.sort(pl.col("sql").is_not_null(), "saving", "cost").select("fingerprint", "queries").iter_rows()
    )
    records = []
    for finding in ledger.findings.iter_rows(named=True):
        rows = rows_of[finding["fingerprint"]]
        queries = pl.DataFrame(
            {"row": rows, "shape": explained.goals.shape_numbers[explained.goals.positions_of(rows)]}
        )
        runs = queries.group_by("shape", maintain_order=True).agg(pl.first("row"), pl.len()).head(_QUERIES_A_FINDING)
        sent = zip(redactor.queries(runs["row"].to_list()), runs["len"], strict=True)
        records.append(
            {
                **{name: finding[name] for name in _FACTS},
                **{name: redactor.name(finding[name] or "") for name in ("parent", "child", "key", "hint")},
                "sent": [(texts[sql], times) for sql, times in sent],
                "unlisted": len(rows) - runs["len"].sum(),
                "sql": texts[redactor.rewrite(finding["sql"], rows)] if finding["sql"] else None,
            }
        )
    return records


def _without_folders(lines: list[str], paths: list[str]) -> list[str]:
    """A folder's name can be a person's or a customer's."""
    # A file is named as it was given, and one in a folder as `Path` spells it.
    for path in sorted({*paths, *(str(Path(path)) for path in paths)}, key=len, reverse=True):
        lines = [re.sub(rf"(?<!\S){re.escape(path)}", Path(path).name.replace("\\", r"\\"), line) for line in lines]
    return lines
