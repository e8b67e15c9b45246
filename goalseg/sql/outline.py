"""What clustering needs of a shape beyond its `Shape`: a plain tree of its filters, and the operations that it uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from goalseg.sql import dialects
from goalseg.sql.analysis import QUERY_WRAPPER, templates
from goalseg.sql.resolver import MIRRORED, OPERATORS, QUERIES, Resolver, Scope, comparisons, unwrapped
from goalseg.sql.shape import Column, Output

RANGES = ("<", "<=", ">", ">=")
_NEGATED = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_NAMES = (exp.Identifier, exp.Column, exp.Alias)  # most of a tree
_CONSTANT_WRAPPERS = (exp.Paren, exp.Cast, exp.Collate, exp.Date, exp.TsOrDsToDate, exp.StrToDate, exp.Timestamp)


class Comparison(NamedTuple):
    """A column against the literals in `slot`: several, where it is a list. `=` takes any of them and `<>` none.

    What is not a plain column is named as one: `u - g`, `name like`, and `name is null`, which has no slot.
    """

    column: Column
    operator: str  # `=`, `<>` or one of RANGES
    slot: int  # -1 stands for the value true
    negative: bool = False  # a minus sign stands apart from the literal


class Junction(NamedTuple):
    """AND or OR. Negations have been pushed down into the comparisons."""

    requires_all: bool
    parts: tuple["Predicate", ...]


Predicate = Comparison | Junction
NO_FILTER = Junction(True, ())


@dataclass(frozen=True, slots=True)
class Outline:
    predicate: Predicate = NO_FILTER
    has_opaque_filter: bool = False  # a condition that is neither in `predicate` nor a join
    operations: frozenset[str] = frozenset()
    groups: tuple[Column, ...] = ()
    functions: tuple[str, ...] = ()  # those that stand for a table


def outlines(queries: Sequence[str], dialect: str) -> list[Outline]:
    """Outline one example of each shape. Pass only those whose `Shape` is parsed, which bounds their size.

    >>> outlines(["SELECT * FROM city WHERE NOT size < 7"], "postgres")[0].predicate.parts[0][1:3]
    ('>=', 0)
    """
    return [_outline(template, dialect) for _, template in templates(queries, dialect)]


def comparisons_in(predicate: Predicate) -> list[Comparison]:
    if isinstance(predicate, Comparison):
        return [predicate]
    return [comparison for part in predicate.parts for comparison in comparisons_in(part)]


def _outline(template: str, dialect: str) -> Outline:
    statements = dialects.parse(QUERY_WRAPPER.sub("", template), dialect)
    reader = _FilterReader(dialect)
    if statements is None or not reader.read(statements):
        return Outline()
    nodes = [node for statement in statements for node in statement.walk() if not isinstance(node, _NAMES)]
    functions = (node.this for node in nodes if isinstance(node, exp.Table) and isinstance(node.this, exp.Func))
    return Outline(
        _junction(False, reader.predicates) if len(reader.predicates) > 1 else Junction(True, (*reader.predicates,)),
        reader.has_opaque_filter,
        frozenset(filter(None, map(_operation, nodes))),
        tuple(reader.groups),
        tuple(map(_function_name, functions)),
    )


def _operation(node: exp.Expr) -> str | None:
    """Ways of writing one thing get one name. Joins, IN and EXISTS get none: the tables tell of them."""
    if isinstance(node, exp.Except):
        return "absence"
    if isinstance(node, exp.Not):
        negated = unwrapped(node.this)
        return "absence" if isinstance(negated, exp.Exists) or negated.args.get("query") else None
    if isinstance(node, exp.Is) and not isinstance(node.parent, exp.Not) and not node.args.get("negate"):
        select = node.find_ancestor(exp.Select)
        return "absence" if select and any(join.side for join in select.find_all(exp.Join)) else None
    if isinstance(node, exp.Join):
        return "outer join" if node.side else None
    if isinstance(node, exp.AggFunc | exp.Anonymous):
        return _function_name(node)
    return node.key if isinstance(node, exp.Order | exp.Limit | exp.Window | exp.Case) else None


def _function_name(node: exp.Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else node.key


def _junction(requires_all: bool, parts: Sequence[Predicate]) -> Predicate:
    flat: list[Predicate] = []
    for part in parts:
        merges = isinstance(part, Junction) and (part.requires_all == requires_all or not part.parts)
        flat += part.parts if merges and isinstance(part, Junction) else [part]
    return flat[0] if len(flat) == 1 else Junction(requires_all, tuple(flat))


def _slot_of(node: exp.Expr) -> tuple[int, bool] | None:
    """The slot of an operand that is just a literal, and whether it is negated."""
    negative = False
    while isinstance(node, (*_CONSTANT_WRAPPERS, exp.Neg)) and node.this:
        negative ^= isinstance(node, exp.Neg)
        node = node.this
    is_slot = isinstance(node, exp.Literal | exp.National) and node.name.isdecimal()
    return (int(node.name), negative) if is_slot else None


class _FilterReader(Resolver):
    """Leaves one predicate a statement in `predicates`."""

    def __init__(self, dialect: str) -> None:
        super().__init__(dialects.dialect_named(dialect))
        self.predicates: list[Predicate] = []
        self.groups: list[Column] = []
        self.has_opaque_filter = False

    def _statement(self, node: exp.Expr, outer: Scope) -> list[Output]:
        first = len(self.predicates)
        outputs = super()._statement(node, outer)
        self.predicates[first:] = [_junction(True, self.predicates[first:])]
        return outputs

    def _set_operation(self, node: exp.Expr, scope: Scope) -> list[Output]:
        first = len(self.predicates)
        outputs = super()._set_operation(node, scope)
        self.predicates[first:] = [_junction(False, self.predicates[first:])]
        return outputs

    def _sources(self, node: exp.Expr, scope: Scope) -> None:
        super()._sources(node, scope)
        for column in group.find_all(exp.Column) if (group := node.args.get("group")) else ():
            self.groups += self._resolve(column, scope).columns

    def _condition(self, root: exp.Expr, scope: Scope) -> None:
        first = len(self.predicates)
        super()._condition(root, scope)
        # Each subquery looks at rows of its own, so their filters do not narrow one another.
        self.predicates[first:] = [_junction(False, [*self.predicates[first:], self._predicate(root, False, scope)])]

    def _predicate(self, node: exp.Expr, negated: bool, scope: Scope) -> Predicate:
        while isinstance(node, exp.Paren | exp.Not | exp.Escape):
            negated ^= isinstance(node, exp.Not)
            node = node.this
        negated ^= bool(node.args.get("negate"))
        if isinstance(node, exp.And | exp.Or):
            parts = [self._predicate(part, negated, scope) for part in node.flatten()]
            return _junction(isinstance(node, exp.And) != negated, parts)
        if isinstance(node, exp.Column) or (isinstance(node, exp.Is) and isinstance(node.expression, exp.Null)):
            tested, suffix = (node, " is true") if isinstance(node, exp.Column) else (node.this, " is null")
            return self._comparison(tested, suffix, "<>" if negated else "=", (-1, False), scope)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
            return self._predicate(node.this, negated == node.expression.this, scope)
        if type(node) in OPERATORS or isinstance(node, exp.Between | exp.In):
            parts = [self._pair(*sides, negated, scope) for sides in comparisons(node)]
            return _junction(isinstance(node, exp.In) == negated, parts)
        self.has_opaque_filter |= not isinstance(node, exp.Exists | exp.Literal | exp.Boolean)
        return NO_FILTER

    def _pair(self, left: exp.Expr, operator: str, right: exp.Expr | None, negated: bool, scope: Scope) -> Predicate:
        right = right or exp.Null()
        if isinstance(right, exp.Any) and isinstance(array := unwrapped(right.this), exp.Array | exp.Literal):
            right = array.expressions[0] if array.expressions else array
        if _slot_of(left) and not _slot_of(right):
            left, operator, right = right, MIRRORED.get(operator, operator), left
        suffix, operator = (" like", "=") if operator == "like" else ("", operator)
        slot = _slot_of(right)
        if slot and operator in _NEGATED and not _slot_of(left):
            return self._comparison(left, suffix, _NEGATED[operator] if negated else operator, slot, scope)
        is_join = all(isinstance(unwrapped(side), (exp.Column, *QUERIES)) for side in (left, right))
        self.has_opaque_filter |= not is_join and not slot
        return NO_FILTER

    def _comparison(
        self, node: exp.Expr, suffix: str, operator: str, slot: tuple[int, bool], scope: Scope
    ) -> Predicate:
        column = self._attribute(unwrapped(node), scope)
        if column is None:
            self.has_opaque_filter = True
            return NO_FILTER
        return Comparison(column._replace(name=column.name + suffix), operator, *slot)

    def _attribute(self, node: exp.Expr, scope: Scope) -> Column | None:
        """An expression over columns alone is an attribute. With a literal inside, it differs from query to query."""
        if isinstance(node, exp.Column):
            output = self._resolve(node, scope)
            if not output.function:
                return output.columns[0]
            return (*output.columns, Column("", ""))[0]._replace(name=output.name)
        if node.find(exp.Literal, exp.Select):
            return None
        columns = [column for found in node.find_all(exp.Column) for column in self._resolve(found, scope).columns]
        bare = node.transform(lambda part: exp.column(part.name) if isinstance(part, exp.Column) else part)
        return (*columns, Column("", ""))[0]._replace(name=bare.sql().lower())
