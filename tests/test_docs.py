import doctest
import importlib
import os
import pkgutil
import re

import pytest
from click.testing import CliRunner

import goalseg
from generators.shared import ROOT
from goalseg.cli import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def command_reference():
    names = list(app.commands)
    helps = [
        CliRunner().invoke(app, [name, "--help"], prog_name="goalseg", terminal_width=110).output for name in names
    ]
    sections = "".join(f"\n## {name}\n\n```text\n{text}```\n" for name, text in zip(names, helps, strict=True))
    return f"# Commands\n\nThis page is each command's `--help`. `make docs` writes it.\n{sections}"


def test_the_command_reference_is_the_real_help():
    page = ROOT / "docs/commands.md"
    if os.environ.get("GOALSEG_WRITE_DOCS"):
        page.write_text(command_reference())
    assert page.read_text() == command_reference()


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
