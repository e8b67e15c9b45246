import doctest
import importlib
import os
import pkgutil
import re
from itertools import zip_longest

import pytest
from click.testing import CliRunner

import goalseg
from generators.shared import ROOT
from goalseg.cli import app
from goalseg.planning.rules import RULES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def command_reference():
    names = list(app.commands)
    helps = [
        CliRunner().invoke(app, [name, "--help"], prog_name="goalseg", terminal_width=110).output for name in names
    ]
    sections = "".join(f"\n## {name}\n\n```text\n{text}```\n" for name, text in zip(names, helps, strict=True))
    return f"# Commands\n\nThis page is each command's `--help`. `make docs` writes it.\n{sections}"


def finding_reference():
    def example(comment, queries, sources=()):
        lines = [f"{sql};" + f"  -- to {source}" * bool(source) for sql, source in zip_longest(queries, sources)]
        return "\n".join([f"-- {comment}", *lines])

    lines = [
        "# Kinds of finding\n",
        "A fault is waste. The other kinds look like waste, but are done on purpose, and `--fail-on any` passes them.",
        "[Explaining goals](goals.md#findings) says what a finding holds. `make docs` writes this page.\n",
        "| Kind | Fault | Meaning |\n|---|---|---|",
        *(f"| `{rule.kind}` | {'yes' if rule.fault else 'no'} | {rule.meaning} |" for rule in RULES),
    ]
    for rule in RULES:
        bad = example("Found" + f", {rule.wait_ms / 1000:g} s apart" * (rule.wait_ms > 1), rule.bad, rule.sources)
        lines += [f"\n## {rule.title}\n\n`{rule.kind}`: {rule.words}\n"]
        lines += [f"```sql\n{bad}\n\n{example('Instead', rule.good)}\n```"]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(("name", "write"), [("commands.md", command_reference), ("findings.md", finding_reference)])
def test_a_reference_says_what_the_code_does(name, write):
    page = ROOT / "docs" / name
    if os.environ.get("GOALSEG_WRITE_DOCS"):
        page.write_text(write())
    assert page.read_text() == write()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert not doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_docstring_examples_run():
    names = [
        module.name for module in pkgutil.walk_packages(goalseg.__path__, "goalseg.") if "__main__" not in module.name
    ]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) and not sum(result.failed for result in results)


def test_every_public_name_loads():
    assert all(getattr(goalseg, name).__doc__ for name in goalseg.__all__)
