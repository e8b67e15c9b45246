"""How the mix of goals changes: the share of each of the profile's clusters, pane by pane."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from goalseg.compiled import Array
from goalseg.grouping.table import GoalTable
from goalseg.profiling.pipeline import profile_goals
from goalseg.reporting.pages.discretion import Discretion

_PANES = 40
_SHORTEST_PERIOD = 20
_PANES_A_WINDOW = 4
_ROWS = 10
_TABLES_NAMED = 3


class Row(NamedTuple):
    name: str
    shares: list[float]  # by pane


class Trends(NamedTuple):
    window: int
    places: list[str]  # by pane: when it ended
    rows: list[Row]  # the largest, in the order of their first appearance
    groups: int


def trends(goals: GoalTable, discretion: Discretion) -> Trends:
    """Clusters are named after their tables, and those of one name share a row."""
    period = max(len(goals) // _PANES, _SHORTEST_PERIOD)
    profile = profile_goals(goals, period=period, window=_PANES_A_WINDOW * period)
    places = [
        f"{time:%Y-%m-%d %H:%M:%S}" if time else f"after {pane.seen:,} goals"
        for pane, time in zip(profile.panes, profile.times, strict=True)
    ]
    tables = {table for shape in goals.shapes for table in (*shape.tables, *shape.written)}
    by_size = sorted((cluster for pane in profile.panes for cluster in pane.clusters), key=lambda own: own.size)
    names = {cluster.id: discretion.name(_name(cluster.attributes, tables)) for cluster in by_size}
    shares: dict[str, Array] = defaultdict(lambda: np.zeros(len(places)))
    for at, pane in enumerate(profile.panes):
        for cluster in pane.clusters:
            shares[names[cluster.id]][at] += cluster.size / pane.size
    largest = sorted(shares, key=lambda name: -shares[name].sum())[:_ROWS]
    rows = [Row(name, own.tolist()) for name, own in shares.items() if name in largest]
    return Trends(profile.window, places, rows, len(shares))


def _name(attributes: list[str], tables: set[str]) -> str:
    """
    >>> _name(["orders.id", "orders", "items.sku"], {"orders", "items"})
    'items, orders'
    """
    own = dict.fromkeys(name if name in tables else name.rpartition(".")[0] for name in attributes)
    return ", ".join(sorted([name for name in own if name in tables][:_TABLES_NAMED])) or "many different tables"
