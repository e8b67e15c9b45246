"""The parts of the data that many queries ask for, and maps of those that have bounds."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil, floor, isfinite, log10
from typing import NamedTuple

from goalseg.clustering.pipeline import find_clusters
from goalseg.clustering.summaries import ClusterSummary, Extent
from goalseg.grouping.table import GoalTable
from goalseg.options import ClusterSettings
from goalseg.rendering.numbers import count
from goalseg.reporting.pages.redaction import Redactor

SAMPLE = 100_000
WIDTH, HEIGHT = 440, 240  # of a map's plot
_LISTED = 10
_MAPS = 4
_BOXES_A_MAP = 6
_LEAST_SIDE = 7
_BAND = 26
_DAY = 86_400


class Side(NamedTuple):
    """The bounds that may be shown of one attribute. Dates are in seconds; None is an open end."""

    name: str
    low: float | None
    high: float | None
    is_date: bool


@dataclass
class Spot:
    """A cluster, or several that differ only in values that are not shown."""

    name: str
    sides: list[Side]
    area: tuple[str, ...]  # in words
    clusters: list[ClusterSummary]
    number: int = 0
    sql: str = ""

    @property
    def size(self) -> int:
        return sum(cluster.size for cluster in self.clusters)

    @property
    def total_ms(self) -> float:
        return sum(cluster.total_ms or 0 for cluster in self.clusters)

    @property
    def users(self) -> int:
        return len({user for cluster in self.clusters for user in cluster.users})


class Axis(NamedTuple):
    name: str
    ticks: list[tuple[float, str]]


class Box(NamedTuple):
    spot: Spot
    x: float
    y: float
    width: float
    height: float


class Map(NamedTuple):
    across: Axis
    up: Axis | None  # without one, each box has a band of its own
    height: float
    boxes: list[Box]


class HotSpots(NamedTuple):
    spots: list[Spot]
    maps: list[Map]
    found: int
    sampled: bool


def hot_spots(goals: GoalTable, redactor: Redactor) -> HotSpots:
    clustering = find_clusters(goals, ClusterSettings(of="queries", similarity="overlap", sample=SAMPLE))
    spots = _spots(clustering.summaries(), goals, redactor)
    by_axes = defaultdict(list)
    for spot in spots:
        by_axes[tuple(side.name for side in spot.sides[:2])].append(spot)
    ranked = sorted(by_axes.values(), key=lambda own: (-len(own[0].sides[:2]), -sum(spot.size for spot in own)))
    mapped = [own[:_BOXES_A_MAP] for own in ranked if _is_worth_a_map(own[:_BOXES_A_MAP])][:_MAPS]
    listed = [spot for rank, spot in enumerate(spots) if rank < _LISTED or any(spot in own for own in mapped)]
    for number, spot in enumerate(listed, 1):
        spot.number, spot.sql = number, redactor.queries([spot.clusters[0].typical])[0]
    return HotSpots(listed, list(map(_map, mapped)), len(spots), bool((clustering.left_out == "unsampled").any()))


def _spots(summaries: list[ClusterSummary], goals: GoalTable, redactor: Redactor) -> list[Spot]:
    spots: dict[object, Spot] = {}
    for summary in summaries:
        if goals.shapes[goals.shape_numbers[goals.positions_of([summary.typical])[0]]].tables:
            spot = _spot(summary, redactor)
            spots.setdefault((spot.name, spot.area), spot).clusters.append(summary)
    return sorted(spots.values(), key=lambda spot: -spot.size)


def _spot(summary: ClusterSummary, redactor: Redactor) -> Spot:
    sides, area = [], []
    for extent in summary.area:
        name = redactor.name(f"{extent.table}.{extent.column}".lstrip("."))
        if side := _side(name, extent, show_literals=redactor.show_literals):
            sides.append(side)
            area.append(f"{name} {_in_words(side)}")
        else:
            area.append(f"{name}: {'a range' if extent.values is None else count(extent.values, 'value')}")
    return Spot(summary.name, sides, tuple(area), [])


def _is_worth_a_map(spots: list[Spot]) -> bool:
    """On one axis, ranges with open ends say no more than their words do."""
    sides = [side for spot in spots for side in spot.sides]
    return len(spots[0].sides) > 1 or any(side.low is not None and side.high is not None for side in sides)


def _side(name: str, extent: Extent, *, show_literals: bool) -> Side | None:
    """Bounds that are one value, or that every query shares, are literals like any other."""
    low, high = (_as_number(bound) for bound in (extent.low, extent.high))
    is_literal = low == high or extent.variants == 1
    if (low is None and high is None) or (is_literal and not show_literals):
        return None
    return Side(name, low, high, extent.scale == "date")


def _as_number(bound: float | datetime | None) -> float | None:
    if isinstance(bound, datetime):
        return bound.replace(tzinfo=UTC).timestamp()
    return bound if bound is not None and isfinite(bound) else None


def _in_words(side: Side) -> str:
    low, high = (None if bound is None else _spelled(bound, side.is_date) for bound in (side.low, side.high))
    if side.low == side.high:
        return f"= {low}"
    return " ".join(filter(None, [low and f"from {low}", high and f"{'to' if low else 'up to'} {high}"]))


def _spelled(value: float, is_date: bool) -> str:
    if is_date:
        moment = datetime.fromtimestamp(value, UTC)
        return f"{moment:%Y-%m-%d %H:%M}" if value % _DAY else f"{moment:%Y-%m-%d}"
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value + 0:.6g}"


def _map(spots: list[Spot]) -> Map:
    across, widths = _axis([spot.sides[0] for spot in spots], WIDTH)
    if len(spots[0].sides) == 1:
        bands = [(_BAND * (place + 0.7), _BAND * 0.4) for place in range(len(spots))]
        boxes = [Box(s, x, y, w, h) for s, (x, w), (y, h) in zip(spots, widths, bands, strict=True)]
        return Map(across, None, _BAND * (len(spots) + 0.4), boxes)
    up, heights = _axis([spot.sides[1] for spot in spots], HEIGHT)
    boxes = [Box(s, x, HEIGHT - y - h, w, h) for s, (x, w), (y, h) in zip(spots, widths, heights, strict=True)]
    return Map(across, up, HEIGHT, boxes)


def _axis(sides: list[Side], length: int) -> tuple[Axis, list[tuple[float, float]]]:
    """The axis, and where each side starts on it and how long it is. Nothing but the shown bounds sets its ends."""
    bounds = [bound for side in sides for bound in (side.low, side.high) if bound is not None]
    least, most, is_date = min(bounds), max(bounds), sides[0].is_date
    reach = most - least or max(abs(most) / 100, _DAY if is_date else 1)

    def place(value: float) -> float:
        return length * (0.1 + 0.8 * (value - least) / reach)

    spans = []
    for side in sides:
        start, stop = 0 if side.low is None else place(side.low), length if side.high is None else place(side.high)
        size = max(stop - start, _LEAST_SIDE)
        spans.append(((start + stop - size) / 2, size))
    ticks = sorted({least, most}) if is_date else _round_numbers(least - reach / 10, least + reach * 1.1)
    return Axis(sides[0].name, [(place(tick), _spelled(tick, is_date)) for tick in ticks]), spans


def _round_numbers(least: float, most: float) -> list[float]:
    """
    >>> _round_numbers(-3, 47)
    [0, 20, 40]
    """
    if not 0 < most - least < float("inf"):
        return []
    unit = 10 ** floor(log10((most - least) / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= (most - least) / 4)
    return [number * step for number in range(ceil(least / step), floor(most / step) + 1)]
