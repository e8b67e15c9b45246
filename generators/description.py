"""What the planner is told about a database: how it is cut into sources, and how those may be asked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from duckdb import DuckDBPyConnection


@dataclass(frozen=True)
class Source:
    """One table that stands for an independent service. Lists of columns are separated by spaces."""

    name: str
    origin: str
    """The table in the schema `raw`, or the subquery, that the source is a vertical cut of."""
    key: str
    others: str = ""
    references: Mapping[str, str] = field(default_factory=dict)
    """Foreign keys: columns, and the source whose key they hold."""
    binds: str = ""
    """The binding limit: every query must set one of these columns to a single value."""
    walks: Mapping[str, str] = field(default_factory=dict)
    """Traversals: a column to bind, and the column of the answer that gives its next values."""
    prose: str = ""
    """Free text, which nobody filters on."""


@dataclass(frozen=True)
class Database:
    """A set of sources, each listed after those that it references, and the lengths of its goals."""

    sources: tuple[Source, ...]
    load: Callable[[DuckDBPyConnection, Path | None], None]
    """Fills the schema `raw`, from the user's folder if there is one."""
    median_length: int
    longest: int
