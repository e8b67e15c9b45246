"""Drawing the results into docs/paper.md and docs/paper.svg."""

import re

import matplotlib as mpl
import polars as pl
from matplotlib.figure import Figure

from experiments.output import markdown
from generators.shared import ROOT
from goalseg.files import Origin, replacing

_TITLES = {"tpch": "TPC-H", "mondial": "Mondial"}
_MEASURES = {"accuracy": "Label accuracy", "boundary_f1": "Boundary F1"}
_NOISE = (0.0, 0.05, 0.1, 0.15)
_PUBLISHED = "PrunedCRF as published"
# Tables 3 and 4 of the paper.
_FIGURES = {
    "tpch": ((0.963, 0.952, 0.828, 0.686), (0.999, 0.987, 0.982, 0.938)),
    "mondial": ((0.954, 0.923, 0.795, 0.693), (0.999, 0.982, 0.988, 0.962)),
}
_LINES = {"goalseg": "o-", "PrunedCRF": "s-", "CRF": "^-", _PUBLISHED: "x--"}


def redraw(results: pl.DataFrame, conditions: pl.DataFrame) -> None:
    published = [
        {"database": database, "pauses": "clear", "method": _PUBLISHED, "noise": noise, "accuracy": a, "boundary_f1": b}
        for database, figures in _FIGURES.items()
        for noise, a, b in zip(_NOISE, *figures, strict=True)
    ]
    everything = pl.concat([results, pl.DataFrame(published)], how="diagonal_relaxed")
    shown = everything.filter((pl.col("pauses") == "clear") | (pl.col("noise") == 0))
    costs = results.group_by("method", "database", maintain_order=True).agg(pl.col("features", "seconds").mean())
    tables = {measure: _by_method(shown, measure, ["pauses", "noise"]) for measure in _MEASURES}
    tables |= {f"conditions {measure}": _by_method(conditions, measure, ["condition"]) for measure in _MEASURES}
    tables["costs"] = markdown(
        costs.with_columns(pl.col("features").round().cast(int), pl.col("database").replace(_TITLES)), 1
    )
    page = ROOT / "docs/paper.md"
    text = page.read_text()
    for name, table in tables.items():
        text = re.sub(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{table}\n\n\2", text)
    with replacing(page, Origin()) as draft:
        draft.write_text(text)
    _plot(everything.filter(pl.col("pauses") == "clear"))


def _by_method(results: pl.DataFrame, measure: str, index: list[str]) -> str:
    def cell(row: dict[str, float]) -> str:
        interval = f" ({row[f'{measure}_low']:.3f} to {row[f'{measure}_high']:.3f})" if row["ours"] else ""
        return f"{row[measure]:.3f}{interval}"

    rows = results.with_columns(ours=pl.col("method") == "goalseg").iter_rows(named=True)
    cells = results.with_columns(pl.col("database").replace(_TITLES), cell=pl.Series([cell(row) for row in rows]))
    cells = cells.with_columns(noise=pl.format("{}%", (pl.col("noise") * 100).round().cast(int)))
    return markdown(
        cells.pivot("method", index=["database", *index], values="cell").sort(
            "database", descending=True, maintain_order=True
        )
    )


def _plot(results: pl.DataFrame) -> None:
    figure = Figure(figsize=(9, 6), layout="constrained")
    grid = figure.subplots(len(_MEASURES), len(_TITLES), sharex=True, sharey="row", squeeze=False)
    for row, (measure, label) in zip(grid, _MEASURES.items(), strict=True):
        for axes, (database, title) in zip(row, _TITLES.items(), strict=True):
            for method, style in _LINES.items():
                line = results.filter(method=method, database=database)
                noise = line["noise"].to_numpy() * 100
                axes.plot(noise, line[measure].to_numpy(), style, label=method)
                axes.fill_between(noise, *line.select(f"{measure}_low", f"{measure}_high").to_numpy().T, alpha=0.15)
            axes.set(title=title, ylabel=label, xlabel="Observations flipped (%)", xticks=[0, 5, 10, 15])
            axes.label_outer()
            axes.grid(alpha=0.3)
    grid[0, 0].legend()
    with (
        mpl.rc_context({"svg.hashsalt": "goalseg", "svg.fonttype": "none"}),
        replacing(ROOT / "docs/paper.svg", Origin()) as draft,
    ):
        figure.savefig(draft, format="svg", metadata={"Date": None, "Creator": None})
