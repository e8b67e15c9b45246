"""Which places of an INSERT without a list of columns take a secret, by what a schema or the log says of its table.

A layout is a table's columns in order. Tables of one name are pooled and earlier layouts are kept, since a log may
cover several databases, and a change may have failed or been rolled back. Like `secret_places`, this goes by tokens.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain, pairwise

from goalseg.logs.secrets.hints import may_insert
from goalseg.logs.secrets.slots import is_secret_name
from goalseg.sql.scanner import MARK
from goalseg.sql.tokens import NAME, PART, TOKEN, last_part, members, name_parts, tokens_of

Layout = list[str]

_MOST_TABLES = 20_000  # past that, those without a secret are not kept
_MOST_LAYOUTS = 16
_UNSEEN = "*"  # in a layout, for any number of columns
_TABLE = rf" ?(?P<table>{NAME})"
_MODIFIERS = r"(?: (?:or \w+|low_priority|high_priority|delayed|ignore|overwrite|all|into|table)\b)*+"
_TARGET = rf"\b(?:insert|replace|upsert|into|copy)\b{_MODIFIERS}(?! values\b){_TABLE}"
_DEFINITION = re.compile(
    rf"\b(?P<verb>create|alter|rename)(?: \w+){{0,4}}? table\b(?: if(?: not)? exists\b| only\b)*{_TABLE}"
)
_LISTED = re.compile(rf"{_TARGET}(?: ?as \w+)?\((?P<columns>{PART}(?:,{PART})*)\)")
_UPDATED = re.compile(rf"\bupdate\b(?: only\b)?{_TABLE}[\w ]{{0,70}}?\bset\b(?P<columns>.*?)(?=\b(?:where|from)\b|;|$)")
# Between a table and its rows may stand an alias, a partition, hints or an OUTPUT clause.
_UNLISTED = re.compile(
    rf"(?:{_TARGET}(?:(?: ?(?:partition|with))?\(\)| ?(?:partition|with)\([^()]*\)|[ ,.*]*+{PART}|\.\*){{0,20}}?"
    r"|\binsert) ?(?=\bvalues?(?: row)?\(|\(*\b(?:select\b|with\b(?!\()))"
)
_OPENING = re.compile(r"(?P<values>values?(?: row)?\()|\(*select\b")
_MERGED = re.compile(rf"\bmerge\b(?: into\b)?{_TABLE}")
_CONSTRAINTS = {"constraint", "primary", "unique", "foreign", "check", "exclude", "fulltext", "spatial", "partition"}
_FILLERS = {"column", "columns", "if", "not", "exists"}
_ACTIONS = {"add", "drop", "rename", "change", "modify", "alter"}


class TableColumns:
    def __init__(self) -> None:
        self.known: dict[str, str] = {}  # by table: its layouts, the latest last, a line each with tabs between names
        self.with_secrets: set[str] = set()
        self.changes = 0  # how many layouts with a secret were new

    def merge(self, known: Mapping[str, str]) -> None:
        """Add another's `known`."""
        for table, lines in known.items():
            for layout in _layouts_in(lines):
                self._add(table, layout)

    def concerns(self, sql: str) -> bool:
        """Whether this may insert into a table that has a secret."""
        return bool(self.with_secrets) and may_insert(sql) and self.may_be_named_in(sql)

    def may_be_named_in(self, text: str) -> bool:
        """Whether a text has the name of a table that has a secret."""
        return any(map(text.lower().__contains__, self.with_secrets))

    def learn(self, shape: str) -> None:
        shape = shape.lower()
        definitions = list(_DEFINITION.finditer(shape)) if "table" in shape else []
        ends = [*(found.start() for found in definitions[1:]), len(shape)]
        for found, end in zip(definitions, ends, strict=False):
            tokens = tokens_of(shape[found.end() : end].partition(";")[0])
            if found["verb"] == "create":
                self._add(last_part(found["table"]), self._created(tokens))
            elif found["verb"] == "alter":
                self._alter(last_part(found["table"]), _split(tokens))
            else:
                for pair in filter(None, _split([found["table"], *tokens])):
                    self._add(last_part(pair[-1]), self._latest(pair[0]))
        if may_insert(shape) or "copy" in shape:
            for found in _LISTED.finditer(shape):
                self._mention(last_part(found["table"]), name_parts(found["columns"]))
        for found in _UPDATED.finditer(shape) if "update" in shape else ():
            assigned = (last_part(member[0]) for member in _split(tokens_of(found["columns"])) if member)
            self._mention(last_part(found["table"]), [_UNSEEN, *filter(is_secret_name, assigned)])

    def with_lists(self, shape: str) -> str:
        """The shape, with a list of columns in each INSERT that lacks one and takes a secret."""

        def complete(found: re.Match[str]) -> str:
            tables = [found["table"]] if found["table"] else _MERGED.findall(found.string, 0, found.start())
            if not tables or last_part(tables[-1]) not in self.with_secrets:
                return found[0]
            places = _secret_places(self.known[last_part(tables[-1])], _width(found.string, found.end()))
            names = ("password" if place in places else "other" for place in range(max(places, default=0) + 2))
            return f"{found[0]}({','.join(names)})"

        return _UNLISTED.sub(complete, shape.lower()) if self.concerns(shape) else shape

    def _layouts(self, table: str) -> list[Layout]:
        return _layouts_in(self.known.get(table, ""))

    def _latest(self, table: str) -> Layout:
        return (self._layouts(last_part(table)) or [[_UNSEEN]])[-1]

    def _add(self, table: str, layout: Layout, *, is_latest: bool = True) -> None:
        if any(map(is_secret_name, layout)):
            self.with_secrets.add(table)
            self.changes += layout not in self._layouts(table)
        if layout and (table in self.with_secrets or table in self.known or len(self.known) < _MOST_TABLES):
            others = [other for other in self._layouts(table) if other != layout][1 - _MOST_LAYOUTS :]
            self.known[table] = "\n".join(map("\t".join, [*others, layout] if is_latest else [layout, *others]))

    def _mention(self, table: str, layout: Layout) -> None:
        """A query's list of columns may be in any order, so it counts only if it shows something new."""
        names = set(layout) - {_UNSEEN}
        if any(map(is_secret_name, names)):
            known = [other for other in self._layouts(table) if _UNSEEN in layout or _UNSEEN not in other]
            if not any(map(names.issubset, known)):
                self._add(table, layout, is_latest=False)

    def _created(self, tokens: list[str]) -> Layout:
        ways = ("(", "like", "of", "clone", "as")
        way, *rest = tokens[next((at for at, token in enumerate(tokens) if token in ways), len(tokens)) :] or [""]
        if way == "(" and rest[:1] != ["select"]:
            parents = _split(rest[rest.index("inherits") + 2 :]) if "inherits" in rest else []
            layout = [name for parent in parents if parent for name in self._latest(parent[0])]
            for member in filter(_is_column, _split(rest)):
                layout += self._latest(member[1]) if member[0] == "like" and member[1:] else [last_part(member[0])]
            return list(dict.fromkeys(layout))
        if "select" not in rest:
            return self._latest(next((token for token in rest if token != "table"), ""))
        source = self._latest(next((table for word, table in pairwise(rest) if word == "from"), ""))
        outputs = filter(None, _split(rest[rest.index("select") + 1 :]))
        return [name for output in outputs for name in (source if output[-1] == "*" else [last_part(output[-1])])]

    def _alter(self, table: str, changes: list[list[str]]) -> None:
        layout, action = self._latest(table), ""
        for member in changes:
            words = [word for word in member if word not in _FILLERS]
            if words and words[0] in _ACTIONS:  # SQL Server says it once for all members
                action = words.pop(0)
            if action == "rename" and words[:1] in (["to"], ["as"]):
                table = last_part(words[-1])
            else:
                for column in filter(_is_column, _split(words[1:]) if words[:1] == ["("] else [words]):
                    layout = _changed(layout, action, [last_part(word) for word in column])
        if layout != [_UNSEEN]:
            self._add(table, layout)


def _layouts_in(lines: str) -> list[Layout]:
    return [line.split("\t") for line in lines.split("\n") if line]


@lru_cache(maxsize=1024)
def _secret_places(lines: str, width: int | None) -> set[int]:
    layouts = _layouts_in(lines)
    whole = [layout for layout in layouts if _UNSEEN not in layout and len(layout) >= (width or 0)]
    fitting = [layout for layout in whole if len(layout) == width] or whole
    placed = {name for layout in layouts if _UNSEEN not in layout for name in layout}
    if not fitting or any(is_secret_name(name) and name not in placed for layout in layouts for name in layout):
        return set(range(width or 1000))
    # A short row leaves out the last columns, or generated ones anywhere.
    return {
        place - skipped
        for layout in fitting
        for place, name in enumerate(layout)
        if is_secret_name(name)
        for skipped in range(min(len(layout) - (width or 0), place) + 1)
    }


def _changed(layout: Layout, action: str, words: list[str]) -> Layout:
    """`words` begin with a column's name."""
    old = words[0]
    new = {"rename": words[-1], "change": words[:2][-1]}.get(action, old)
    others = [name for name in layout if name not in (old, new)]
    if action == "drop":
        return others
    if action not in ("add", "rename", "change", "modify") or (old not in layout and new in layout):
        return layout
    if action != "rename" and words[1:][-1:] == ["first"]:
        return [new, *others]
    if words[-2:-1] == ["after"] and words[-1] in others:
        place = others.index(words[-1]) + 1
    elif old in layout:
        place = layout.index(old)
    elif action == "add" and words[-2:-1] != ["after"]:
        place = len(others)
    else:
        return [*others, _UNSEEN, new] if is_secret_name(new) else layout
    return [*others[:place], new, *others[place:]]


def _is_column(member: list[str]) -> bool:
    """`key` and `index` are names in PostgreSQL, and in MySQL begin an index."""
    if not member or member[0] in _CONSTRAINTS:
        return False
    return member[0] not in ("key", "index") or "(" not in member[1:3] or member[member.index("(") :][1:2] == [MARK]


def _split(tokens: Iterable[str]) -> list[list[str]]:
    return members(tokens, ends=("from", "where", "union", "returning", "insert", ";"))


def _width(shape: str, start: int) -> int | None:
    """Of the VALUES or the SELECT that starts here; None if its text does not show it."""
    opening = _OPENING.match(shape, start)
    if opening is None:
        return None
    tokens = (token[0] for token in TOKEN.finditer(shape, opening.end()))
    row = _split(chain(tokens, [_UNSEEN] if opening["values"] else []))  # the mark ends a row that is cut short
    return None if any(member[-1:] == [_UNSEEN] for member in row) else len(row)
