"""What a parsed statement shows without tracing its names: its clauses, and the operations that it uses."""

from sqlglot import exp

from goalseg.sql.shape import STAR, Clauses, Conjunct, Match, Output

WRAPPERS = (exp.Paren, exp.Cast, exp.Date)  # around a value that a rewrite may put in a list
_RANGES = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_PLAIN_CLAUSES = {"expressions", "from_", "joins", "where", "order", "limit"}
_SUMMARIES = (exp.AggFunc, exp.Window, exp.Anonymous)
OPERATIONS = (*_SUMMARIES, exp.Case, exp.Except, exp.Not, exp.Is, exp.Join, exp.Order, exp.Limit)


def clauses_of(query: exp.Expr, outputs: list[Output]) -> Clauses:
    if not isinstance(query, exp.Select):
        return Clauses()
    present = {name for name, clause in query.args.items() if clause}
    computed = [node.unalias() for node in query.expressions if not isinstance(node, exp.Column)]
    aggregates = any(isinstance(node, exp.AggFunc) for node in computed)
    stars = sum([node.is_star for node in query.expressions])
    star_alone = stars == 1 and all(output.name == STAR for output in outputs)
    order = query.args.get("order")
    return Clauses(
        tuple(_conjunct(node.unnest()) for node in conjuncts(query)),
        limit=_slots(query.args.get("limit")),
        offset=_slots(query.args.get("offset")),
        order=tuple(column.name.lower() for column in order.find_all(exp.Column)) if order else None,
        star=bool(stars),
        nameable=len(outputs) == len(query.expressions) and (star_alone or not stars),
        plain=present <= _PLAIN_CLAUSES and not aggregates and not any(node.find(*_SUMMARIES) for node in computed),
        totals=aggregates and "group" not in present,
        joins="joins" in present,
        locks="locks" in present,
    )


def conjuncts(query: exp.Expr) -> list[exp.Expr]:
    found, pending = [], [query.args["where"].this] if query.args.get("where") else []
    while pending:
        node = pending.pop()
        if isinstance(inner := node.unnest(), exp.And):
            pending += [inner.expression, inner.this]
        else:
            found.append(node)
    return found


def sides(conjunct: exp.Expr) -> tuple[exp.Expr, list[exp.Expr]]:
    """The column of an equality or IN, and what it is compared with."""
    node = conjunct.unnest()
    if isinstance(node, exp.In):
        return node.this, node.expressions
    return (node.this, [node.expression]) if isinstance(node.this, exp.Column) else (node.expression, [node.this])


def unwrapped(node: exp.Expr, wrappers: tuple[type, ...] = (exp.Paren, exp.Cast, exp.Collate)) -> exp.Expr:
    while isinstance(node, wrappers) and node.this:
        node = node.this
    return node


def function_name(node: exp.Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else node.key


def operation_of(node: exp.Expr) -> str | None:
    """For one of OPERATIONS. Ways of writing one thing get one name. Joins, IN and EXISTS get none: the tables tell."""
    if isinstance(node, exp.Not):
        negated = unwrapped(node.this)
        return "absence" if isinstance(negated, exp.Exists) or negated.args.get("query") else None
    if isinstance(node, exp.Is):
        is_negated = isinstance(node.parent, exp.Not) or node.args.get("negate")
        select = None if is_negated else node.find_ancestor(exp.Select)
        return "absence" if select and any(join.side for join in select.find_all(exp.Join)) else None
    if isinstance(node, exp.Join):
        return "outer join" if node.side else None
    return "absence" if isinstance(node, exp.Except) else function_name(node)


def _conjunct(node: exp.Expr) -> Conjunct:
    slots = _slots(node)
    subject, values = sides(node) if isinstance(node, (exp.EQ, exp.In)) else (None, [])
    if isinstance(subject, exp.Column) and values:
        are_literals = all(isinstance(unwrapped(value, WRAPPERS), exp.Literal) for value in values)
        if are_literals and len(values) == len(slots):  # the length in a cast's type has a slot too
            return Conjunct(Match.EQUAL, slots, isinstance(node, exp.In))
        if isinstance(values[0], exp.Any) and not values[0].find(exp.Query):
            return Conjunct(Match.ARRAY, slots, True)
    return Conjunct(Match.RANGE if isinstance(node, _RANGES) else Match.OTHER, slots, False)


def _slots(node: exp.Expr | None) -> tuple[int, ...]:
    if node is None:
        return ()
    return tuple(sorted([int(literal.name) for literal in node.find_all(exp.Literal) if literal.name.isdecimal()]))
