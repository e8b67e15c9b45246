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
from goalseg.networks.pipeline import goal_network
from goalseg.options import File, Options
from goalseg.planning.explaining import Explained
from goalseg.reporting.pages import hot_spots, layout
from goalseg.reporting.pages.discretion import Discretion
from goalseg.reporting.pages.examples import Record, Texts, describe_goals
from goalseg.reporting.pages.ledger import SLICES, Ledger, ledger_of
from goalseg.reporting.pages.relating import withhold_values
from goalseg.reporting.pages.rendering import Page, is_page, render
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


def report(
    inputs: Inputs, output: File | None = None, *, show_literals: bool = False, **options: Unpack[Options]
) -> Page:
    """Make the HTML report of some logs, and write it to any `output`. A notebook displays the result.

    Literals, bound values, comments, error text and rows are left out, unless `show_literals`.

    >>> page = report(pl.DataFrame({"sql": ["SELECT name FROM patient WHERE id = 90210"]}))
    >>> "patient" in page.html, "90210" in page.html
    (True, False)
    """
    origin = origin_of(inputs, options)
    if output:
        if not is_page(output):
            raise InputError("a report is a web page; end the name with .html", output)
        check_writable(output, origin)
    page = replace(
        report_of(read_goals(inputs, options), paths_among(inputs), show_literals=show_literals), origin=origin
    )
    if output:
        page.save(output)
    return page


@without_collection()
def report_of(table: GoalTable, paths: list[str], *, show_literals: bool) -> Page:
    discretion, explained = Discretion(table, show_literals=show_literals), Explained(table)
    ledger, texts = ledger_of(explained), Texts()
    findings = _findings(explained, ledger, discretion, texts)
    goals = list(describe_goals(explained, ledger, discretion, texts))
    network = goal_network(table)
    withhold_values(network, discretion)
    totals = _totals(explained, ledger)
    data = {
        "labels": LABELS,
        "keywords": sorted(map(str.upper, KEYWORDS)),
        "slices": SLICES,
        "span": ledger.span,
        "hasDurations": totals["ms"] is not None,
        "tasks": [discretion.name(name) for name in ledger.tasks],
        "hasOtherTasks": "tasks" in ledger.pooled,
        "users": ledger.users,
        "sources": ledger.sources,
        "groups": ledger.groups,
        "cells": ledger.cells.rows(),
        "findings": findings,
        "findingCells": ledger.finding_cells.rows(),
        "goals": goals,
        "texts": list(texts),
    }
    html = render(
        "report.html",
        _STYLES,
        _SCRIPTS,
        names=[Path(name_of(path)).resolve().name for path in paths],
        data=data,
        totals=totals,
        pooled=ledger.pooled,
        show_literals=show_literals,
        hot=hot_spots.hot_spots(table, discretion),
        maps=hot_spots,
        drawing=layout.draw(network.graph, _COMMUNITIES_DRAWN),
        layout=layout,
        trends=trends(table, discretion),
        account=_without_folders(table.log.account.lines(), paths),
        version=version("goalseg"),
    )
    return Page(html, table.account())


def _totals(explained: Explained, ledger: Ledger) -> dict[str, Any]:
    goals, table = explained.frame, explained.goals.log.table
    faults = explained.findings.filter("fault")
    return {
        "queries": len(table),
        "goals": len(goals),
        "tasks": goals["name"].n_unique(),
        "ms": goals["duration_ms"].sum() if goals["duration_ms"].count() else None,
        **{f"{name}s": table[name].drop_nulls().n_unique() if name in table else 0 for name in ("user", "source")},
        "faults": faults["fingerprint"].n_unique(),
        "faulty_goals": faults["goal"].n_unique(),
        "avoidable": faults["round_trips_saved"].sum(),
        "unparsed": int(
            np.array([not shape.parsed for shape in explained.goals.shapes])[explained.goals.shape_numbers].sum()
        ),
        "span": ledger.span,
    }


def _findings(explained: Explained, ledger: Ledger, discretion: Discretion, texts: Texts) -> list[Record]:
    """Each listed finding, with the queries of its costliest case."""
    cases = explained.findings.join(ledger.findings, on=["goal", "fingerprint"], how="semi")
    rows_of = dict(cases.sort("duration_ms", "round_trips_saved").select("fingerprint", "queries").iter_rows())
    records = []
    for finding in ledger.findings.iter_rows(named=True):
        rows = rows_of[finding["fingerprint"]]
        queries = pl.DataFrame(
            {"row": rows, "shape": explained.goals.shape_numbers[explained.goals.positions_of(rows)]}
        )
        runs = queries.group_by("shape", maintain_order=True).agg(pl.first("row"), pl.len()).head(_QUERIES_A_FINDING)
        sent = zip(discretion.queries(runs["row"].to_list()), runs["len"], strict=True)
        records.append(
            {
                **{name: finding[name] for name in ("kind", "fault", "goal", "evidence", "nested", "across_sources")},
                **{name: discretion.name(finding[name] or "") for name in ("parent", "child", "key")},
                "sent": [(texts[sql], times) for sql, times in sent],
                "unlisted": len(rows) - runs["len"].sum(),
                "sql": texts[discretion.rewrite(finding["sql"], rows)] if finding["sql"] else None,
            }
        )
    return records


def _without_folders(lines: list[str], paths: list[str]) -> list[str]:
    """A folder's name can be a person's or a customer's."""
    # A file is named as it was given, and one in a folder as `Path` spells it.
    for path in sorted({*paths, *(str(Path(path)) for path in paths)}, key=len, reverse=True):
        lines = [re.sub(rf"(?<!\S){re.escape(path)}", Path(path).name.replace("\\", r"\\"), line) for line in lines]
    return lines
