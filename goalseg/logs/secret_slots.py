"""Which names mean a secret, and which slots of a shape hold one."""

import re
from dataclasses import dataclass, field

from goalseg.logs.secret_hints import KINDS_OF_KEY
from goalseg.sql.scanner import MARK

# Each of these names has a word of `secret_hints.HINT` in it.
NAME = (
    r"(?:pass(?:word|wd|phrase|code)|(?:\b|_|user|db)(?:pass|pwd)|_pw|secret|token|credentials?|sessionid"
    r"|authentication_string"
    rf"|(?:{'|'.join(KINDS_OF_KEY)})_?key(?:_?id)?)"
    r"(?:_?(?:hash(?:ed)?|digest|salt|value|key|text|string|enc(?:rypted)?|confirm(?:ation)?|plain|old|new|\d)){0,2}"
)
_SECRET_NAME = re.compile(rf"{NAME}$", re.IGNORECASE)
_QUOTED = r'"[^"]*"|`[^`]*`|\[[^\[\]\x01]+\]'
_TOKEN = re.compile(rf"(?:{_QUOTED}|[\w$@]+)(?:\.(?:{_QUOTED}|[\w$]+))*|[<>=!~:]+|\S")
_COMPARISONS = {"=", "==", "<>", "!=", ":=", "=>", "<=>", "~", "~~", ":", "like", "ilike", "in", "to", "default", "as"}
_CLAUSES = {"and", "or", "where", "from", "select", "limit", "order", "group", "having", "returning", "on", "union"}
_CLAUSES |= {",", ";", "valid", "connection", "join", "offset", "require", "when", "end", "values", "set"}
# Functions that take a secret without naming it, and from which argument on.
_FUNCTIONS = {"crypt": 0, "password": 0, "old_password": 0, "pwdcompare": 0, "pwdencrypt": 0, "s3": 1}
_FUNCTIONS |= {"mysql": 4, "postgresql": 4, "aes_encrypt": 1, "aes_decrypt": 1, "encrypt": 1, "decrypt": 1}
_FUNCTIONS |= {f"pgp_sym_{verb}{kind}": 1 for verb in ("encrypt", "decrypt") for kind in ("", "_bytea")}
_FUNCTIONS |= {"encryptbypassphrase": 0, "decryptbypassphrase": 0}
# T-SQL's procedures take their arguments without parentheses.
_PROCEDURES = {name: {1} for name in ("sp_addlogin", "sp_addapprole", "sp_setapprole", "sp_approlepassword")}
_PROCEDURES |= {"sp_password": {0, 1}, "sp_addlinkedsrvlogin": {4}}
_SECRET_ROUTINE = re.compile(rf"(?:set|check|change|verify|validate|update|create|hash)_?{NAME}$")


def is_secret_name(name: str) -> bool:
    """A qualified name counts as one, so that `auth_token.key` is a secret and `secret.id` is not."""
    return _SECRET_NAME.search(re.sub(r'["`\[\]]', "", name).replace(".", "_")) is not None


@dataclass
class _Level:
    """What is known inside one pair of parentheses."""

    secret: bool = False  # the values here are secret, until the clause ends
    inherited: bool = False  # the whole parenthesis is part of a secret value
    named: bool = False  # a secret's name has come, and a comparison would give it a value
    in_case: bool = False  # inside a CASE that yields a secret
    member: int = 0
    secret_members: set[int] = field(default_factory=set)  # by a list of columns, or by the function called
    names: set[int] = field(default_factory=set)  # the members that are secrets' names
    columns: set[int] = field(default_factory=set)  # `names` of the latest list of columns at this level
    slots: list[int] = field(default_factory=list)  # of the current clause, for `'x' = password`
    inserted: set[int] = field(default_factory=set)  # `columns` of an INSERT whose rows a SELECT gives
    lists_rows: bool = False  # VALUES has come
    cells: list[tuple[int, int]] = field(default_factory=list)  # (member, slot); with `lists_rows`, those of its rows
    rows: list[tuple[int, int]] = field(default_factory=list)  # `cells` of a `(VALUES ...)` whose names may follow


def secret_slots(shape: str) -> frozenset[int]:
    """Go by tokens, not by a parse, so that broken and unknown SQL is covered too."""
    tokens = _TOKEN.findall(shape.lower())
    found: set[int] = set()
    levels, slot = [_Level()], 0
    for at, (previous, token, following) in enumerate(zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False)):
        level = levels[-1]
        if token == MARK:
            if level.secret or level.inherited or level.member in level.secret_members or is_secret_name(previous):
                found.add(slot)
            level.slots.append(slot)
            level.cells.append((level.member, slot))
            slot += 1
        elif token in ("(", "["):
            levels.append(_open(level, previous, is_table=at > 1 and tokens[at - 2] in ("table", "exists")))
        elif token in (")", "]") and len(levels) > 1:
            levels.pop()
            found.update(cell for member, cell in levels[-1].rows if member in level.names)
            _close(level, levels[-1], following)
        elif token in _CLAUSES and (previous, token) not in (("distinct", "from"), ("by", "values")):
            _end_clause(level, token)
        elif token in _COMPARISONS or token == "from":
            level.secret |= (
                level.named and not (level.columns and following == "(") and (token != "as" or following == MARK)
            )
        elif arguments := _PROCEDURES.get(token.rpartition(".")[2].strip('[]"')):
            level.member, level.secret_members = 0, arguments
        elif token == "identified" or (token in ("then", "else") and level.in_case):
            level.secret = True
        elif token == "case":
            level.in_case = level.secret or level.inherited
        elif is_secret_name(token) or ".account.key." in token:  # Hadoop puts the account after it
            level.named = True
            level.names.add(level.member)
            if previous in ("=", "<>", "!=") or (previous == "as" and tokens[at - 2] == MARK):
                found.update(level.slots)
    return frozenset(found)


def _open(outer: _Level, previous: str, is_table: bool) -> _Level:
    level = _Level(inherited=outer.secret or outer.inherited or outer.member in outer.secret_members)
    function = previous.rpartition(".")[2]
    if not is_table and (function in _FUNCTIONS or _SECRET_ROUTINE.match(function)):
        level.secret_members = set(range(_FUNCTIONS.get(function, 0), 8))
    elif function == "unnest":  # an array for each column
        level.secret_members = outer.inserted
    elif previous in ("from", ")"):
        level.columns = outer.inserted or outer.columns
    elif previous in ("values", "value", "row", ",", "=", "in", "("):
        level.secret_members = outer.columns
        level.columns = outer.columns if previous == "in" else set()
    return level


def _close(level: _Level, outer: _Level, following: str) -> None:
    outer.named |= bool(level.names)
    outer.slots += level.slots
    outer.cells += level.cells if outer.lists_rows else [(outer.member, slot) for _, slot in level.cells]
    outer.rows = level.cells if level.lists_rows else []
    if level.names and not level.slots and (level.member or following not in _COMPARISONS):
        outer.columns = level.names


def _end_clause(level: _Level, token: str) -> None:
    level.secret = level.named = False
    level.slots, level.rows = [], []
    if token == ",":
        level.member += 1
    elif token == "values":
        level.lists_rows = True
    elif token == "select":  # INSERT INTO t (name, password) SELECT 'a', 'b'
        level.member, level.inserted = 0, level.columns or level.inserted
        level.secret_members = level.inserted or level.secret_members
    elif token == "end":
        level.in_case = False
    elif token in ("from", "where", ";", "on", "returning"):
        level.secret_members, level.columns = set(), set()
        level.inherited &= token != "from"
        level.inserted = set() if token == ";" else level.inserted
