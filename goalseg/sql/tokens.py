"""The tokens of a shape, for SQL that need not parse; and patterns for the strings and comments of raw text.

In a shape, the scanner has already replaced the strings and dropped the comments by its dialect's rules.
"""

import re
from collections.abc import Iterable, Iterator

# Polars can run these too.
QUOTED = r'"[^"]*"|`[^`]*`|\[[^\[\]?\x01]+\]'  # a name; brackets around a slot are an array
STRING = r"(?:'[^']*')+"
BLOCK_COMMENT = r"/\*[^*]*\*+(?:[^*/][^*]*\*+)*/"
COMMENT = rf"(?:--[^\n]*(?:\n|$)|{BLOCK_COMMENT})"
BLANKS = rf"(?:\s|{COMMENT})*"

PART = rf"(?:{QUOTED}|[\w$#]++)"  # of a name, where nothing else can stand
NAME = rf"{PART}(?:\.+{PART})*+"
TOKEN = re.compile(rf"(?:{QUOTED}|@*[\w$]+)(?:\.(?:{QUOTED}|[\w$]+))*|[<>=!~:]+|\S")
_PART = re.compile(PART)
_STATEMENT = re.compile(rf"(?:[^;\"`\[]++|{QUOTED}|[^;])++")


def tokens_of(shape: str) -> list[str]:
    """A name is one token with its qualifiers, and so is a comparison sign.

    >>> tokens_of('select"t".a from s.t where b>=?')
    ['select', '"t".a', 'from', 's.t', 'where', 'b', '>=', '?']
    """
    return TOKEN.findall(shape)


def with_neighbours(tokens: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each token between the one before it and the one after, which are empty at the ends."""
    return zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False)


def statements_of(shape: str) -> list[str]:
    return _STATEMENT.findall(shape) if ";" in shape else [shape] if shape else []


def members(tokens: Iterable[str], ends: tuple[str, ...] = ()) -> list[list[str]]:
    """The members of a list, up to the parenthesis that closes it or one of `ends`."""
    found: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if depth < 0 or (depth == 0 and token in ends):
            break
        if depth == 0 and token == ",":
            found.append([])
        else:
            found[-1].append(token)
    return found


def name_parts(names: str) -> list[str]:
    """Without their quotes and the signs between them."""
    return [part.strip('"`[]') for part in _PART.findall(names)]


def last_part(name: str) -> str:
    return (name_parts(name) or [name])[-1]
