"""pg-boss: three Node.js processes under one database user, each with a pool, busy but not saturated."""

from contextlib import ExitStack
from pathlib import Path

from generators.recording.harness import Actor, by_application, create_database, drive, exponential
from generators.recording.postgres import Server
from generators.recording.programs import WORKERS, worker
from generators.recording.recorder import Recording


def record(server: Server, directory: Path) -> Recording:
    create_database(server, "jobs", [])
    with ExitStack() as stack:
        actors = []
        for name in ("email", "thumbnails", "billing"):
            command = ["node", str(WORKERS / "pgboss_calls.cjs"), server.url("jobs", "jobs"), name]
            actors.append(Actor(name, stack.enter_context(worker(command, directory))))
        return drive(server, actors, exponential(0.02), goals=1300).finish(by_application(server))
