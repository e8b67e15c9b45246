"""The file of known findings."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

from goalseg.errors import InputError
from goalseg.files import UNKNOWN, Origin, replacing, text_of
from goalseg.planning.places import Footprint

VERSION = 2


class Known(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A finding at one place. With neither `place` nor `does`, as in version 1, it holds for every place."""

    kind: str = ""
    parent: str | None = None
    child: str | None = None
    key: str | None = None
    place: str | None = None  # a route, a job or a test
    task: str | None = None  # without such a tag: its task's name, for people to read
    does: Footprint | None = None  # and the task's other statements, by which it is known
    fingerprint: str
    goals: int = 1  # that had it
    among: int = 1  # the goals of its place
    doubtful: bool = False  # wrong cuts may have made it

    @property
    def is_anywhere(self) -> bool:
        return self.place is None and self.does is None

    def is_of(self, shape: str) -> bool:
        """Whether this is the shape of its subject, whatever its kind and its parent are called today."""
        identity = "\n".join((self.kind, self.parent or "", shape))
        return hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16] == self.fingerprint


class Baseline(NamedTuple):
    findings: list[Known]
    version: int = VERSION


class _Record(msgspec.Struct):
    """A baseline, or a goal as `goals -o` writes it."""

    findings: list[Known]
    version: int = 1
    task: str | None = None  # goals have had tasks since version 2


def read_baseline(path: str | Path) -> Baseline:
    """Read what `write_baseline` or `goalseg goals -o` wrote."""
    try:
        data = Path(path).read_bytes()
        if data.startswith(b"PAR1"):
            goals = pl.read_parquet(data).select(pl.col("^(findings|task)$"))
            records = msgspec.convert(goals.to_dicts(), list[_Record])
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
    version = max((VERSION if record.task else record.version for record in records), default=VERSION)
    if version > VERSION:
        raise InputError(f"the baseline has version {version}, which a later goalseg wrote", path)
    return Baseline(list(dict.fromkeys(known for record in records for known in record.findings)), version)


def write_baseline(findings: Iterable[Known], path: str | Path, origin: Origin = UNKNOWN) -> None:
    """Sorted, and free of values, so that it can be committed."""
    in_order = sorted({*findings}, key=lambda known: (known.place or known.task or "", msgspec.json.encode(known)))
    with replacing(path, origin) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode({"findings": in_order, "version": VERSION})) + b"\n")
