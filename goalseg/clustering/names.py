"""Readable names for goals and queries. They hold names of tables and columns, and never a value."""

from collections.abc import Iterable

from goalseg.sql.shape import Kind, Shape

_VERBS = {Kind.INSERT: "insert", Kind.CHANGE: "change", Kind.DEFINE: "define", Kind.PROBE: "inspect", Kind.READ: "read"}


def name_of(shapes: Iterable[Shape]) -> str:
    """Such as `insert orders; read customer, item by email`. Give the shapes in the order of their first use."""
    tables: dict[str, dict[str, None]] = {verb: {} for verb in (*_VERBS.values(), "run")}
    filters: dict[str, None] = {}
    for shape in shapes:
        verb = _VERBS.get(shape.kind, "run")
        first_word = shape.text.partition(" ")[0]
        if shape.kind == Kind.CHANGE and first_word.startswith(("update", "delete")):
            verb = first_word[:6]
        unnamed = "the schema" if shape.kind == Kind.PROBE else "no table" if shape.parsed else "unparsed text"
        tables.setdefault(verb, {}).update(dict.fromkeys(shape.written or shape.tables or [unnamed]))
        if not filters:
            filters = {c.column.name: None for c in shape.constraints if c.operator != "set" and c.slot >= 0}
    tables["read"] = tables.pop("read")  # writes tell more, so they come first
    phrases = [f"{verb} {_listed(list(names), 3)}" for verb, names in tables.items() if names]
    return "; ".join(phrases) + (f" by {_listed(list(filters), 2)}" if filters else "")


def _listed(names: list[str], shown: int) -> str:
    return ", ".join(names[:shown]) + (f" +{len(names) - shown}" if len(names) > shown else "")
