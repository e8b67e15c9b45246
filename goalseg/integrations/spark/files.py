"""`goalseg segment --spark`: this machine reads and writes the files in parts, and the cluster labels."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from goalseg.files import Origin
from goalseg.integrations.spark.labelling import TRIAL_SIZE, count_parts, label
from goalseg.integrations.spark.sessions import session
from goalseg.integrations.spark.tables import INDEX
from goalseg.logs import Inputs, check_output, read_log, write_table
from goalseg.logs.columns import Role, with_role
from goalseg.logs.writing import reporting_failure
from goalseg.options import Options
from goalseg.segmentation.options import lane_columns, model_of, origin_of, read_options, schema_of
from goalseg.segmentation.pipeline import beside
from goalseg.segmentation.wholeness import with_verdict

_ENGINE_COLUMNS = {*with_role(Role.QUERY, Role.NAME, Role.MEASURE, Role.TAG), "value_hashes"} - {"id"}
_FOUND = ("index", "goal", "label", "confidence", "parsed")
_WHOLENESS = ("goals", "whole", "remedy")


def segment_files(logs: Inputs, output: Path, master: str, options: Options, *, explain: bool = False) -> list[str]:
    """Write what `goalseg segment` writes, and return its account. Executors must see the output's folder."""
    model = model_of(options)
    needed = {*_ENGINE_COLUMNS, *lane_columns(options, model), *model.columns}
    origin = origin_of(logs, options)
    check_output(output, origin)
    with session(master) as spark, _exchange(output, origin) as folder:
        log = read_log(logs, read_options(options))
        sent = [name for name in log.parts.columns if name in needed]
        numbered = log.parts.lazy(
            lambda part, rows: part[sent].with_row_index(INDEX, rows.start).cast({INDEX: pl.Int64})
        )
        with reporting_failure(output):
            numbered.sink_parquet(folder / "queries", compression="snappy", statistics=False)
        # The option keeps Spark from taking the folder's name for a pattern.
        queries = spark.read.option("__globPaths__", "false").parquet(f"file:{folder}/queries")
        trial = log.parts.gather(np.arange(min(len(log.parts), TRIAL_SIZE)))[sent]
        schema, parts = schema_of(options, log.parts), count_parts(queries, len(log.parts))
        labelled = label(queries, trial, schema, options, parts=parts, explain=explain, wholeness=True)
        labelled.select(*_FOUND, *_WHOLENESS, *["reasons"] * explain).write.parquet(f"file:{folder}/found")
        found = pl.read_parquet(list((folder / "found").glob("part-*")), glob=False).sort("index")
    users, found = found.select("index", *_WHOLENESS).drop_nulls(), found.drop(_WHOLENESS)
    write_table(log.parts.lazy(lambda part, rows: beside(found[rows], part)), output, origin)
    goals, unparsed = (found["index"] == found["goal"]).sum(), (~found["parsed"]).sum()
    counts = f"goals: {goals:,}; parts: {parts:,}; unparsed: {unparsed:,}"
    return with_verdict([*log.account.lines(), counts], users, log.parts)


@contextmanager
def _exchange(output: Path, origin: Origin) -> Iterator[Path]:
    """A hidden folder beside the output. Executors may run as another user, so it admits all who may read the logs."""
    folder = output.resolve().with_name(f".goalseg-spark-{os.getpid()}")
    folder.mkdir()
    try:
        made = folder.stat()
        readers = origin.limit(folder, made.st_gid) & 0o444
        folder.chmod(made.st_mode & (stat.S_ISGID | readers | readers >> 1 | readers >> 2))
        yield folder
    finally:
        shutil.rmtree(folder)
