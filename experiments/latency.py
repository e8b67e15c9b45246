"""How soon after a request's last query `goalseg watch --follow` gives its `goal` event, on a real PostgreSQL."""

import json
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
import psycopg

from experiments.output import JsonFile, save, show
from generators.recording.postgres import Server, temporary_server
from goalseg.logs import read_log
from goalseg.logs.times import ends_of

_SCHEMA = """
CREATE ROLE shop LOGIN SUPERUSER; CREATE ROLE agent LOGIN SUPERUSER;
CREATE TABLE customers AS SELECT n AS id, 'c' || n AS name FROM generate_series(1, 200) n;
CREATE TABLE orders AS SELECT n AS id, n % 200 + 1 AS customer_id, 0 AS views FROM generate_series(1, 1000) n;
CREATE TABLE items AS SELECT n AS id, n % 1000 + 1 AS order_id, n AS price FROM generate_series(1, 3000) n;
"""
_LOADS = {"one client, a request a second": (1, 1.0), "one client, 5 a second": (1, 0.2), "8 clients, 40": (8, 0.2)}
_THOUGHT = 3  # seconds between an agent's queries
_FIRST = 10  # requests, from which the pace is learned


def main(seconds: int = 40, findings: bool = False, json: JsonFile = None) -> None:
    """Send requests for this long under each load, beside an agent. With --findings, `watch` also checkpoints."""
    table = pl.DataFrame([{"load": name} | _measure(*load, seconds, findings) for name, load in _LOADS.items()])
    show("Seconds from a request's last query to its goal event", table)
    save(table, json)


def _measure(clients: int, pause: float, seconds: int, findings: bool) -> dict[str, object]:
    with temporary_server() as server:
        server.execute(_SCHEMA)
        with _watching(server, findings) as seen, ThreadPoolExecutor(clients + 1) as pool:
            until = time.time() + seconds
            work = [pool.submit(_serve, server, number, pause, until) for number in range(clients)]
            work.append(pool.submit(_explore, server, until))
            requests = sum(each.result() for each in work)
            time.sleep(5)
            stopped_at = time.time()
        ends = ends_of(read_log(server.log).table) / 1e6
    goals = [(at, event) for at, event in seen if event["event"] == "goal"]
    served = [(at, event) for at, event in goals if event["user"] == "shop"]
    delays = np.array([at - ends[event["index"]] for at, event in served])[_FIRST:]
    return {
        "requests": requests,
        "goals": len(served),
        "median": np.median(delays),
        "95th percentile": np.quantile(delays, 0.95),
        "longest": delays.max(),
        "within 2 s": np.mean(delays <= 2),
        "with a task": np.mean([event["task"] is not None for _, event in served[_FIRST:]]),
        "agent's goals closed early": sum(event["user"] == "agent" and at < stopped_at for at, event in goals),
    }


@contextmanager
def _watching(server: Server, findings: bool) -> Iterator[list[tuple[float, dict[str, Any]]]]:
    """Give the events as they come, each with the time at which it did."""
    arguments = [server.log, "--follow"]
    if findings:
        arguments += ["--findings", "--checkpoint", server.directory / "watch.state"]
    subprocess.run(
        [sys.executable, "-m", "goalseg", "watch", server.log, "--findings"], capture_output=True
    )  # compiles
    seen: list[tuple[float, dict[str, Any]]] = []
    command = [sys.executable, "-m", "goalseg", "watch", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        lines = process.stdout
        lines.readline()
        reader = threading.Thread(target=lambda: seen.extend((time.time(), json.loads(line)) for line in lines))
        reader.start()
        try:
            yield seen
        finally:
            process.terminate()
            reader.join()


def _serve(server: Server, seed: int, pause: float, until: float) -> int:
    chance, requests = random.Random(seed), 0
    with psycopg.connect(server.url("shop"), autocommit=True, prepare_threshold=None) as link:
        while time.time() < until:
            customer, requests = chance.randint(1, 200), requests + 1
            link.execute("SELECT id, name FROM customers WHERE id = %s", [customer])
            orders = link.execute("SELECT id FROM orders WHERE customer_id = %s", [customer]).fetchall()
            if chance.random() < 0.6:
                for order in orders:
                    link.execute("SELECT id, price FROM items WHERE order_id = %s", order)
            else:
                with link.transaction():
                    link.execute("UPDATE orders SET views = views + 1 WHERE id = %s", orders[0])
            time.sleep(pause * chance.uniform(0.5, 1.5))
    return requests


def _explore(server: Server, until: float) -> int:
    """One goal, in which a query is refined again and again. It counts as no request."""
    with psycopg.connect(server.url("agent"), autocommit=True, prepare_threshold=None) as link:
        price = 0
        while time.time() < until:
            price += 100
            link.execute("SELECT order_id, sum(price) FROM items WHERE price > %s GROUP BY order_id", [price])
            time.sleep(_THOUGHT)
    return 0
