"""Fuzz the parsers that we wrote. Needs `pip install atheris`.

Kernels are compiled with bounds checks, so that a read or write out of range raises.
"""

import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from enum import StrEnum
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
from typer import Argument, Option

from generators.shared import BUILD, ROOT
from goalseg.errors import InputError
from goalseg.logs import Query, ReadOptions, Secrets, query_texts, read_log
from goalseg.logs.csv_records import split_records
from goalseg.logs.json_fields import pick_strings
from goalseg.logs.line_format import Piece, piece_of
from goalseg.logs.mysql.records import group_lines
from goalseg.logs.mysql.slow_headers import find_openings, read_headers
from goalseg.logs.postgres.stderr import parse_stderr
from goalseg.logs.scripts import split_statements
from goalseg.sql.dialects import style
from goalseg.sql.scanner import scan
from goalseg.sql.texts import pack


class Target(StrEnum):
    POSTGRES = "postgres"
    CSV = "csv"
    JSONLOG = "jsonlog"
    MYSQL = "mysql"
    SQL = "sql"
    SCANNER = "scanner"


_FOLDER = BUILD / "fuzzing"
_FUZZ = "import sys; from experiments.fuzzing import Target, fuzz; fuzz(Target(sys.argv[1]), sys.argv[2:])"
_WHOLE_READS = 100  # one input in this many also goes through every step, which takes that much longer
_DIALECTS = ("postgres", "mysql", "tsql", "bigquery", "snowflake")
_PREFIX = "2024-03-01 10:00:00.000 UTC [7] ann@shop "
_SQL = "INSERT INTO t (a, token) VALUES ($1, E'x\\'y'), (-1.5e3, $q$z$q$); /* u://a:b@c */ SELECT \"n\", [m] -- ?"
_MESSAGES = (
    "LOG:  connection authorized: user=ann database=shop",
    f"LOG:  execute s/c: {_SQL}",
    "DETAIL:  parameters: $1 = 'o''k', $2 = NULL",
    "LOG:  duration: 0.5 ms",
    "LOG:  statement: PREPARE p AS SELECT $1",
    "LOG:  duration: 1.5 ms  statement: EXECUTE p(1)",
    'LOG:  AUDIT: SESSION,1,1,READ,SELECT,,,"SELECT $1, $2","a,"',
    "LOG:  duration: 0.5 ms  parse s: SELECT $1",
    "LOG:  duration: 0.5 ms  bind s/c: SELECT $1",
    "LOG:  duration: 0.5 ms  execute s/c: SELECT $1",
    "LOG:  execute fetch from s/c: SELECT $1",
    "ERROR:  oops",
    "STATEMENT:  SET search_path TO a",
)
_FIELDS = {"error_severity": "LOG", "session_id": "a.b", "message": f"execute s: {_SQL}", "detail": _MESSAGES[2][9:]}
_CSV_START = '2024-03-01 10:00:00.000 UTC,"ann","shop",7,"h",a.b,1,"",,,0,'
_SEEDS = {
    "postgres": "".join(f"{_PREFIX}{message}\n" for message in _MESSAGES) + "\t, b\n",
    "csvlog": f'{_CSV_START}LOG,00000,"execute s: SELECT ""a"", $1","parameters: $1 = \'1\'",,,,,,,,"psql"\n'
    f'{_CSV_START}ERROR,42601,"oops",,,,,,"SELECT\n1",,,""\n',
    "jsonlog": json.dumps(_FIELDS | {"timestamp": _PREFIX[:27], "user": "é😀\n", "pod": {"a": [1, "}"]}}) + "\n",
    "syslog": "".join(f"Mar  1 10:00:00 h postgres[7]: [{at}-1] a@b {text}\n" for at, text in enumerate(_MESSAGES)),
    "cloudsql": "".join(json.dumps({"textPayload": f"[7]: {text}", "timestamp": "2024"}) + "\n" for text in _MESSAGES),
    "mysql-general": "240301  9:00:00\t 7 Connect\ta@h on d\n\t\t 7 Query\tUSE `e`\n\t\t 7 Query\tSELECT 'x\n"
    "\t\t 9 Query\t'\n2024-03-01T10:00:00.1Z\t 7 Query\tEXECUTE p\n\t\t 7 Execute\tSELECT 1\n",
    "mysql-slow": "# Time: 240301 10:00:00\n# User@Host: a[a] @ h []  Id: 7\n# Query_time: 0.5  Rows_sent: 1\n"
    f"use d;\nSET timestamp=1709287200;\n{_SQL};\n",
    "prefixed": "".join(f"db-{at % 2}  | {_PREFIX}{text}\ndb-0  | \t, b\n" for at, text in enumerate(_MESSAGES)),
    "wrapped-json": "".join(json.dumps({"log": f"{_PREFIX}{text}\n", "stream": "e"}) + "\n" for text in _MESSAGES),
    "azure": json.dumps({"records": [{"properties": {"errorLevel": "LOG", "message": "statement: SELECT 1"}}]}) + "\n",
    "cloudwatch-csv": f'timestamp,message\n1,"{_PREFIX}LOG:  statement: SELECT 1\n\t, b"\n',
    "mysql-audit": "20240301 10:00:00,h,a,c,7,1,QUERY,d,'SELECT \\'a\\'',0\n1709287200000000,g,a,c,7,2,QUERY,,'x',1\n",
    "csv": 'sql;time;duration_ms;row_count;params\n"SELECT ?\n""a""";21/03/2024 1:00 PM;1,5;1.000;[1]\n',
    "sql": f"DELIMITER ;\n{_SQL}\n;COPY t FROM stdin;\n\\.\nGO\n",
}
_FORMATS = {
    Target.POSTGRES: ("postgres", "syslog", "cloudsql", "prefixed"),
    Target.CSV: ("csvlog", "csv", "cloudwatch-csv"),
    Target.JSONLOG: ("jsonlog", "wrapped-json", "azure"),
    Target.MYSQL: ("mysql-slow", "mysql-general", "mysql-audit"),
    Target.SQL: ("sql",),
    Target.SCANNER: ("sql",),
}


def main(
    targets: Annotated[list[Target] | None, Argument(help="Which parsers to fuzz.  [default: all]")] = None,
    minutes: Annotated[float, Option(help="For each of them.")] = 10,
) -> None:
    """Inputs that crash a parser, or take it a minute, are saved under build/fuzzing."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(_FOLDER), "POLARS_MAX_THREADS": "1"}
    failed = False
    for target in targets or Target:
        limits = [f"-max_total_time={max(round(minutes * 60), 1)}", "-timeout=60", "-max_len=2048"]
        command = [sys.executable, "-c", _FUZZ, target, *limits, f"-artifact_prefix={_FOLDER}/{target}-"]
        run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, errors="replace")
        done = re.search(r"Done \d+ runs.*", run.stderr)
        print(f"{target}: {done[0] if done else run.stderr[-1500:] + run.stdout[-3000:]}", flush=True)
        failed |= run.returncode != 0
    sys.exit(int(failed))


def fuzz(target: Target, libfuzzer_options: list[str]) -> None:
    """libFuzzer ends the process."""
    atheris = import_module("atheris")
    for function in set(_plain_functions()):
        atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as folder:
        corpus, path, formats = _FOLDER / target, Path(folder, "input"), _FORMATS[target]
        corpus.mkdir(exist_ok=True)

        def check(data: bytes) -> None:
            text = data.decode(errors="replace")
            _CHECKS[target](text)
            turn, rest = divmod(zlib.crc32(data), _WHOLE_READS)  # by content, so that a saved input fails again
            if rest == 0:
                _check_masking(text)
                _check_reading(data, (*formats, None)[turn % (len(formats) + 1)], path)

        for name in formats:  # this also compiles, before the clock starts
            (corpus / name).write_text(_SEEDS[name])
            _CHECKS[target](_SEEDS[name])
            _check_reading(_SEEDS[name].encode(), name, path)
        _check_masking(_SQL)
        atheris.Setup([target, *libfuzzer_options, str(corpus)], check)
        atheris.Fuzz()


def _piece(text: str) -> Piece:
    return piece_of(np.frombuffer(text.encode(), np.uint8))


def _dialect(text: str) -> str:
    return _DIALECTS[len(text) % len(_DIALECTS)]


def _check_postgres(text: str) -> None:
    for params in parse_stderr(_piece(text)).entries["params"].drop_nulls():
        json.loads(params)


def _check_csv(text: str) -> None:
    data = text.encode()
    records = split_records(np.frombuffer(data, np.uint8), ",;"[len(data) % 2], 3, ended=len(data) % 3 > 0)
    assert records.bounds[-1] == len(data)
    assert (np.diff(records.bounds) > 0).all()


def _check_jsonlog(text: str) -> None:
    """Where a line is JSON, its message is the one that the standard library finds. Any text may be bound."""
    query_texts(pl.DataFrame({"sql": ["SELECT $1, :message, $3"], "params": [text], "dialect": [_dialect(text)]}))
    fields, whole = pick_strings(_piece(text), {"message": "message"})
    messages = fields["message"].texts()
    for index, line in enumerate(text.split("\n")):
        with suppress(ValueError, RecursionError):
            if '"message"' in line and isinstance(record := json.loads(line), dict) and "message" in record:
                assert whole[index]
                if isinstance(message := record["message"], str):
                    assert messages.text(index) == message.encode(errors="replace").decode()


def _check_mysql(text: str) -> None:
    piece = _piece(text)
    firsts, lasts, _ = group_lines(piece, find_openings(piece))
    for field in read_headers(piece, firsts, lasts).values():
        for start, stop in zip(field.starts.tolist(), field.stops.tolist(), strict=True):
            assert start < 0 or start <= stop <= len(piece.data)


def _check_sql(text: str) -> None:
    for statement in split_statements(text.encode(), style(_dialect(text))):
        statement.decode()


def _check_scanner(text: str) -> None:
    """Literals lie in order inside the text."""
    literals = scan(pack([text]), np.array([style(_dialect(text))]), keep_shapes=True).literals
    edges = [0, *(edge for span in literals[["start", "stop"]].tolist() for edge in span), len(text.encode())]
    assert all(earlier <= later for earlier, later in pairwise(edges))


_CHECKS = {
    Target.POSTGRES: _check_postgres,
    Target.CSV: _check_csv,
    Target.JSONLOG: _check_jsonlog,
    Target.MYSQL: _check_mysql,
    Target.SQL: _check_sql,
    Target.SCANNER: _check_scanner,
}


def _check_masking(text: str) -> None:
    Secrets().mask_query(Query(text, error=text), _dialect(text))
    query_texts(pl.DataFrame({"sql": [text], "params": ['["a", 1]'], "dialect": [_dialect(text)]})).to_list()


def _check_reading(data: bytes, name: str | None, path: Path) -> None:
    """Any bytes give queries or an InputError, whether the format is named or not. Its seed gives queries."""
    path.write_bytes(data)
    with nullcontext() if name and data == _SEEDS[name].encode() else suppress(InputError):
        log = read_log(path, ReadOptions(format=name, dialect="postgres"))
        assert query_texts(log.table).count() == log.account.read
        log.table.to_dicts()


def _plain_functions() -> Iterator[Callable[..., object]]:
    """The readers' functions and methods, whose coverage guides the search. Numba cannot compile instrumented code."""
    for found in pkgutil.walk_packages(import_module("goalseg.logs").__path__, "goalseg.logs."):
        for member in vars(import_module(found.name)).values():
            for function in vars(member).values() if inspect.isclass(member) else [member]:
                if inspect.isfunction(function) and function.__module__ == found.name:
                    yield function
