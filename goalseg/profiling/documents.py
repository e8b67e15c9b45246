"""The schemas of JSON documents: one a line, in one list, or printed one after another."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from goalseg.logs import Account
from goalseg.logs.inputs import name_of
from goalseg.profiling.lines import text_lines

MALFORMED = "Malformed documents, skipped"
_SPANS_LINES = re.compile(r"\s*(?:\[\s*(?:\{|$)|\{\s*$)")
_BETWEEN = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)  # values are never looked at


def key_paths(document: Mapping[str, Any]) -> set[str]:
    """Definition 1: the path to every leaf. The objects in a list count as if they stood in its place.

    >>> sorted(key_paths({"id": 7, "items": [{"sku": "a"}, {"price": {"net": 1}}]}))
    ['id', 'items.price.net', 'items.sku']
    """
    paths = set()
    waiting = [(str(key), value) for key, value in document.items()]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict) and value:
            waiting += [(f"{path}.{key}", inner) for key, inner in value.items()]
        elif isinstance(value, list | tuple) and value:
            waiting += [(path, inner) for inner in value]
        else:
            # No output format takes half a surrogate pair, which JSON can spell and a bad byte becomes.
            paths.add(path if path.isascii() else path.encode(errors="backslashreplace").decode())
    return paths


def read_documents(path: str, account: Account) -> Iterator[dict[str, Any]]:
    """Yield the objects of a file, and count all else. Only a file of one document a line is read as a stream."""
    lines = text_lines(path)
    first = next((numbered for numbered in lines if numbered[1].strip()), None)
    if first is None:
        return
    lines = chain([first], lines)
    spanning = _SPANS_LINES.match(first[1])
    for number, value in _in_sequence("".join(text for _, text in lines), first[0]) if spanning else _by_line(lines):
        if isinstance(value, dict):
            yield value
        else:
            account.count(1, name_of(path), number, MALFORMED)


def _by_line(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        if line := line.strip():
            try:
                yield number, _DECODER.decode(line)
            except (ValueError, RecursionError):
                yield number, None


def _in_sequence(text: str, number: int) -> Iterator[tuple[int, Any]]:
    """After a broken document, go on at the next line that opens one and is indented no deeper."""
    start = stop = 0
    while (between := _BETWEEN.match(text, stop)) and between.end() < len(text):
        number += text.count("\n", start, between.end())
        start = between.end()
        try:
            value, stop = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            indent = min(start - text.rfind("\n", 0, start) - 1, 80)
            following = re.compile(rf"\n[ \t]{{0,{indent}}}(?=\{{)").search(text, start)
            value, stop = None, following.end() if following else len(text)
        yield number, value
