"""`goalseg segment --spark`: this machine reads and writes the files in parts, and the cluster labels."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from goalseg.integrations.spark.labelling import TRIAL_SIZE, count_parts, label
from goalseg.integrations.spark.sessions import session
from goalseg.integrations.spark.tables import INDEX
from goalseg.logs import Inputs, read_log, write_table
from goalseg.logs.options import COLUMNS
from goalseg.segmentation.options import Options, model_of, names_in, read_options, schema_of
from goalseg.segmentation.pipeline import beside

_ENGINE_COLUMNS = {*COLUMNS, "value_hashes"} - {"id", "goal", "label"}
_FOUND = ("index", "goal", "label", "confidence", "parsed")


def segment_files(logs: Inputs, output: Path, master: str, options: Options, *, explain: bool = False) -> list[str]:
    """Write what `goalseg segment` writes, and return its account. Executors must see the output's folder."""
    needed = {*_ENGINE_COLUMNS, *names_in(options.get("by")), *model_of(options).columns}
    with session(master) as spark, _exchange(output) as folder:
        log = read_log(logs, read_options(options))
        sent = [name for name in log.parts.columns if name in needed]
        numbered = log.parts.lazy(
            lambda part, rows: part[sent].with_row_index(INDEX, rows.start).cast({INDEX: pl.Int64})
        )
        numbered.sink_parquet(folder / "queries", compression="snappy", statistics=False)
        # The option keeps Spark from taking the folder's name for a pattern.
        queries = spark.read.option("__globPaths__", "false").parquet(f"file:{folder}/queries")
        trial = log.parts.gather(np.arange(min(len(log.parts), TRIAL_SIZE)))[sent]
        schema, parts = schema_of(options, log.parts), count_parts(queries, len(log.parts))
        labelled = label(queries, trial, schema, options, parts=parts, explain=explain)
        labelled.select(*_FOUND, *["reasons"] * explain).write.parquet(f"file:{folder}/found")
        found = pl.read_parquet(list((folder / "found").glob("part-*")), glob=False).sort("index")
    write_table(log.parts.lazy(lambda part, rows: beside(found[rows], part)), output)
    goals, unparsed = (found["index"] == found["goal"]).sum(), (~found["parsed"]).sum()
    return [*log.account.lines(), f"goals: {goals:,}; parts: {parts:,}; unparsed: {unparsed:,}"]


@contextmanager
def _exchange(output: Path) -> Iterator[Path]:
    """A folder beside the output. Its mode follows the umask, since executors may run as another user."""
    folder = output.resolve().with_name(f"goalseg-spark-{os.getpid()}")
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
