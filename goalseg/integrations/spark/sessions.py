"""Starting Spark for a command."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from goalseg.errors import InputError

_LOOPBACK = "127.0.0.1"


def builder(master: str) -> SparkSession.Builder:
    """With no web UI. A local master listens on loopback alone, and its workers run this Python."""
    made = SparkSession.Builder().master(master).appName("goalseg").config("spark.ui.enabled", "false")
    if not master.startswith("local"):
        return made
    os.environ["SPARK_LOCAL_IP"] = _LOOPBACK
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return made.config("spark.driver.host", _LOOPBACK).config("spark.driver.bindAddress", _LOOPBACK)


@contextmanager
def session(master: str) -> Iterator[SparkSession]:
    """A session whose failures are told in one line. One that was running already is left running."""
    if not master.startswith(("local", "spark://", "k8s://", "yarn")):
        raise InputError(f"--spark takes a master such as spark://host:7077, yarn or local[4], not {master!r}")
    quiet: dict[str, Any] = {"spark.log.level": "ERROR", "spark.ui.showConsoleProgress": sys.stderr.isatty()}
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # files never pass through pandas
    try:
        if running := SparkSession.getActiveSession():
            yield running
        else:
            with builder(master).config(map=quiet).getOrCreate() as started:
                yield started
    except (Py4JJavaError, PySparkException) as error:
        raise InputError(f"Spark failed: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, Py4JJavaError):
        return str(error.java_exception.getMessage()).splitlines()[0]
    if "JAVA_GATEWAY_EXITED" in str(error):
        return "it did not start. It needs Java 17 or later, on the PATH or in JAVA_HOME"
    return str(error).strip().splitlines()[-1]
