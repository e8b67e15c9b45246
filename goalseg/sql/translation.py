"""Rewriting a logged read for the engine that is to run it again."""

from sqlglot import exp

from goalseg.sql import dialects


def translate_read(query: str, dialect: str, target: str) -> str | None:
    """The query in the target's dialect, or None unless it is a single SELECT that only reads."""
    statements = dialects.parse(query, dialect)
    if not statements or len(statements) > 1 or not isinstance(statements[0], exp.Query):
        return None
    if statements[0].find(exp.DML, exp.Into):
        return None
    try:
        return statements[0].sql(dialect=target, comments=False)
    except Exception:  # as in parsing, sqlglot raises assorted errors on odd input
        return None
