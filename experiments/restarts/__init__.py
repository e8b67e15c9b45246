"""Whether `watch` makes each query final exactly once, through stops, kills and rotations at random moments."""

import random
import tempfile
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import Annotated

import polars as pl
from typer import Exit, Option

from experiments import output
from experiments.restarts.servers import ROTATIONS, SERVERS
from experiments.restarts.trials import ACTIONS, run_with_processes

_ACTIONS_A_TRIAL = 20


def main(
    actions: Annotated[int, Option(help="How many stops, kills and rotations. Compressions come on top.")] = 200,
    seed: int = 0,
) -> None:
    """Run the command against made-up servers. It exits with 1 if a query is lost or repeated."""
    chance, rows, done = random.Random(seed), [], Counter[str]()
    kinds = zip(*(cycle(chance.sample(names, len(names))) for names in (list(SERVERS), ROTATIONS)), strict=True)
    while done.total() - done["compression"] < actions:
        server, rotation = next(kinds)
        with tempfile.TemporaryDirectory() as folder:
            outcome = run_with_processes(Path(folder), server, rotation, _ACTIONS_A_TRIAL, chance.getrandbits(32))
        done += outcome.actions
        counts = {f"{action}s": outcome.actions[action] for action in ACTIONS}
        found = {"queries": outcome.queries, "lost": outcome.lost, "repeated": outcome.repeated}
        rows.append({"log": server, "rotated": rotation, **counts, **found, "notes": len(outcome.notes)})
    table = pl.DataFrame(rows)
    output.show("Each query final exactly once", pl.concat([table, table.sum().with_columns(log=pl.lit("all"))]))
    raise Exit(int(any(row["lost"] or row["repeated"] for row in rows)))
