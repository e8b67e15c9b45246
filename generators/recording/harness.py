"""Actors that draw weighted random operations at a given pace, all at once."""

import functools
import itertools
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from generators.recording.postgres import Server
from generators.recording.recorder import Recorder, Statement

Operations = Mapping[str, tuple[float, Callable[[], object]]]
"""The weight and the action of each kind of goal."""

Pace = Callable[[random.Random], float]
"""Draws the seconds to wait before a goal."""


@dataclass(frozen=True)
class Actor:
    """Does one thing at a time. Its name is what tells its statements from the others', as a rule a database user."""

    name: str
    operations: Operations


def saturated(_: random.Random) -> float:
    return 0


def exponential(mean: float) -> Pace:
    return lambda rng: rng.expovariate(1 / mean)


def log_normal(median: float) -> Pace:
    return lambda rng: rng.lognormvariate(math.log(median), 1)


def human(rng: random.Random) -> float:
    return rng.uniform(45, 150) if rng.random() < 0.04 else log_normal(4)(rng)


def create_database(server: Server, name: str, users: Sequence[str]) -> None:
    """Create a database, its owner of the same name, and users with the owner's rights."""
    members = "".join(f"CREATE USER {user} IN ROLE {name};" for user in users)
    server.execute(f"CREATE USER {name}; CREATE DATABASE {name} OWNER {name}; {members}")


def drive(server: Server, actors: Sequence[Actor], pace: Pace, goals: int) -> Recorder:
    """Warm up with every operation, then record until the actors have begun `goals` operations between them."""
    warm_up(actors)
    recorder = Recorder(server)
    perform(actors, pace, goals, recorder.begin)
    return recorder


def warm_up(actors: Sequence[Actor]) -> None:
    for actor in actors:
        for _, action in actor.operations.values():
            action()


def perform(actors: Sequence[Actor], pace: Pace, goals: int, begin: Callable[[str, str], object]) -> None:
    """Do `goals` operations in all. Before each, the actor's thread calls `begin` with its name and the kind."""
    tickets = itertools.count()

    def act(actor: Actor) -> None:
        rng = random.Random(actor.name)
        kinds = list(actor.operations)
        weights = [weight for weight, _ in actor.operations.values()]
        while next(tickets) < goals:
            time.sleep(pace(rng))
            [kind] = rng.choices(kinds, weights)
            begin(actor.name, kind)
            actor.operations[kind][1]()

    with ThreadPoolExecutor(len(actors)) as pool:
        list(pool.map(act, actors))


def by_application(server: Server) -> Callable[[Statement], str]:
    """Tells apart actors that share a user: each gives its name as application_name, and stays connected.

    It asks the server on its first call, so the question comes after the slice has been cut.
    """

    @functools.cache
    def applications() -> dict[str, str]:
        rows = server.execute("SELECT pid, application_name FROM pg_stat_activity").splitlines()
        return dict(row.split("|") for row in rows)

    return lambda statement: applications()[statement.session]
