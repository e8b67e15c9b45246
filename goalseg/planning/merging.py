"""One query for turns that each have a summary or a limit, given their SELECT with all their values in its filter."""

from sqlglot import exp

from goalseg.planning.trees import clauses_in, identifier

_MERGEABLE = {"expressions", "from_", "joins", "where", "group", "having", "distinct", "order", "limit"}
_RANK = "row_in_turn"


def asks_for_existence(select: exp.Query) -> bool:
    """Whether it returns only constants, as `SELECT 1 … LIMIT 1` does."""
    return all(isinstance(node.unalias(), exp.Literal | exp.Boolean) for node in select.selects)


def by_turn(select: exp.Select, keys: list[exp.Expr], own: int, *, takes_one: bool) -> exp.Select | None:
    """Keep apart the turns, which differ in the columns `keys`. Its first `own` columns are those of a turn."""
    clauses, outputs = clauses_in(select), select.expressions[:own]
    nodes = [node for output in outputs for node in output.walk(prune=lambda node: isinstance(node, exp.Query))]
    sums_up = any(isinstance(node, exp.AggFunc) for node in nodes)
    # An unknown function may be an aggregate, unless a bare column stands beside it.
    is_unclear = any(isinstance(node, exp.Anonymous) for node in nodes) and not (
        sums_up or "group" in clauses or any(isinstance(output.unalias(), exp.Column) for output in outputs)
    )
    group, distinct = select.args.get("group"), select.args.get("distinct")
    if clauses - _MERGEABLE or is_unclear or any(isinstance(node, exp.Window) for node in nodes):
        return None
    if (group and clauses_in(group) != {"expressions"}) or (distinct and clauses_in(distinct)):
        return None
    if group or sums_up:
        select.group_by(*(key.copy() for key in keys if not group or key not in group.expressions), copy=False)
    if sums_up and not group:
        select.set("order", None)
        select.set("limit", None)
    elif takes_one and asks_for_existence(exp.Select(expressions=[output.copy() for output in outputs])):
        select.set("expressions", [key.copy() for key in keys])
        select.set("order", None)
        select.set("limit", None)
        select.distinct(copy=False)
    elif "limit" in clauses:
        return None if distinct else _ranked(select, keys)
    return select


def _ranked(select: exp.Select, keys: list[exp.Expr]) -> exp.Select | None:
    """Number the rows of each turn, and keep as many as its limit did."""
    limit, order = select.args["limit"], select.args.get("order")
    most = limit.args.get("expression") or limit.args.get("count")
    options = limit.args.get("limit_options")
    if not most or (options and clauses_in(options) - {"rows"}):
        return None
    # A window knows a column neither by its place nor by its alias.
    aliased = {node.alias.lower(): node.this for node in select.expressions if isinstance(node, exp.Alias)}
    for term in order.expressions if order else ():
        if isinstance(term.this, exp.Literal):
            return None
        if isinstance(term.this, exp.Column) and not term.this.table and term.this.name.lower() in aliased:
            term.set("this", aliased[term.this.name.lower()].copy())
    select.set("order", None)
    select.set("limit", None)
    order = order or exp.Order(expressions=[keys[0].copy()])
    window = exp.Window(this=exp.RowNumber(), partition_by=[key.copy() for key in keys], order=order, over="OVER")
    select.append("expressions", exp.Alias(this=window, alias=identifier(_RANK)))
    outer = exp.select(exp.Star()).from_(select.subquery("turns", copy=False), copy=False)
    return outer.where(exp.LTE(this=exp.column(_RANK), expression=most), copy=False)
