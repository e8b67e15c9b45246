"""Small pieces of sqlglot trees, which the rewrites share."""

import re
from collections.abc import Sequence

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.tokens import Tokenizer

from goalseg.planning.joining import NoQuery
from goalseg.sql.clauses import WRAPPERS, conjuncts

_KEYWORDS = {*Tokenizer.KEYWORDS, "USER", "ORDER", "GROUP", "DEFAULT", "CHECK", "PRIMARY", "TO"}
_SIMPLE_NAME = re.compile(r"[a-z_][a-z0-9_]*")


def generated(tree: exp.Expr, dialect: Dialect) -> str:
    """The tree is used up."""
    try:
        return dialect.generate(tree, copy=False, comments=False, unsupported_level=ErrorLevel.RAISE)
    except (SqlglotError, RecursionError):
        raise NoQuery("the dialect cannot express it") from None


def clauses_in(tree: exp.Expr) -> set[str]:
    return {name for name, clause in tree.args.items() if clause}


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=not _SIMPLE_NAME.fullmatch(name) or name.upper() in _KEYWORDS)


def table_named(name: str) -> exp.Table:
    return exp.Table(this=identifier(name))


def among(subject: exp.Expr, values: list[exp.Expr]) -> exp.Expr:
    if len(values) == 1:
        return exp.EQ(this=subject.copy(), expression=values[0])
    return exp.In(this=subject.copy(), expressions=values)


def in_casts_of(like: exp.Expr, value: exp.Expr) -> exp.Expr:
    if not isinstance(like, WRAPPERS):
        return value
    wrapper = like.copy()
    wrapper.set("this", in_casts_of(like.this, value))
    return wrapper


def replace_conditions(select: exp.Select, numbers: Sequence[int], new: exp.Expr | None) -> None:
    kept = [node for number, node in enumerate(conjuncts(select)) if number not in numbers]
    conditions = [new, *kept] if new else kept
    select.set("where", exp.Where(this=exp.and_(*conditions, copy=False)) if conditions else None)
