import pytest
from hypothesis import HealthCheck, settings

from generators.recording.postgres import is_installed, temporary_server
from generators.shared import SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public data sets: set GOALSEG_SHARED to their folder")
    return SHARED


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail the run if any test is skipped")


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--fail-on-skip"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def postgres():
    if not is_installed():
        pytest.skip("needs a PostgreSQL server to be installed")
    with temporary_server() as server:
        yield server
