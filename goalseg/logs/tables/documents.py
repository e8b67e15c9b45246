"""JSON files that have to be read whole."""

import codecs
import re

import msgspec

from goalseg.errors import InputError
from goalseg.logs.context import Context
from goalseg.logs.json_records import leniently

# The keys under which tools put their list of rows.
_WRAPPERS = ("data", "queries", "results", "records", "entries", "events")
_DOCUMENT = rf'\s*(?:\[\s*[{{\]]|\{{\s*\n|\{{\s*"(?:meta|{"|".join(_WRAPPERS)})"\s*:\s*\[\s*\{{)'.encode()


def is_document(head: bytes) -> bool:
    """Whether this is one JSON value, rather than one a line."""
    return re.match(_DOCUMENT, head[:4096].removeprefix(codecs.BOM_UTF8)) is not None


def as_lines(document: bytes, context: Context) -> bytes:
    """Rewrite as JSON Lines. Line numbers in later messages then count records."""
    document = document.removeprefix(codecs.BOM_UTF8)
    try:
        records = leniently(_records, memoryview(document))
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        place = re.search(r"byte (\d+)", str(error))
        line = document.count(b"\n", 0, int(place[1]) if place else None) + 1
        raise InputError("neither one JSON list of objects nor one object a line", context.name, line) from None
    return b"".join(bytes(record).replace(b"\n", b" ") + b"\n" for record in records)


def _records(document: memoryview) -> list[msgspec.Raw]:
    value: list[msgspec.Raw] | dict[str, msgspec.Raw]
    value = msgspec.json.decode(document, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    if isinstance(value, list):
        return value
    lists = (value[key] for key in _WRAPPERS if key in value and bytes(value[key]).startswith(b"["))
    return msgspec.json.decode(next(lists, b"[%s]" % document), type=list[msgspec.Raw])


def runs_backwards(head: bytes) -> bool:
    """Whether a cloud log has its newest entries first, as the providers' tools list them."""
    stamps = re.findall(rb'"(?:@?timestamp|log_time)": ?"([^"]{19})', head)
    return bool(stamps) and stamps[0] > stamps[-1]
