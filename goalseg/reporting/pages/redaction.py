"""What a page may say of a log's SQL. Unless literals are asked for: its shapes, with no value and no comment.

A shape hides what is quoted as a string. Two kinds of value escape that, and are told by their words instead: text in
double quotes, and anything in a statement that was not understood, whose quotes may be broken.
"""

import re
from collections.abc import Container, Iterator
from functools import cached_property

from goalseg.grouping.table import GoalTable
from goalseg.logs import query_texts
from goalseg.planning.literals import without_literals
from goalseg.reporting.pages.typesetting import KEYWORDS, WORD, in_lines, spaced
from goalseg.sql.shape import Kind, Shape
from goalseg.sql.tokens import QUOTED

LONGEST_QUERY = 4000
LONGEST_REWRITE = 10_000
_HIDDEN = "…"
_SENT = ("sql", "params", "effective_sql")
_CONTROL_KINDS = (Kind.BEGIN, Kind.COMMIT, Kind.ROLLBACK, Kind.SAVEPOINT)
_STRING = r'(?:"[^"]*")+'
_MAY_BE_VALUE = re.compile(
    rf'(?:[=<>~|]|\b(?:i?like|then|else)\b) ?(?:\w+\()?(?P<compared>{_STRING})(?![."(])'
    rf"|\bbetween(?P<ends>{_STRING}(?:and{_STRING})?)(?![.])"
    rf'|\b(?:in|values)(?P<listed>(?:,?\((?!select)(?:{_STRING}|[^()"])*\))+)'
    rf"|\?(?!(?:{'|'.join(sorted(KEYWORDS))})\b)(?P<after_a_string>\w+)"  # as in 'O'Neil
    r"|(?<![\w$])(?P<numeral>\d\w*)"  # such as 1_000, which the scanner takes for a name
    rf"|{QUOTED}"
)
_LONG_LIST = re.compile(r"(\?(?:::\w+)?|CAST\(\? AS [\w ]+\))(?:,\s*\1){4,}")


class Redactor:
    """Every text that comes from a log's SQL reaches a page through one of these methods."""

    def __init__(self, goals: GoalTable, *, show_literals: bool) -> None:
        self.show_literals = show_literals
        self._goals = goals
        self._shapes = goals.shapes

    def queries(self, rows: list[int]) -> list[str]:
        """The queries at these rows of the log."""
        if self.show_literals:
            texts = query_texts(self._goals.log.table[rows]).fill_null("").to_list()
        else:
            numbers = self._goals.shape_numbers[self._goals.positions_of(rows)].tolist()
            masked = {number: self._masked(self._shapes[number]) for number in set(numbers)}
            texts = [masked[number] for number in numbers]
        return [cut(text, LONGEST_QUERY) for text in texts]

    def rewrite(self, sql: str, rows: list[int]) -> str:
        """SQL that goalseg wrote for the queries at these rows."""
        if not self.show_literals:
            table = self._goals.log.table
            sql = _LONG_LIST.sub(rf"\1, \1, {_HIDDEN}", without_literals(sql, table["dialect"][rows[0]]))
            # Writing SQL can take a value out of its quotes, as with a JSON path.
            sent = " ".join(text for name in _SENT if name in table for text in table[name].gather(rows).drop_nulls())
            sent = sent.lower()
            if unknown := {word for word in _words(sql) - self._vocabulary if not word.isdigit() and word in sent}:
                sql = _hide(sql, unknown & _words(sent))
        return cut(in_lines(sql), LONGEST_REWRITE)

    def name(self, text: str) -> str:
        """A text that was built from names of tables and columns."""
        return text if self.show_literals else _hide(text, self._suspects)

    def _masked(self, shape: Shape) -> str:
        text = shape.text[: 2 * LONGEST_QUERY]
        return spaced(WORD.sub(lambda word: word[0] if word[0].lower() in self._vocabulary else _HIDDEN, text))

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        """The words that some understood statement has where no value can stand."""
        texts = (_without_values(shape.text) for shape in self._shapes if _understood(shape))
        tables = (table for shape in self._shapes if _understood(shape) for table in shape.tables)
        return KEYWORDS.union(*map(_words, texts), *map(_words, tables))

    @cached_property
    def _suspects(self) -> frozenset[str]:
        """The words that may be values, and yet may have been taken for names."""
        return frozenset(_words(" ".join(text for shape in self._shapes for text in _doubts(shape)))) - self._vocabulary


def cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]} … (cut short)"


def _hide(text: str, words: Container[str]) -> str:
    return WORD.sub(lambda word: _HIDDEN if word[0].lower() in words else word[0], text)


def _understood(shape: Shape) -> bool:
    """Settings and commands take bare words as values, as in `SET role = alice`."""
    if shape.kind in _CONTROL_KINDS:
        return shape.parsed and ";" not in shape.text
    plain = shape.kind in (Kind.READ, Kind.PROBE) or (bool(shape.tables) and shape.kind < Kind.PROBE)
    plain |= shape.kind == Kind.CHATTER and shape.text.startswith("select")
    return shape.parsed and plain and not re.search(r"(?:^|;)(?:set|call|exec|execute|notify)\b", shape.text)


def _doubts(shape: Shape) -> Iterator[str]:
    if _understood(shape):
        yield from (found[found.lastgroup] for found in _MAY_BE_VALUE.finditer(shape.text) if found.lastgroup)
    else:
        yield from shape.tables
        yield from (column.name for column in shape.columns)


def _without_values(shape: str) -> str:
    return _MAY_BE_VALUE.sub(lambda found: " " if found.lastgroup else found[0], shape)


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))
