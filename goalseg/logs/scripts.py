"""Plain .sql files: one query a statement."""

import re

import numpy as np
import polars as pl

from goalseg.compiled import Array, inlined, kernel
from goalseg.errors import InputError
from goalseg.logs.context import Context
from goalseg.logs.inputs import BAD_BYTES, as_text
from goalseg.logs.spans import has_word
from goalseg.sql import lexing as lex
from goalseg.sql.dialects import SAMPLE_SIZE, guess_dialect, style
from goalseg.sql.tokens import BLANKS

_KEYWORD = r"(?:select|with|insert|update|delete|create|alter|drop|begin|start|set|use|show|explain|declare)\b"
_LEADING_COMMENTS = rf"(?>{BLANKS})"
# Lines for the client: MySQL's DELIMITER, SQL Server's GO, and psql's commands.
_CLIENT_LINE = re.compile(rb"(?im)^[ \t]*(?:delimiter[ \t]+(\S+)|go|\\[a-z][^\n]*?)[ \t\r]*$")
_COPY = re.compile(rf"(?is){_LEADING_COMMENTS}copy\b.*\bfrom\s+stdin\b".encode())


def looks_like_script(head: bytes) -> bool:
    text = head[:65536].decode("utf-8-sig", errors="replace")
    return "\0" not in text and re.match(rf"(?is){_LEADING_COMMENTS}{_KEYWORD}[\s;]", text) is not None


def read_script(script: bytes, context: Context) -> pl.DataFrame:
    if b"\0" in script[:4096]:
        raise InputError("this is a binary file, or text that is not UTF-8", context.name)
    text = as_text(script).removeprefix("\ufeff")
    if (first := text.find("\ufffd")) >= 0:
        context.note(BAD_BYTES.format(line=text.count("\n", 0, first) + 1))
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if ";" not in text and all(re.match(rf"(?i){_KEYWORD}.*\w", line) for line in lines):
        return pl.DataFrame({"sql": lines}, {"sql": pl.String})
    # Quoting decides where statements end, so the dialect is first guessed from a rough split.
    rough = re.split(r";[ \t\r]*\n", text)
    dialect = context.options.dialect or guess_dialect(rough[:: len(rough) // SAMPLE_SIZE + 1])
    statements = (statement.decode().strip() for statement in split_statements(text.encode(), style(dialect)))
    kept = [sql for sql in statements if not re.fullmatch(f"(?s){_LEADING_COMMENTS}", sql)]
    return pl.DataFrame({"sql": kept}, {"sql": pl.String})


def split_statements(script: bytes, sql_style: int) -> list[bytes]:
    data, delimiter = np.frombuffer(script, np.uint8), b";"
    statements, start, at = [], 0, 0
    while at < len(script):
        if client := _CLIENT_LINE.match(script, at):
            statements.append(script[start:at])
            delimiter, start, at = client[1] or delimiter, client.end(), client.end()
        at = _next_stop(data, at, np.frombuffer(delimiter, np.uint8), sql_style)
        if script.startswith(delimiter, at):
            statements.append(script[start:at])
            start = at = at + len(delimiter)
            if _COPY.match(statements[-1]):  # its rows follow, up to a line of \.
                start = at = len(script) if (end := script.find(b"\n\\.", at)) < 0 else end + 3
        else:
            at += 1
    return [*statements, script[start:]]


@kernel
def _next_stop(data: Array, at: int, delimiter: Array, sql_style: int) -> int:
    """The next delimiter or newline outside strings, names and comments."""
    end = len(data)
    while at < end and data[at] != lex.NEWLINE and not has_word(data, at, end, delimiter):
        at = max(_token_end(data, at, end, sql_style), at + 1)
    return min(at, end)


@inlined
def _token_end(data: Array, at: int, end: int, sql_style: int) -> int:
    byte, previous = data[at], lex.WORD_BYTES[data[at - 1]] if at else 0
    if byte in (lex.QUOTE, lex.DOUBLE_QUOTE, lex.BACKTICK):
        prefixed = previous == lex.LETTER_E and (at < 2 or not lex.WORD_BYTES[data[at - 2]])
        return lex.closing_quote(data, at, end, int(byte), prefixed or sql_style & lex.BACKSLASH_ESCAPES != 0) + 1
    if byte == lex.OPEN_BRACKET and sql_style & lex.BRACKETED_NAMES:
        return lex.closing_quote(data, at, end, lex.CLOSE_BRACKET, False) + 1
    if byte == lex.DOLLAR and sql_style & lex.DOLLAR_QUOTES and not previous:
        width = lex.dollar_tag_width(data, at, end)
        return lex.closing_tag(data, at, end, width) + width if width else at
    return lex.comment_end(data, at, end, sql_style)
