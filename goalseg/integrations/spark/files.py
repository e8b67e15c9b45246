"""`goalseg segment --spark`: this machine reads and writes the files in batches, and the cluster labels."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from goalseg.errors import InputError
from goalseg.integrations.spark.labelling import SAMPLE_SIZE, count_parts, label
from goalseg.integrations.spark.sessions import session
from goalseg.integrations.spark.tables import INDEX
from goalseg.logs import Account, Inputs, check_output, read_batches, write_table
from goalseg.logs.finishing import in_order
from goalseg.logs.options import COLUMNS
from goalseg.segmentation.options import Options, model_of, names_in, read_options

_ENGINE_COLUMNS = {*COLUMNS, "value_hashes"} - {"id", "goal", "label"}
_FOUND = ("index", "goal", "label", "confidence", "parsed")


def segment_files(logs: Inputs, output: Path, master: str, options: Options, *, explain: bool = False) -> list[str]:
    """Write what `goalseg segment` writes, and return its account. Executors must see the output's folder."""
    check_output(output)
    account = Account()
    needed = {*_ENGINE_COLUMNS, *names_in(options.get("by")), *model_of(options).columns}
    names = [*_FOUND, *["reasons"] * explain]
    with _spool(output) as spool:
        log = _read(logs, options, account, spool)
        given = log.collect_schema().names()
        slim = log.select(name for name in given if name in needed)
        slim.with_columns(pl.row_index(INDEX).cast(pl.Int64)).sink_parquet(
            spool / "queries.parquet", compression="snappy"
        )
        with session(master) as spark:
            queries = spark.read.option("__globPaths__", "false").parquet(f"file:{spool}/queries.parquet")
            sample, parts = slim.head(SAMPLE_SIZE).collect(), count_parts(queries, account.read)
            labelled = label(queries, sample, options, parts=parts, explain=explain).select(names).persist()
            labelled.orderBy("index").write.parquet(f"file:{spool}/found")
            labelled.unpersist()
        found = pl.scan_parquet(sorted((spool / "found").glob("part-*")), glob=False)
        renamed = {name: f"input_{name}" for name in names if name in given}
        passed = log.drop("rows", *renamed.values(), strict=False).rename(renamed)
        write_table(pl.concat([found, passed], how="horizontal"), output)
        totals = found.select(goals=(pl.col("index") == pl.col("goal")).sum(), unparsed=(~pl.col("parsed")).sum())
        goals, unparsed = totals.collect().row(0)
    return [*account.lines(), f"goals: {goals:,}; parts: {parts:,}; unparsed: {unparsed:,}"]


def _read(logs: Inputs, options: Options, account: Account, spool: Path) -> pl.LazyFrame:
    scans = []
    for number, batch in enumerate(read_batches(logs, read_options(options), account)):
        batch.write_parquet(path := spool / f"{number}.parquet", compression="lz4", statistics=False)
        scans.append(pl.scan_parquet(path, glob=False))
    log = pl.concat(scans, how="diagonal_relaxed")
    try:
        return log.select(in_order(log.collect_schema().to_frame()).columns)
    except (pl.exceptions.SchemaError, pl.exceptions.InvalidOperationError):
        raise InputError("the inputs have columns of the same name but of types that do not mix") from None


@contextmanager
def _spool(output: Path) -> Iterator[Path]:
    """A folder beside the output. Its mode follows the umask, since executors may run as another user."""
    folder = output.resolve().with_name(f"goalseg-spool-{os.getpid()}")
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
