"""Ways to fetch one part in pieces. No row is in two pieces, so pooling them needs no DISTINCT."""

from itertools import pairwise
from random import Random

from generators import filters
from generators.plans import Condition, Request, bound_to
from generators.tables import Row, Table


def draw_union(table: Table, witness: Row, count: int, size: int, rng: Random) -> list[Request]:
    """Up to `count` requests for roughly `size` rows each. Fewer than two means that the draw failed."""
    (way,) = rng.choices((_by_value, _by_range, _by_predicate), weights=(5, 3, 2))
    requests = way(table, witness, count, size, rng)
    rows = [row for request in requests for row in request.rows]
    return requests if len(set(rows)) == len(rows) else []


def _by_value(table: Table, witness: Row, count: int, size: int, rng: Random) -> list[Request]:
    column = filters.pick(filters.equality_columns(table, witness), rng)
    if column is None:
        return []
    columns = (column,)
    shared: Request | None = Request((), table.rows)
    if len(table.matching(columns, table.values(witness, columns))) > filters.LISTABLE and not table.binds:
        shared = filters.draw_request(table, witness, count * size, rng)
    if shared is None or any(condition.column == column for condition in shared.conditions):
        return []
    others = rng.choices(shared.rows, k=3 * count)
    values = table.distinct([witness, *others], columns)[:count]
    rng.shuffle(values)
    if rng.random() < 0.5:
        values.sort()
    if not shared.conditions:
        return [bound_to(table, columns, value) for value in values]
    return [shared.narrowed(table, Condition(column, "=", value)) for value in values]


def _by_range(table: Table, witness: Row, count: int, size: int, rng: Random) -> list[Request]:
    scope = filters.draw_scope(table, witness, rng)
    if scope is None:
        return []
    column = filters.pick(filters.range_columns(table, witness, scope), rng)
    if column is None:
        return []
    rows = filters.ordered(table, scope, column)
    position = table.position[column]
    start, stop = filters.window(rows, position, witness, count * size, rng)
    if stop == len(rows):
        return []
    steps = [index for index in range(start + 1, stop) if rows[index - 1][position] != rows[index][position]]
    cuts = [start, *sorted(rng.sample(steps, min(count - 1, len(steps)))), stop]
    requests = []
    for first, end in pairwise(cuts):
        low = Condition(column, ">=", (filters.lower_bound(rows, position, first),))
        high = Condition(column, "<", (filters.lower_bound(rows, position, end),))
        requests.append(filters.in_key_order(table, Request((*scope.conditions, low, high), rows[first:end])))
    return requests


def _by_predicate(table: Table, witness: Row, count: int, size: int, rng: Random) -> list[Request]:
    # People write only a few alternatives by hand.
    witnesses = [witness, *rng.choices(table.rows, k=min(count, 4) - 1)]
    drawn = [filters.draw_request(table, row, size, rng) for row in witnesses]
    requests = [request for request in drawn if request is not None]
    rng.shuffle(requests)
    return requests
