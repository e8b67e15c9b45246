"""MLflow saturated: three workers under one database user, with no think time."""

from contextlib import ExitStack
from pathlib import Path

from generators.recording.harness import Actor, by_application, create_database, drive, saturated
from generators.recording.postgres import Server
from generators.recording.programs import WORKERS, worker
from generators.recording.recorder import Recording


def record(server: Server, directory: Path) -> Recording:
    create_database(server, "mlflow", [])
    url = server.url("mlflow", "mlflow", "postgresql+psycopg2")
    with ExitStack() as stack:
        actors = []
        for name in ("alpha", "beta", "gamma"):
            command = ["python", str(WORKERS / "mlflow_calls.py"), url, name]
            operations = stack.enter_context(
                worker(command, directory, PGAPPNAME=name, MLFLOW_DISABLE_TELEMETRY="true")
            )
            actors.append(Actor(name, operations))
        return drive(server, actors, saturated, goals=480).finish(by_application(server))
