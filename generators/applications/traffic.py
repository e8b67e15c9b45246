"""One made-up application at work."""

import math
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import Any

from generators.applications.handlers import Application
from generators.applications.pace import Pace
from generators.chance import given_or_drawn, log_uniform, weighted
from generators.simulation import Goal, Simulation, Traffic
from generators.simulation.records import made_up_driver, records
from goalseg.errors import InputError

_ONE_AT_A_TIME = {"worker": 5, "request": 1.5, "query": 0.3, "lifo": 1, "fifo": 2, "pgbouncer": 0.3}
_OVERLAPPING = {"worker": 2.5, "request": 1, "query": 0.2, "lifo": 2.5, "fifo": 1.5, "pgbouncer": 2.5}
_FANNING_OUT = {"query": 0.2, "lifo": 3, "fifo": 1.5, "pgbouncer": 1.5}
_MOST_CLIENTS = 30
_TRIAL_REQUESTS = 12


def application_log(
    seed: int,
    statements: int,
    *,
    fan_out: bool | None = None,
    databases: int | None = None,
    ping: bool | None = None,
    set_up: bool | None = None,
    **traffic: Any,
) -> list[dict[str, Any]]:
    """Give at least this many statements of one application, in whole requests and in the order of their starts.

    `traffic` takes the settings of `Traffic`. The seed draws whatever is not given.
    """
    if databases is not None and databases < 1:
        raise InputError("databases must be at least 1")
    rng = Random(f"traffic {seed}")
    fan_out, ping, set_up = (
        given_or_drawn(fan_out, rng, 0.25),
        given_or_drawn(ping, rng, 0.12),
        given_or_drawn(set_up, rng, 0.4),
    )
    drawn_databases = rng.choices((1, 2), (7, 3))[0]
    application = Application(Random(f"application {seed}"), databases=databases or drawn_databases, fan_out=fan_out)
    saturated = rng.random() < (0.7 if application.is_one_loop else 0.12)
    pace = Pace(Random(f"pace {seed}"), saturated=saturated)

    def request(client: int) -> Goal:
        while True:
            kind, sent = application.request(client)
            if sent:  # a request that caches answer leaves no trace
                return pace.goal(kind, sent)

    def next_goal(client: int) -> Goal | None:
        nonlocal statements
        if statements <= 0:
            return None
        goal = request(client)
        statements -= goal.queries()
        return goal

    driver = made_up_driver(rng, pace.base, ping=ping, set_up=set_up)
    trials = [request(-1) for _ in range(_TRIAL_REQUESTS)]
    settings = _draw_traffic(rng, traffic, trials, pace.base, saturated=saturated, fan_out=fan_out)
    return records(Simulation(settings, driver, rng).serve(next_goal), f"application{seed}", "postgres")


def _draw_traffic(
    rng: Random, given: dict[str, Any], trials: list[Goal], pause: float, *, saturated: bool, fan_out: bool
) -> Traffic:
    """Draw the settings that are not given, so that they suit those that are and the length of a request."""
    asked = Traffic(**given)
    load = given.get("load", log_uniform(rng, 0.5, 10) * (rng.random() < 0.25))
    span = fmean(goal.span() for goal in trials) * (1 + load)
    request = span + fmean(goal.lead for goal in trials) * (1 + load)
    busy = asked.in_flight or (log_uniform(rng, 1.2, 7) if rng.random() < 0.88 else log_uniform(rng, 7, _MOST_CLIENTS))
    # A client's think time, in requests.
    idle = 0 if saturated else min(log_uniform(rng, 0.1, 6), max(_MOST_CLIENTS / busy - 1, 0))
    arrivals = weighted(rng, {"alone": 2.5, "closed": 5, "people": 0.7, "open": 1.8})
    if "in_flight" in given:
        arrivals = "open" if asked.in_flight else "closed"
    elif "clients" in given:
        arrivals = "alone" if asked.clients == 1 else "closed"
    elif "think_ms" in given and arrivals == "open":
        arrivals = "closed"

    traffic = Traffic(clients=min(max(round(busy * (1 + idle)), 2), _MOST_CLIENTS), think_ms=idle * request, load=load)
    if arrivals == "alone":
        pauses = log_uniform(rng, 3, 80) if rng.random() < 0.67 else log_uniform(rng, 80, 20_000)
        breaks = 0 if "think_ms" in given else rng.choice((0, 0, 0, 0.01, 0.05, 0.1))
        traffic = replace(traffic, clients=1, think_ms=0 if saturated else pause * pauses, breaks=breaks)
    elif arrivals == "people":
        traffic = replace(traffic, clients=rng.randint(3, _MOST_CLIENTS), think_ms=log_uniform(rng, 300, 8000))
    elif arrivals == "open":
        traffic = replace(traffic, clients=math.ceil(busy * log_uniform(rng, 2, 10)), in_flight=busy * span / request)
    traffic = replace(traffic, **given)

    # Workers are also busy before a request's first query.
    rate = traffic.in_flight / span if traffic.in_flight else traffic.clients / (request + traffic.think_ms)
    demand = rate * request
    usual = _FANNING_OUT if fan_out else _ONE_AT_A_TIME if arrivals == "alone" else _OVERLAPPING
    connections = given.get("connections", weighted(rng, usual))
    is_pooled = connections in ("lifo", "fifo")
    # A limit that was not asked for must not hold back the overlap that was.
    is_tight = rng.random() < 0.35 and not given.keys() & {"clients", "in_flight"}
    size = max(round(demand * rng.uniform(0.4, 0.9)), 2) if is_tight else math.ceil(demand * rng.uniform(1.5, 2.5)) + 1
    has_size = connections == "fifo" or (arrivals != "alone" and (is_tight or rng.random() < 0.5))
    traffic = replace(
        traffic,
        connections=connections,
        pool_size=size if has_size else None,
        processes=rng.choice((1, 1, 1, 2, 3)) if is_pooled and "pool_size" not in given else 1,
        idle_ms=(request + traffic.think_ms) * log_uniform(rng, 2, 30) if rng.random() < 0.3 else math.inf,
    )
    return replace(traffic, **given)
