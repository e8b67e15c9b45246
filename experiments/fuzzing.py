"""Fuzz a reader or the literal scanner: `python -m experiments.fuzzing TARGET [-max_total_time=600] [CORPUS]`.

Needs `pip install atheris`. Kernels are compiled with bounds checks, so that a read or write out of range raises.
"""

import inspect
import json
import os
import pkgutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from generators.shared import BUILD

_PREFIX = "2024-03-01 10:00:00.000 UTC [7] ann@shop "
_SQL = "INSERT INTO t (a, token) VALUES ($1, E'x\\'y'), (-1.5e3, $q$z$q$); /* u://a:b@c */ SELECT \"n\", [m] -- ?"
_MESSAGES = (
    "LOG:  connection authorized: user=ann database=shop",
    f"LOG:  execute s: {_SQL}",
    "DETAIL:  parameters: $1 = 'o''k', $2 = NULL",
    "LOG:  duration: 0.5 ms",
    "LOG:  statement: PREPARE p AS SELECT $1",
    "LOG:  duration: 1.5 ms  statement: EXECUTE p(1)",
    'LOG:  AUDIT: SESSION,1,1,READ,SELECT,,,"SELECT $1, $2","a,"',
    "ERROR:  oops",
    "STATEMENT:  SET search_path TO a",
)
_FIELDS = {"error_severity": "LOG", "session_id": "a.b", "message": f"execute s: {_SQL}", "detail": _MESSAGES[2][9:]}
_SPAN = {"startTimeUnixNano": "1", "attributes": [{"key": "db.statement", "value": {"stringValue": _SQL}}]}
_CSV_START = '2024-03-01 10:00:00.000 UTC,"ann","shop",7,"h",a.b,1,"",,,0,'
SEEDS = {
    "postgres": "".join(f"{_PREFIX}{message}\n" for message in _MESSAGES) + "\t, b\n",
    "csvlog": f'{_CSV_START}LOG,00000,"execute s: SELECT ""a"", $1","parameters: $1 = \'1\'",,,,,,,,"psql"\n'
    f'{_CSV_START}ERROR,42601,"oops",,,,,,"SELECT\n1",,,""\n',
    "jsonlog": json.dumps(_FIELDS | {"timestamp": _PREFIX[:27]}) + "\n",
    "cloudnativepg": json.dumps({"logging_pod": "p", "record": _FIELDS | {"log_time": _PREFIX[:27]}}) + "\n",
    "syslog": "".join(f"Mar  1 10:00:00 h postgres[7]: [{at}-1] a@b {text}\n" for at, text in enumerate(_MESSAGES)),
    "cloudsql": "".join(json.dumps({"textPayload": f"[7]: {text}", "timestamp": "2024"}) + "\n" for text in _MESSAGES),
    "mysql-general": "240301  9:00:00\t 7 Connect\ta@h on d\n\t\t 7 Query\tUSE `e`\n\t\t 7 Query\tSELECT 'x\n"
    "\t\t 9 Query\t'\n2024-03-01T10:00:00.1Z\t 7 Query\tEXECUTE p\n\t\t 7 Execute\tSELECT 1\n",
    "mysql-slow": "# Time: 240301 10:00:00\n# User@Host: a[a] @ h []  Id: 7\n# Query_time: 0.5  Rows_sent: 1\n"
    f"use d;\nSET timestamp=1709287200;\n{_SQL};\n",
    "otel": json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [_SPAN]}]}]}) + "\n",
    "jsonl": json.dumps({"sql": _SQL, "params": ["é", 1], "time": 1.7e9, "rows": [{"pwd": 1}], "error": "x"}) + "\n",
    "json": json.dumps([{"query": "SELECT :a", "user_email": "a", "creation_time": "2024-03-01", "params": {"a": 1}}]),
    "csv": 'sql;time;duration_ms;row_count;params\n"SELECT ?\n""a""";21/03/2024 1:00 PM;1,5;1.000;[1]\n',
    "sql": f"DELIMITER ;\n{_SQL}\n;COPY t FROM stdin;\n\\.\nGO\n",
    "scanner": _SQL,
}


def check_scanner(data: bytes) -> None:
    """Literals lie in order inside the text, and masking and binding take whatever the scanner finds."""
    import numpy as np
    import polars as pl

    from goalseg.logs import Query, Secrets, query_texts
    from goalseg.sql.dialects import style
    from goalseg.sql.scanner import scan
    from goalseg.sql.texts import pack

    text = data.decode(errors="replace")
    dialect = ("postgres", "mysql", "tsql", "bigquery", "snowflake")[len(data) % 5]
    literals = scan(pack([text]), np.array([style(dialect)]), keep_shapes=True).literals
    edges = [0, *(edge for literal in literals for edge in (literal["start"], literal["stop"])), len(text.encode())]
    assert edges == sorted(edges)
    Secrets().mask_query(Query(text, error=text), dialect)
    query_texts(pl.DataFrame({"sql": [text], "params": ['["a", 1]'], "dialect": [dialect]})).to_list()


def check_reader(name: str, path: Path, data: bytes) -> None:
    """Any bytes give queries or an InputError, whether the format is named or not. The seed gives queries."""
    from goalseg.errors import InputError
    from goalseg.logs import ReadOptions, query_texts, read_log

    path.write_bytes(data)
    with suppress(InputError) if data != SEEDS[name].encode() else nullcontext():
        log = read_log(path, ReadOptions(format=name if len(data) % 2 else None, dialect="postgres"))
        assert query_texts(log.table).count() == log.account.read
        log.table.to_dicts()


def plain_functions() -> Iterator[Callable[..., object]]:
    """The readers' functions and methods, whose coverage guides the search. Numba cannot compile instrumented code."""
    for found in pkgutil.walk_packages(import_module("goalseg.logs").__path__, "goalseg.logs."):
        for member in vars(import_module(found.name)).values():
            for function in vars(member).values() if inspect.isclass(member) else [member]:
                if inspect.isfunction(function) and function.__module__ == found.name:
                    yield function


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in SEEDS:
        sys.exit(f"usage: python -m experiments.fuzzing {{{','.join(SEEDS)}}} [libFuzzer options]")
    target = sys.argv[1]
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(BUILD / "fuzzing"))
    atheris = import_module("atheris")
    for function in set(plain_functions()):
        atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus")
        corpus.mkdir()
        (corpus / "seed").write_text(SEEDS[target])
        check: Callable[[bytes], None] = partial(check_reader, target, Path(folder, "input"))
        check = check_scanner if target == "scanner" else check
        check(SEEDS[target].encode())
        atheris.Setup([sys.argv[0], "-timeout=60", "-max_len=2048", *sys.argv[2:], str(corpus)], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
