"""The summary that `goalseg profile` prints."""

import polars as pl
from rich.console import Console
from rich.text import Text

from goalseg.profiling.panes import Change
from goalseg.profiling.pipeline import Profile
from goalseg.rendering.numbers import count
from goalseg.reporting.terminal import console, plain

_CHANGES_SHOWN = 25
_TASKS_SHOWN = 10


def print_profile(found: Profile) -> None:
    """The latest changes, then the clusters of the last window."""
    out = console()
    if not found.panes:
        out.print("No goal names a table, so there is nothing to profile.")
        return
    out.print(
        f"{count(len(found.panes), 'pane')} of {count(found.period, found.unit)}; a window of {found.window:,}.\n"
    )
    _print_changes(found, out)
    last = found.panes[-1]
    summary = f"{count(len(last.clusters), 'cluster')} in the last {count(last.size, found.unit)}"
    out.print(f"\n{summary}, with a silhouette of {last.silhouette:.2f}", style="bold")
    out.print(f"{'cluster':>9}{'size':>8}{'share':>7}  attributes, the most telling first", style="dim")
    for cluster in last.clusters:
        figures = f"{cluster.id:>9}{cluster.size:>8,}{cluster.size / last.size:>7.1%}  "
        out.print(Text(figures) + plain(_listed(cluster.attributes)), no_wrap=True, overflow="ellipsis")
    if found.tasks is not None:
        _print_tasks(found.tasks, last.pane - found.window // found.period, out)


def _print_tasks(tasks: pl.DataFrame, before_window: int, out: Console) -> None:
    goals = pl.col("goals")
    totals = tasks.group_by("task", "name").agg(goals.sum(), latest=goals.filter(pl.col("pane") > before_window).sum())
    shares = totals.with_columns(overall=goals / goals.sum(), latest=pl.col("latest") / pl.sum("latest"))
    out.print("\nThe commonest tasks, with their shares of all goals and of the last window's", style="bold")
    for task, name, size, latest, overall in shares.sort(-goals.cast(pl.Int64), "task").head(_TASKS_SHOWN).iter_rows():
        figures = f"  {task}{size:>8,}{overall:>7.1%}{latest:>7.1%}  "
        out.print(Text(figures) + plain(name), no_wrap=True, overflow="ellipsis")


def describe(change: Change) -> str:
    """One change in words."""
    if change.kind == "slid" and (change.gained or change.lost):
        moves = {"gained": change.gained, "lost": change.lost}
        return f"cluster {change.cluster} slid: " + "; ".join(f"{k} {_listed(v[:3])}" for k, v in moves.items() if v)
    verb = {"split": f"split from {change.other}", "merged": f"merged into {change.other}"}.get(change.kind)
    return f"cluster {change.cluster} {verb or change.kind}: {_listed(change.attributes)}"


def _print_changes(found: Profile, out: Console) -> None:
    changes = [(pane, change) for pane in found.panes for change in pane.changes]
    out.print(count(len(changes), "change"), style="bold")
    if len(changes) > _CHANGES_SHOWN:
        out.print(f"  The last {_CHANGES_SHOWN} are shown. For all of them, add -o FILE.jsonl.", style="dim")
    for pane, change in changes[-_CHANGES_SHOWN:]:
        time = found.times[pane.pane]
        when = f"{time:%Y-%m-%d %H:%M:%S}" if time else f"by {found.unit} {pane.seen:,}"
        line = Text(f"  pane {pane.pane}, {when}  ", "dim") + plain(describe(change), "not dim")
        out.print(line, no_wrap=True, overflow="ellipsis")


def _listed(attributes: list[str]) -> str:
    return ", ".join(attributes) or "(none)"
