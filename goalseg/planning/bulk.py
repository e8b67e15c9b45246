"""One INSERT, UPDATE or DELETE for a loop of them. Only the first is parsed: the others lend it their values."""

import re
from collections.abc import Sequence

from sqlglot import exp

from goalseg.planning.joining import NoQuery
from goalseg.planning.queries import GoalQuery
from goalseg.planning.trees import clauses_in, generated
from goalseg.sql import dialects
from goalseg.sql.clauses import WRAPPERS, conjuncts, sides, unwrapped
from goalseg.sql.scanner import STRING

_FIRST_GAP = 7_392_000_000_000  # a gap stands for the literal of that number in each turn
_GAP = re.compile(r"""(?<![\w'"`.])('?)7392(\d{9})\1(?![\w'"`.])""")
_CLAUSES = {"this", "expressions", "where", "returning"}


def spread_of(turns: Sequence[GoalQuery]) -> list[int]:
    """How many values each literal takes. Signatures tell apart only one, one a turn, and any number between."""
    return [len(set(values)) for values in zip(*(query.values for query in turns), strict=False)]


def bulk_sql(turns: Sequence[GoalQuery], dialect: str, *, marked: bool) -> str:
    loop = _Loop(turns, marked=marked)
    tree = loop.tree
    if isinstance(tree, exp.Insert):
        _insert_all(tree, loop)
    elif isinstance(tree, exp.Update | exp.Delete) and clauses_in(tree) <= _CLAUSES and not tree.this.args.get("joins"):
        _change_all(tree, loop)
    else:
        raise NoQuery("its writes cannot be merged")
    sql = loop.text(tree)
    if str(_FIRST_GAP)[:9] in sql:
        raise NoQuery("its writes differ in more than their rows")
    target = dialects.dialect_named(dialect)
    if type(target) is type(loop.dialect):
        return sql
    return generated(_parsed(sql, turns[0].dialect), target)


class _Loop:
    """`tree` is the first turn, with a gap for each literal in which the turns differ."""

    def __init__(self, turns: Sequence[GoalQuery], *, marked: bool) -> None:
        if any(query.opaque or query.has_cut_values for query in turns):
            raise NoQuery("the log lacks the values that were bound")
        first, self.dialect = turns[0], dialects.dialect_named(turns[0].dialect)
        self._spread, self._values = spread_of(turns), [query.literal_texts(marked=marked) for query in turns]
        gaps = [
            f" '{_FIRST_GAP + at}' " if literal.kind == STRING else f" {_FIRST_GAP + at} "
            for at, literal in enumerate(first.literals)
        ]
        texts = [
            gap if spread > 1 else own for gap, own, spread in zip(gaps, self._values[0], self._spread, strict=True)
        ]
        self.tree = _parsed(first.spelled(texts), first.dialect)

    def text(self, node: exp.Expr) -> str:
        return generated(node.copy(), self.dialect)

    def varies(self, node: exp.Expr) -> bool:
        return bool(_GAP.search(self.text(node)))

    def is_unique(self, node: exp.Expr) -> bool:
        """Whether it is a value that no two turns share."""
        gap = _GAP.fullmatch(self.text(unwrapped(node, WRAPPERS)))
        return gap is not None and self._spread[int(gap[2])] == len(self._values)

    def each(self, template: str, between: str) -> exp.Var:
        """The template for each turn, as a node that is written out as it stands."""
        template = template.replace("-7392", "- 7392")  # or a negative value would begin a comment

        def filled(values: list[str]) -> str:
            return _GAP.sub(lambda gap: values[int(gap[2])].strip(), template)

        return exp.Var(this=between.join(map(filled, self._values)))


def _parsed(sql: str, dialect: str) -> exp.Expr:
    statements = dialects.parse(sql, dialect) or []
    if len(statements) != 1:
        raise NoQuery("a query does not parse")
    return statements[0]


def _insert_all(tree: exp.Insert, loop: _Loop) -> None:
    rows = tree.expression
    if not isinstance(rows, exp.Values) or len(rows.expressions) > 1 or rows.find(exp.Query):
        raise NoQuery("its rows are not plain values")
    (row,), conflict = rows.expressions, tree.args.get("conflict")
    if conflict and conflict.expressions and not conflict.args.get("duplicate"):
        keys = {name.name for key in conflict.args.get("conflict_keys") or () for name in key.find_all(exp.Identifier)}
        pairs = zip(tree.this.expressions, row.expressions, strict=False)
        if not any(column.name in keys and loop.is_unique(value) for column, value in pairs):
            raise NoQuery("one statement cannot update a row twice")
    rows.set("expressions", [loop.each(loop.text(row), ", ")])


def _change_all(tree: exp.Update | exp.Delete, loop: _Loop) -> None:
    picks = [term for term in conjuncts(tree) if loop.varies(term)]
    if not picks or tree.find(exp.Query) or not all(isinstance(term.unnest(), exp.EQ | exp.In) for term in picks):
        raise NoQuery("its rows are not picked by a key")
    keys = [(column, values[0]) for column, values in map(sides, picks) if isinstance(column, exp.Column)]
    if isinstance(tree, exp.Update):
        _assign_by_case(tree, keys, loop)
    if len(picks) == len(keys) == 1:
        picked: exp.Expr = exp.In(this=keys[0][0], expressions=[loop.each(loop.text(keys[0][1]), ", ")])
    else:
        picked = exp.Paren(this=loop.each(" AND ".join(map(loop.text, picks)), " OR "))
    kept = [term for term in conjuncts(tree) if not loop.varies(term)]
    tree.set("where", exp.Where(this=exp.and_(picked, *kept, copy=False)))


def _assign_by_case(tree: exp.Update, keys: Sequence[tuple[exp.Expr, exp.Expr]], loop: _Loop) -> None:
    if not all(isinstance(pair.this, exp.Column) for pair in tree.expressions):
        raise NoQuery("it assigns several columns at once")
    assigned = {pair.this.name.lower() for pair in tree.expressions}
    # Only a key that stays, and that is different in each turn, shows that no row is changed twice.
    telling = [
        (column, value) for column, value in keys if column.name.lower() not in assigned and loop.is_unique(value)
    ]
    if not telling:
        raise NoQuery("it may change a row twice")
    column, value = map(loop.text, telling[0])
    for pair in filter(loop.varies, tree.expressions):
        branches = loop.each(f"WHEN {value} THEN {loop.text(pair.expression)}", " ").name
        # The ELSE is never reached, but gives untyped values the column's type.
        pair.set("expression", exp.Var(this=f"CASE {column} {branches} ELSE {loop.text(pair.this)} END"))
