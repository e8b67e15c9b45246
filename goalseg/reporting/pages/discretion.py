"""What a page may say of a log's SQL. Unless literals are asked for: its shapes, with no value and no comment.

A shape hides what is quoted as a string. Two kinds of value escape that, and are told by their words instead: text in
double quotes, and anything in a statement that was not understood, whose quotes may be broken.
"""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from goalseg.logs import query_texts
from goalseg.segmentation.pipeline import Segmented
from goalseg.sql import dialects
from goalseg.sql.scanner import scan
from goalseg.sql.shape import Kind, Shape
from goalseg.sql.texts import pack

LONGEST_QUERY = 4000
LONGEST_REWRITE = 20_000
_HIDDEN = "…"
_CONTROL_KINDS = (Kind.BEGIN, Kind.COMMIT, Kind.ROLLBACK, Kind.SAVEPOINT)
_KEYWORD_TEXT = """
    add all alter and any array as asc avg begin between by call case cast close coalesce columns commit committed
    conflict copy count create cross deallocate declare default delete desc describe discard distinct do drop else end
    except execute exists explain fetch for from full group having ilike in index inner insert intersect interval into
    is isolation join lateral left level like limit listen local locked max min names not nothing notify null offset on
    only or order outer over partition prepare read recursive release reset returning right rollback savepoint select
    set show skip start sum table tables then to top transaction union update use using values view when where with
"""
_KEYWORDS = frozenset(_KEYWORD_TEXT.split())
_BEFORE_NAMES = frozenset(["any", "array", "avg", "cast", "coalesce", "count", "left", "max", "min", "right", "sum"])
_WORD = re.compile(r"[^\s!-/:-@\[-^`{-~]+")
_QUOTED = r'"(?:[^"]|"")*"'
_QUOTED_VALUE = re.compile(
    rf'(?:[=<>~|]|\b(?:i?like|between|then|else)\b|\bbetween{_QUOTED}and) ?(?:\w+\()?(?={_QUOTED}(?![."(]))({_QUOTED})'
    rf'|\b(?:in|values)((?:,?\((?!select)(?:{_QUOTED}|[^()"])*\))+)'
)
_NUMERAL = re.compile(r'(?<![\w"`\[$])\d\w*')  # such as 1_000, which the scanner takes for a name
_TOKEN = re.compile(rf"{_QUOTED}|`[^`]*`|\[[^\]?]+\]|::|[-+*/<>=~!%^&|]+|{_WORD.pattern}|\S")
_LONG_LIST = re.compile(r"\?(?:, \?){8,}")


class Discretion:
    """Every text that comes from a log's SQL reaches a page through one of these methods."""

    def __init__(self, segmented: Segmented, *, show_literals: bool) -> None:
        self.show_literals = show_literals
        self._segmented = segmented
        self._shapes = segmented.lanes.book.shapes

    def queries(self, rows: list[int]) -> list[str]:
        """The queries at these rows of the log."""
        if self.show_literals:
            texts = query_texts(self._segmented.log.table[rows]).fill_null("").to_list()
        else:
            numbers = self._segmented.shape_numbers[rows].tolist()
            masked = {number: self._masked(self._shapes[number]) for number in set(numbers)}
            texts = [masked[number] for number in numbers]
        return [cut(text, LONGEST_QUERY) for text in texts]

    def rewrite(self, sql: str, row: int) -> str:
        """SQL that goalseg wrote for the goal of this row. It has no comments."""
        if not self.show_literals:
            texts, style = pack([sql]), dialects.style(self._segmented.log.table["dialect"][row])
            literals, data = scan(texts, np.array([style])).literals, texts.data.tobytes()
            kept = zip([0, *literals["stop"]], [*literals["start"], len(data)], strict=True)
            sql = b"?".join(data[start:stop] for start, stop in kept).decode(errors="replace")
            sql = self.name(_LONG_LIST.sub(f"?, ?, ?, {_HIDDEN}", sql))
        return cut(sql, LONGEST_REWRITE)

    def name(self, text: str) -> str:
        """A text that was built from names of tables and columns."""
        if self.show_literals or not self._suspects:
            return text
        return _WORD.sub(lambda word: _HIDDEN if word[0].lower() in self._suspects else word[0], text)

    def _masked(self, shape: Shape) -> str:
        text = shape.text[: 2 * LONGEST_QUERY]
        return _spaced(_WORD.sub(lambda word: word[0] if word[0].lower() in self._vocabulary else _HIDDEN, text))

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        """The words that some understood statement has where no value can stand."""
        texts = (_NUMERAL.sub(" ", _QUOTED_VALUE.sub(" ", shape.text)) for shape in self._shapes if _understood(shape))
        tables = (table for shape in self._shapes if _understood(shape) for table in shape.tables)
        return _KEYWORDS.union(*map(_words, texts), *map(_words, tables))

    @cached_property
    def _suspects(self) -> frozenset[str]:
        """The words that may be values, and yet may have been taken for names."""
        return frozenset(_words(" ".join(text for shape in self._shapes for text in _doubts(shape)))) - self._vocabulary


def cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]} … (cut short)"


def _understood(shape: Shape) -> bool:
    """Settings and commands take bare words as values, as in `SET role = alice`."""
    if shape.kind in _CONTROL_KINDS:
        return shape.parsed and ";" not in shape.text
    plain = shape.kind in (Kind.READ, Kind.PROBE) or (bool(shape.tables) and shape.kind < Kind.PROBE)
    plain |= shape.kind == Kind.CHATTER and shape.text.startswith("select")
    return shape.parsed and plain and not re.search(r"(?:^|;)(?:set|call|exec|execute|notify)\b", shape.text)


def _doubts(shape: Shape) -> Iterator[str]:
    if _understood(shape):
        yield from (value for found in _QUOTED_VALUE.findall(shape.text) for value in found)
        yield from _NUMERAL.findall(shape.text)
    else:
        yield from shape.tables
        yield from (column.name for output in shape.outputs for column in output.columns)
        yield from (constraint.column.name for constraint in shape.constraints)
        yield from (column.name for pair in shape.joins for column in pair)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _spaced(shape: str) -> str:
    """Give a shape the spaces and capitals that people expect.

    >>> _spaced('select count(*),t.a from"t"where t.order in(?)and b>=?::int')
    'SELECT COUNT(*), t.a FROM "t" WHERE t.order IN (?) AND b >= ?::int'
    """
    tokens, parts = _TOKEN.findall(shape), []
    for before, token, after in zip(["(", *tokens], tokens, [*tokens[1:], ""], strict=False):
        calls = token == "(" and _WORD.match(before) and (before not in _KEYWORDS or before in _BEFORE_NAMES)
        joined = calls or before in ("(", "[", ".", "::", "@", "#") or token in (")", "[", "]", ",", ".", "::", ";")
        is_keyword = token in _KEYWORDS and "." not in (before, after)
        parts.append(" " * (not joined) + (token.upper() if is_keyword else token))
    return "".join(parts)
