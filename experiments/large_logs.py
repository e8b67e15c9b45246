"""The large logs that benchmarks read. Each is made once, under build/."""

import re
import shutil
from datetime import datetime, timedelta
from pathlib import Path

from experiments.kept import kept_file
from experiments.workloads import PUBLIC_APPLICATIONS, shared_file
from generators.recording.postgres import temporary_server

MILLION = 1_000_000
_STATEMENT = re.compile(r"^\d.*? ms  (?:statement|execute \S+): ", re.MULTILINE)
# A line's minute, or a whole number that stands as a literal or a bound value.
_FRESH = re.compile(r"(^\d{4}-\d\d-\d\d \d\d:\d\d|(?:(?<=[=,] )|(?<=[(']))\d+(?=[',); ]|$))", re.MULTILINE)
_MINUTE = "%Y-%m-%d %H:%M"
_TILE_MINUTES = 5
_PGBENCH_STATEMENTS = 7  # in one run of its default script


def tiled_log(statements: int = MILLION) -> Path:
    """The four public application logs, repeated with later times and fresh literals to at least this size."""

    def write(path: Path) -> None:
        text = "".join(shared_file("apps", name, "postgresql.log").read_text() for name in PUBLIC_APPLICATIONS)
        pieces = _FRESH.split(text)
        variables = pieces[1::2]
        with path.open("w") as file:
            for tile in range(-(-statements // len(_STATEMENT.findall(text)))):
                fresh = {variable: _in_tile(variable, tile) for variable in set(variables)}
                pieces[1::2] = map(fresh.__getitem__, variables)
                file.write("".join(pieces))

    return kept_file(f"tiled-{statements}.log", None, write)


def pgbench_log(statements: int = MILLION) -> Path:
    """A real pgbench run of four clients in the simple protocol."""

    def write(path: Path) -> None:
        with temporary_server(fsync="off", synchronous_commit="off") as server:
            server.run("pgbench", "--initialize", "--scale=4", "--quiet")
            each = -(-statements // (4 * _PGBENCH_STATEMENTS))
            server.run("pgbench", "--protocol=simple", "--client=4", f"--transactions={each}")
            shutil.copyfile(server.log, path)

    return kept_file(f"pgbench-{statements}.log", None, write)


def _in_tile(variable: str, tile: int) -> str:
    if variable.isdigit():
        return str(int(variable) + 1009 * tile)
    return f"{datetime.strptime(variable, _MINUTE) + timedelta(minutes=_TILE_MINUTES * tile):{_MINUTE}}"
