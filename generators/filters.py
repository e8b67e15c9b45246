"""Selective conditions, drawn around a witness: a row that the answer must hold, so that joins are never empty."""

from bisect import bisect_left, bisect_right
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from random import Random
from typing import Any

from generators.plans import Condition, Request, bound_to
from generators.tables import Row, Table

LISTABLE = 30
"""A table this small is sometimes read whole."""


def draw_request(table: Table, witness: Row, size: int, rng: Random) -> Request | None:
    """A request that the source allows, for roughly `size` rows."""
    if len(table.rows) <= LISTABLE and not table.binds and rng.random() < 0.3:
        return Request((), table.rows)
    request = draw_scope(table, witness, rng)
    if request is None or (request.conditions and len(request.rows) <= 2 * size):
        return request
    column = pick(range_columns(table, witness, request), rng)
    if column is None:
        return request if request.conditions else None
    rows = ordered(table, request, column)
    position = table.position[column]
    start, stop = window(rows, position, witness, size, rng)
    low, high = lower_bound(rows, position, start), _upper_bound(rows, position, stop)
    conditions: tuple[Condition, ...]
    if low == high:
        conditions = (Condition(column, "=", (low,)),)
    elif stop == len(rows):
        conditions = (Condition(column, ">=", (low,)),)
    elif start == 0:
        conditions = (Condition(column, "<=", (high,)),)
    elif rng.random() < 0.6:
        conditions = (Condition(column, "BETWEEN", (low, high)),)
    else:
        conditions = (Condition(column, ">=", (low,)), Condition(column, "<=", (high,)))
    return in_key_order(table, Request(request.conditions + conditions, rows[start:stop]))


def draw_scope(table: Table, witness: Row, rng: Random) -> Request | None:
    """The rows that share one of the witness's values, or all rows where no binding limit forbids that."""
    if not table.binds and rng.random() < 0.3:
        return Request((), table.rows)
    column = pick(equality_columns(table, witness), rng)
    if column is None:
        return None
    request = bound_to(table, (column,), table.values(witness, (column,)))
    if table.binds or len(request.rows) > LISTABLE or rng.random() < 0.8:
        return request
    others = [rng.choice(table.rows) for _ in range(rng.randint(1, 3))]
    values = sorted(table.distinct([witness, *others], (column,)))
    rows = [row for value in values for row in table.matching((column,), value)]
    return in_key_order(table, Request((Condition(column, "IN", tuple(value for (value,) in values)),), rows))


def draw_residual(table: Table, witness: Row, rng: Random) -> tuple[Condition, ...]:
    """A loose condition on a column that is no key, to go beside a binding."""
    keys = {column for columns in (table.key, *table.references) for column in columns}
    column = pick([column for column in _filterable(table, witness) if column not in keys], rng)
    if column is None:
        return ()
    value = table.values(witness, (column,))
    if table.types[column] != "VARCHAR":
        return (Condition(column, rng.choice((">=", "<=")), value),)
    # A name or a telephone number would leave nothing for the other bindings.
    is_category = len(table.matching((column,), value)) * 20 >= len(table.rows)
    return (Condition(column, "=", value),) if is_category else ()


def equality_columns(table: Table, witness: Row) -> list[str]:
    """Columns that a query may start from: keys and names, but not measures."""
    keys = {column for columns in (table.key, *table.references) for column in columns}
    return [
        column
        for column in _filterable(table, witness)
        if (column in table.binds if table.binds else column in keys or table.types[column] == "VARCHAR")
    ]


def range_columns(table: Table, witness: Row, scope: Request) -> list[str]:
    """Numbers and dates that `scope` leaves free. A foreign key's order means nothing, so those are left out."""
    taken = {condition.column for condition in scope.conditions}
    taken |= {column for columns in table.references for column in columns if (column,) != table.key}
    return [
        column for column in _filterable(table, witness) if table.types[column] != "VARCHAR" and column not in taken
    ]


def ordered(table: Table, scope: Request, column: str) -> list[Row]:
    """The rows of `scope` that have a value in `column`, sorted by it."""
    if len(scope.rows) > 1000 and all(condition.operator == "=" for condition in scope.conditions):
        return _ordered_once(table, scope.conditions, column)
    return _sorted_by(scope.rows, table.position[column])


def window(rows: list[Row], position: int, witness: Row, size: int, rng: Random) -> tuple[int, int]:
    """A slice of sorted `rows` that holds the witness and about `size` rows, and parts no equal values."""
    value = itemgetter(position)
    start = max(0, bisect_left(rows, value(witness), key=value) - rng.randrange(size))
    last = max(value(rows[min(start + size, len(rows)) - 1]), value(witness))
    return bisect_left(rows, value(rows[start]), key=value), bisect_right(rows, last, key=value)


def lower_bound(rows: list[Row], position: int, start: int) -> Any:
    """The roundest value that admits sorted `rows` from `start` on, as a person would type it."""
    value = rows[start][position]
    return _roundest(value, rows[start - 1][position]) if start else value


def in_key_order(table: Table, request: Request) -> Request:
    """Put the rows as the source returns them, since that is the order of a loop over them."""
    return Request(request.conditions, sorted(request.rows, key=lambda row: row[: len(table.key)]))


def pick(columns: list[str], rng: Random) -> str | None:
    return rng.choice(columns) if columns else None


def _upper_bound(rows: list[Row], position: int, stop: int) -> Any:
    value = rows[stop - 1][position]
    return _roundest(value, rows[stop][position]) if stop < len(rows) else value


def _roundest(value: Any, excluded: Any) -> Any:
    """The number with the fewest digits from `value` up to, but not including, `excluded`."""
    if isinstance(value, int | Decimal):
        for digits in range(-8, 2):
            candidate: Any = round(value, digits)
            if candidate != excluded and min(value, excluded) <= candidate <= max(value, excluded):
                return candidate
    return value


def _filterable(table: Table, witness: Row) -> list[str]:
    prose = table.source.prose.split()
    return [
        column
        for column, value in zip(table.columns, witness, strict=True)
        if value is not None and column not in prose
    ]


@lru_cache(maxsize=512)
def _ordered_once(table: Table, equalities: tuple[Condition, ...], column: str) -> list[Row]:
    columns = tuple(condition.column for condition in equalities)
    values = tuple(condition.values[0] for condition in equalities)
    return _sorted_by(table.matching(columns, values), table.position[column])


def _sorted_by(rows: list[Row], position: int) -> list[Row]:
    return sorted((row for row in rows if row[position] is not None), key=itemgetter(position))
