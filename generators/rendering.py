"""Plans as SQL: the queries that a client sends, and the view that they add up to."""

from datetime import date
from decimal import Decimal
from random import Random
from typing import Any

from generators.plans import Condition, Filter, Part, Plan, Walk
from generators.tables import Columns


def queries_of(part: Part, columns: Columns, rng: Random) -> list[str]:
    """One query for each request, all in one style. The style is drawn blind to the part's role."""
    name = part.table.name
    alias = "".join(word[0] for word in name.split("_"))
    styles = [(name, ""), (name, f"{name}."), (f"{name} {alias}", f"{alias}."), (f"{name} AS t", "t.")]
    ((origin, prefix),) = rng.choices(styles, weights=(6, 1, 2, 1))
    star = columns == part.table.columns and rng.random() < 0.4
    head = f"SELECT {'*' if star else ', '.join(prefix + column for column in columns)} FROM {origin}"
    return [
        f"{head} WHERE {_conjunction(request.conditions, prefix)}" if request.conditions else head
        for request in part.requests
    ]


def target_of(plan: Plan) -> str:
    """The goal as one query over all sources. Each output column is named `source_column`."""
    outputs = [
        f"{part.table.name}.{column} AS {part.table.name}_{column}"
        for part in plan.parts
        for column in plan.columns[part]
    ]
    sql = f"SELECT {', '.join(outputs)} FROM {plan.parts[0].table.name}"
    for part, (parent, link) in plan.joins.items():
        pairs = zip(link.near, link.far, strict=True)
        on = " AND ".join(f"{parent.table.name}.{near} = {part.table.name}.{far}" for near, far in pairs)
        sql += f" JOIN {part.table.name} ON {on}"
    if restrictions := [text for part in plan.parts if (text := _restriction(part))]:
        sql += f" WHERE {' AND '.join(restrictions)}"
    walks = [_reached(part.table.name, part.walk) for part in plan.parts if part.walk]
    return f"WITH RECURSIVE {', '.join(walks)} {sql}" if walks else sql


def _restriction(part: Part) -> str:
    name = part.table.name
    if part.walk:
        return f"{name}.{part.walk.bound} IN (SELECT node FROM {name}_reached)"
    alternatives = [_conjunction(conditions, f"{name}.") for conditions in part.restriction]
    return alternatives[0] if len(alternatives) == 1 else f"({' OR '.join(alternatives)})"


def _reached(name: str, walk: Walk) -> str:
    step = f"FROM {name} JOIN {name}_reached ON {name}.{walk.bound} = node"
    seed = _literal(walk.seed)
    if walk.depth is None:
        return f"{name}_reached(node) AS (SELECT {seed} UNION SELECT {name}.{walk.found} {step})"
    return (
        f"{name}_reached(node, steps) AS "
        f"(SELECT {seed}, 0 UNION SELECT {name}.{walk.found}, steps + 1 {step} WHERE steps < {walk.depth})"
    )


def _conjunction(conditions: Filter, prefix: str) -> str:
    return " AND ".join(f"{prefix}{c.column} {c.operator} {_operands(c)}" for c in conditions)


def _operands(condition: Condition) -> str:
    literals = [_literal(value) for value in condition.values]
    return f"({', '.join(literals)})" if condition.operator == "IN" else " AND ".join(literals)


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, date):
        return f"DATE '{value}'"
    return f"{value.normalize():f}" if isinstance(value, Decimal) else str(value)
