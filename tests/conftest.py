import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from generators.recording.postgres import is_installed, temporary_server
from generators.shared import ROOT, SHARED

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


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One cluster of two executors serves every test. All of it listens on loopback alone."""
    import pyspark

    from goalseg.integrations.spark.sessions import builder

    folder = tmp_path_factory.mktemp("spark")
    for name in ("bin", "jars", "python"):  # workers write into Spark's home
        (folder / name).symlink_to(Path(pyspark.__file__).with_name(name))
    environment = {
        "SPARK_HOME": str(folder),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT),
    }
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.local.dir": str(folder),
        "spark.locality.wait": "0",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder),
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        with builder("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as started:
            yield started
