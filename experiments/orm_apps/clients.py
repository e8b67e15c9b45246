"""The library under several clients at once, as it is or with one loop added."""

import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from random import Random

from generators.recording.postgres import temporary_server

CLIENTS = 8
# By the task that gets a loop: the table that it reads. Other tasks send the same loop, which makes it hard to see.
ADDED_LOOPS = {"one book": "member", "offset paging": "author"}
_THINK_SECONDS = 0.02


def record(application: str, loop: str | None, rounds: int, seed: int) -> bytes:
    """The server's log, with no comments or traces. Each client picks its tasks at random."""
    module = import_module(f"experiments.orm_apps.with_{application}")
    tasks = list((module.TASKS | ({loop: module.WITH_A_LOOP[loop]} if loop else {})).values())
    with temporary_server() as server:
        server.execute(Path(__file__).with_name("library.sql").read_text())
        with module.connected(server) as run, ThreadPoolExecutor(CLIENTS) as pool:
            start = server.log.stat().st_size

            def browse(client: int) -> None:
                rng = Random(f"{seed} {loop} {client}")
                for task in rng.choices(tasks, k=rounds * len(tasks) // CLIENTS):
                    run(task, rng)
                    time.sleep(rng.expovariate(1 / _THINK_SECONDS))

            list(pool.map(browse, range(CLIENTS)))
            return server.log.read_bytes()[start:]
