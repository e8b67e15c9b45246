"""How the mix of goals changes: the share of each of the profile's clusters, pane by pane."""

from collections import Counter
from typing import NamedTuple

from goalseg.profiling.panes import Change
from goalseg.profiling.pipeline import Profile, profile_goals
from goalseg.reporting.pages.discretion import Discretion
from goalseg.segmentation.pipeline import Segmented

_PANES = 40
_SHORTEST_PERIOD = 10
_PANES_A_WINDOW = 3
_ROWS = 12
_CHANGES = 8
_NAMES = 4
_VERBS = {"appeared": "appeared", "faded": "faded away", "split": "split off", "merged": "merged into another"}


class Row(NamedTuple):
    name: str
    shares: list[float]  # by pane


class Trends(NamedTuple):
    profile: Profile
    places: list[str]  # by pane: when it ended
    rows: list[Row]
    clusters: int
    changes: list[tuple[str, str, str]]  # the latest of the rows': when, whose and what


def trends(segmented: Segmented, goals: int, discretion: Discretion) -> Trends:
    period = max(goals // _PANES, _SHORTEST_PERIOD)
    profile = profile_goals(segmented, period=period, window=_PANES_A_WINDOW * period)
    places = [
        f"{time:%Y-%m-%d %H:%M:%S}" if time else f"after {pane.seen:,} goals"
        for pane, time in zip(profile.panes, profile.times, strict=True)
    ]
    shares = [{cluster.id: cluster.size / pane.size for cluster in pane.clusters} for pane in profile.panes]
    totals: Counter[int] = Counter()
    for pane in profile.panes:
        totals.update({cluster.id: cluster.size for cluster in pane.clusters})
    at_largest = sorted((cluster for pane in profile.panes for cluster in pane.clusters), key=lambda own: own.size)
    attributes = {cluster.id: cluster.attributes for cluster in at_largest}
    names = {number: discretion.name(_name(attributes[number])) for number, _ in totals.most_common(_ROWS)}
    rows = [Row(name, [pane.get(number, 0) for pane in shares]) for number, name in names.items()]
    rows.sort(key=lambda row: [share == 0 for share in row.shares].index(False))
    changes = [
        (place, names[change.cluster], _verb(change, discretion))
        for pane, place in zip(profile.panes, places, strict=True)
        for change in pane.changes
        if change.cluster in names and (change.kind in _VERBS or change.gained or change.lost)
    ]
    return Trends(profile, places, rows, len(totals), changes[-_CHANGES:])


def _name(attributes: list[str]) -> str:
    """
    >>> _name(["orders", "orders.id", "items.sku", "orders.total"])
    'orders (id, total), items (sku)'
    """
    tables: dict[str, list[str]] = {}
    for attribute in attributes[:_NAMES]:
        table, _, column = attribute.partition(".")
        tables.setdefault(table, []).extend(filter(None, [column]))
    named = (f"{table} ({', '.join(columns)})" if columns else table for table, columns in tables.items())
    return ", ".join(named) or "a mix with little in common"


def _verb(change: Change, discretion: Discretion) -> str:
    moves = {"took up": change.gained, "dropped": change.lost}
    drift = "; ".join(f"{verb} {discretion.name(_name(names))}" for verb, names in moves.items() if names)
    return _VERBS.get(change.kind, drift)
