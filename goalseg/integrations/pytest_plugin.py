"""pytest loads this in every run, so it holds only the options. The rest is imported when one of them is given."""

from argparse import Namespace

import pytest

_NAME = "goalseg-checks"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("goalseg", "finding N+1 loops and other waste in SQL").addoption
    add("--goalseg", action="store_true", help="Fail each test whose SQL has a fault. The options below imply this.")
    add("--goalseg-fail-on", action="append", metavar="KIND", help="Fail only on this kind of finding. Repeatable.")
    add("--goalseg-budget", type=int, metavar="N", help="Also fail if a test, or a request in it, sends more queries.")
    add("--goalseg-baseline", metavar="FILE", help="Findings that this file has for a test do not fail it.")
    add("--goalseg-write-baseline", metavar="FILE", help="Save each test's findings there instead of failing on them.")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may open a connection as it is imported."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    marker = "goalseg(allow=KINDS, budget=N): allow findings, each as KIND or KIND:TABLE, or limit the test's queries"
    config.addinivalue_line("markers", marker)
    _start(config, config.option)


@pytest.fixture(scope="session")
def goalseg_record(pytestconfig: pytest.Config) -> object:
    """A function that has a DB-API connection checked under --goalseg. Use what it returns instead."""
    checks = pytestconfig.pluginmanager.get_plugin(_NAME)
    return checks.recording.wrap if checks else lambda connection: connection


def _start(config: pytest.Config, options: Namespace) -> None:
    given = [value for name, value in vars(options).items() if name.partition("_")[0] == "goalseg"]
    if any(value is not None and value is not False for value in given) and not config.pluginmanager.has_plugin(_NAME):
        from goalseg.integrations.pytest_checks import Checks

        config.pluginmanager.register(Checks(config, options), _NAME)
