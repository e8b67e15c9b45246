"""The CI gate: which findings fail a run."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import polars as pl

from goalseg.errors import InputError
from goalseg.files import UNKNOWN, Origin, replacing, text_of
from goalseg.logs import read_log
from goalseg.planning.explaining import goals as explain_goals
from goalseg.planning.rules import BY_KIND, RULES
from goalseg.planning.savings import SAVINGS
from goalseg.segmentation.options import names_in


class _Known(msgspec.Struct):
    fingerprint: str


class _Record(msgspec.Struct):
    findings: list[_Known]


def kinds_named(names: str | Iterable[str]) -> set[str]:
    """`any` stands for every fault."""
    kinds: set[str] = set()
    for name in names_in(names):
        if name != "any" and name not in BY_KIND:
            raise InputError(f"unknown kind of finding {name!r}; use any, or one of {', '.join(BY_KIND)}")
        kinds.update([rule.kind for rule in RULES if rule.fault] if name == "any" else [name])
    return kinds


def read_baseline(path: str | Path) -> set[str]:
    """The fingerprints in a file that `write_baseline` or `goalseg goals -o` wrote."""
    try:
        data = Path(path).read_bytes()
        if data.startswith(b"PAR1"):
            records = msgspec.convert(pl.read_parquet(data, columns=["findings"]).to_dicts(), list[_Record])
        elif (text := text_of(data, path)).lstrip().startswith("["):
            records = msgspec.json.decode(text, type=list[_Record])
        else:
            records = msgspec.json.Decoder(_Record).decode_lines(text)
    except OSError as error:
        raise InputError(f"cannot read the baseline: {error.strerror}", path) from error
    except (msgspec.DecodeError, UnicodeError, RecursionError, pl.exceptions.PolarsError):
        problem = "not a baseline: write one with --write-baseline, or with -o as JSON or Parquet"
        raise InputError(problem, path) from None
    if not data.strip():
        raise InputError("the baseline is empty: write one with --write-baseline", path)
    return {finding.fingerprint for record in records for finding in record.findings}


def write_baseline(goals: pl.DataFrame, path: str | Path, origin: Origin = UNKNOWN) -> None:
    """Sorted, and free of values, so that it can be committed."""
    known = _findings(goals).select("kind", "parent", "child", "fingerprint").unique().sort(pl.all())
    with replacing(path, origin) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode({"findings": known.to_dicts()})) + b"\n")


def new_findings(
    goals: pl.DataFrame, kinds: str | Iterable[str] = "any", baseline: str | Path | None = None
) -> pl.DataFrame:
    """The findings of these kinds, among what `goalseg.goals` returned, that the baseline does not have."""
    known = read_baseline(baseline) if baseline else set()
    return _findings(goals).filter(pl.col("kind").is_in(kinds_named(kinds)), ~pl.col("fingerprint").is_in(known))


def check(log: str | Path, kinds: str | Iterable[str] = "n_plus_one", baseline: str | Path | None = None) -> None:
    """Raise AssertionError if what one test recorded has new findings of these kinds.

    The test counts as one goal, so that a stall on a busy machine cannot part a loop from its parent.
    """
    table = read_log(log).table.with_columns(trace=pl.lit("test"))
    failing = recurring(new_findings(explain_goals(table), kinds, baseline))
    if len(failing):
        lines = failing.select("kind", "fingerprint", pl.coalesce("key", "child"), "sql").iter_rows()
        raise AssertionError("\n".join("  ".join(filter(None, line)) for line in lines))


def recurring(findings: pl.DataFrame) -> pl.DataFrame:
    """One row a fingerprint: faults first, then by `saving`. `goal` and `sql` are of its costliest case with SQL."""
    figures = (*SAVINGS, "round_trips_saved", "duration_ms", "cost")
    rank = ("saving", "cost", "round_trips_saved")
    return (
        findings.sort(pl.col("sql").is_not_null(), *rank, descending=True, nulls_last=True, maintain_order=True)
        .group_by("fingerprint", maintain_order=True)
        .agg(
            pl.exclude("queries", *figures).first(),
            *(pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()).alias(name) for name in figures),
            goals=pl.col("goal").n_unique(),
        )
        .sort("fault", ~pl.col("minor"), *rank, "goals", descending=True, nulls_last=True, maintain_order=True)
    )


def _findings(goals: pl.DataFrame) -> pl.DataFrame:
    return (
        goals.select("goal", "findings")
        .filter(pl.col("findings").list.len() > 0)
        .explode("findings")
        .unnest("findings")
    )
