"""What a user can say about a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from goalseg.errors import InputError
from goalseg.logs.columns import COLUMNS
from goalseg.sql.dialects import dialect_named


@dataclass(frozen=True)
class ReadOptions:
    """Each option settles something that is otherwise taken from the input."""

    format: str | None = None
    dialect: str | None = None
    prefix: str | None = None  # PostgreSQL's log_line_prefix
    timezone: str | None = None  # for times whose zone the input leaves open
    columns: Mapping[str, str] | None = None  # our name -> the table's
    schemas: Sequence[str] = ()  # texts of DDL, which tell where an INSERT puts a secret

    def __post_init__(self) -> None:
        if self.dialect is not None:
            dialect_named(self.dialect)
        if self.timezone is not None:
            try:
                pl.Series([datetime(2000, 1, 1)]).dt.replace_time_zone(self.timezone)
            except pl.exceptions.PolarsError:
                raise InputError(f"unknown time zone {self.timezone!r}; use a name such as Asia/Kolkata") from None
        for name in self.columns or ():
            if name not in COLUMNS:
                raise InputError(f"--column cannot set {name!r}; it sets {', '.join(COLUMNS)}")
