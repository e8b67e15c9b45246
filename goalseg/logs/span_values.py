"""The values that a span's attributes give for its query's placeholders."""

import ast
import warnings
from typing import Any

import msgspec

from goalseg.logs.json_records import encode

UNREADABLE = "\0"
_ONE = "db.query.parameter."
_ALL = ("db.statement.parameters", "db.postgresql.values")  # of Python's and Node's instrumentations


def value_of(typed: dict[str, Any]) -> Any:
    """An attribute's value has one member, named for its type."""
    for kind, value in typed.items():
        if kind == "arrayValue" and isinstance(value, dict) and isinstance(members := value.get("values", []), list):
            return [value_of(member) if isinstance(member, dict) else None for member in members]
        return value
    return None


def params_of(attributes: dict[str, dict[str, Any]]) -> str | None:
    """As JSON."""
    params = {key.removeprefix(_ONE): value_of(value) for key, value in attributes.items() if key.startswith(_ONE)}
    if params:
        positions = [str(position) for position in range(len(params))]
        return encode([params[position] for position in positions] if set(params) == set(positions) else params)
    for key in _ALL:
        if key in attributes:
            given = value_of(attributes[key])
            given = _parsed(given) if isinstance(given, str) else given
            return None if not given else encode(given) if isinstance(given, list | dict) else UNREADABLE
    return None


def _parsed(text: str) -> Any:
    """JSON, or what Python's `str` makes of a tuple, a list or a dict."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        try:
            return _value(ast.parse(text.strip(), "<goalseg>", "eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return text


def _value(node: ast.expr | None) -> Any:
    """Nothing is run. `Decimal('1.5')` gives its one text, and another object its own spelling."""
    match node:
        case ast.Tuple(members) | ast.List(members):
            return [_value(member) for member in members]
        case ast.Dict(keys, values):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.Constant(str() as text) | ast.Call(args=[ast.Constant(str() as text)], keywords=[]):
            return text.encode(errors="backslashreplace").decode()
        case ast.Constant(int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return node and ast.unparse(node)


warnings.filterwarnings("ignore", module="<goalseg>")  # of odd escapes, with the text
