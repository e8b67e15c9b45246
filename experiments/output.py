"""How experiments show their results."""

from pathlib import Path
from typing import Annotated

import polars as pl
from typer import Option

from goalseg.files import Origin, replacing

JsonFile = Annotated[Path | None, Option("--json", metavar="FILE", help="Also write the rows as a JSON list.")]


def markdown(table: pl.DataFrame, decimals: int = 3) -> str:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:,.{decimals}f}" if isinstance(value, float) else str(value)

    rows = [table.columns, ["---"] * table.width, *(map(cell, row) for row in table.iter_rows())]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def show(title: str, table: pl.DataFrame, decimals: int = 3) -> None:
    """Print a table in the form that the docs take."""
    print(f"\n{title}\n\n{markdown(table, decimals)}", flush=True)


def save(table: pl.DataFrame, path: Path | None) -> None:
    if path:
        with replacing(path, Origin()) as draft:
            table.write_json(draft)
