"""The large logs that benchmarks read. Each is made once, under build/."""

import lzma
import random
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from experiments.kept import kept_file
from experiments.workloads import PUBLIC_APPLICATIONS, shared_file
from generators.recording import mariadb, postgres

MILLION = 1_000_000
_STATEMENT = re.compile(r"^\d.*? ms  (?:statement|execute \S+): ", re.MULTILINE)
# A line's time, or a whole number that stands as a literal or a bound value.
_NUMBER = r"(?:(?<=[=,] )|(?<=[(']))\d+(?=[',); ]|$)"
_POSTGRES_FRESH = re.compile(rf"(^\d{{4}}-\d\d-\d\d \d\d:\d\d|{_NUMBER})", re.MULTILINE)
_MARIADB_FRESH = re.compile(rf"(\d{{6}} [ \d]\d:\d\d|timestamp=\d+|{_NUMBER})", re.MULTILINE)
_TILE = timedelta(minutes=5)
_CLIENTS = 4
_POSTGRES_SUFFIXES = {"stderr": ".log", "csvlog": ".csv", "jsonlog": ".json"}
_LAST_STATEMENT = "SELECT 'the end'"

_MARIADB_TILE = 28_000  # statements
_BANK = """CREATE TABLE branches (id int PRIMARY KEY, balance int) SELECT seq id, 0 balance FROM seq_1_to_4;
CREATE TABLE tellers (id int PRIMARY KEY, balance int) SELECT seq id, 0 balance FROM seq_1_to_40;
CREATE TABLE accounts (id int PRIMARY KEY, balance int) SELECT seq id, 0 balance FROM seq_1_to_10000;
CREATE TABLE history (teller_id int, branch_id int, account_id int, amount int, made_at datetime);"""
_DEPOSIT = """BEGIN;
UPDATE accounts SET balance = balance + {amount} WHERE id = {account};
SELECT balance FROM accounts WHERE id = {account};
UPDATE tellers SET balance = balance + {amount} WHERE id = {teller};
UPDATE branches SET balance = balance + {amount} WHERE id = {branch};
INSERT INTO history VALUES ({teller}, {branch}, {account}, {amount}, NOW());
COMMIT;
"""
_TRANSACTION = _DEPOSIT.count(";")  # statements, as in pgbench's default script


def tiled_log(statements: int = MILLION) -> Path:
    """The four public application logs, repeated with later times and fresh literals to at least this size."""
    files = [shared_file("apps", name, "postgresql.log") for name in PUBLIC_APPLICATIONS]
    return _tiled("tiled", "".join(file.read_text() for file in files), statements)


def concurrent_log(statements: int = MILLION) -> Path:
    """The same of a shop behind pgbouncer, all of whose statements must be untangled."""
    packed = shared_file("concurrent", "oscar", "postgresql.log.xz")
    return _tiled("concurrent", lzma.decompress(packed.read_bytes()).decode(), statements)


def _tiled(name: str, text: str, statements: int) -> Path:
    tiles = -(-statements // len(_STATEMENT.findall(text)))
    return kept_file(f"{name}-{statements}.log", None, partial(_write_tiles, _POSTGRES_FRESH.split(text), tiles))


def pgbench_log(statements: int = MILLION, destination: str = "stderr") -> Path:
    """A real pgbench run of four clients in the simple protocol, as `stderr`, `csvlog` or `jsonlog`."""
    names = {name: f"pgbench-{statements}{suffix}" for name, suffix in _POSTGRES_SUFFIXES.items()}

    def write(path: Path) -> None:
        logging = {"log_destination": ",".join(names), "log_rotation_size": "0", "log_rotation_age": "0"}
        with postgres.temporary_server(collector=True, synchronous_commit="off", **logging) as server:
            server.run("pgbench", "--initialize", f"--scale={_CLIENTS}", "--quiet")
            each = -(-statements // (_CLIENTS * _TRANSACTION))
            server.run("pgbench", "--protocol=simple", f"--client={_CLIENTS}", f"--transactions={each}")
            server.execute(_LAST_STATEMENT)
            for name, suffix in _POSTGRES_SUFFIXES.items():
                keep = partial(shutil.copyfile, _once_written(server.log.with_suffix(suffix)))
                keep(path) if name == destination else kept_file(names[name], None, keep)

    return kept_file(names[destination], None, write)


def mariadb_log(statements: int = MILLION, kind: str = "general") -> Path:
    """The `general` or `slow` log of four clients making deposits.

    A real run of 28,000 statements is repeated with later times and fresh literals to at least this size.
    """
    names = {name: f"mariadb-{name}-{statements}.log" for name in ("general", "slow")}
    tiles = -(-statements // _MARIADB_TILE)
    each = -(-statements // (tiles * _CLIENTS * _TRANSACTION))

    def write(path: Path) -> None:
        with mariadb.temporary_server("clerk", "bank", _BANK) as server, ThreadPoolExecutor(_CLIENTS) as clients:
            list(clients.map(server.execute, [_deposits(each, seed) for seed in range(_CLIENTS)]))
            for name in names:
                keep = partial(_write_tiles, _MARIADB_FRESH.split(server.log(name).read_text()), tiles)
                keep(path) if name == kind else kept_file(names[name], None, keep)

    return kept_file(names[kind], None, write)


def _once_written(log: Path) -> Path:
    """The logging collector writes a moment late."""
    for _ in range(100):
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - 4096, 0))
            if _LAST_STATEMENT.encode() in file.read():
                return log
        time.sleep(0.1)
    raise RuntimeError(f"PostgreSQL did not finish writing {log.name}")


def _deposits(count: int, seed: int) -> str:
    draw = partial(random.Random(seed).randint, 1)
    return "".join(
        _DEPOSIT.format(amount=draw(5000), account=draw(10_000), teller=draw(40), branch=draw(4)) for _ in range(count)
    )


def _write_tiles(pieces: list[str], tiles: int, path: Path) -> None:
    """Every second piece is a time or a number, which each tile moves on."""
    variables = pieces[1::2]
    with path.open("w") as file:
        for tile in range(tiles):
            fresh = {variable: _in_tile(variable, tile) for variable in set(variables)}
            pieces[1::2] = map(fresh.__getitem__, variables)
            file.write("".join(pieces))


def _in_tile(variable: str, tile: int) -> str:
    if variable.isdigit():
        return str(int(variable) + 1009 * tile)
    if variable.startswith("timestamp="):
        return f"timestamp={int(variable.removeprefix('timestamp=')) + _TILE.seconds * tile}"
    layout = "%Y-%m-%d %H:%M" if "-" in variable else "%y%m%d %H:%M"
    return (datetime.strptime(variable, layout) + _TILE * tile).strftime(layout)
