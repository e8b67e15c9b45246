"""Reading one comparison of a parsed statement."""

from sqlglot import exp

from goalseg.sql.clauses import unwrapped

_OPERATORS: dict[type, str] = {
    exp.EQ: "=",
    exp.NullSafeEQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.Like: "like",
    exp.ILike: "like",
    exp.RegexpLike: "like",
    exp.Is: "null",
    exp.Column: "true",
}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATED = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
QUERIES = (exp.Select, exp.SetOperation, exp.Subquery)
_AROUND_VALUES = (exp.Paren, exp.Cast, exp.Collate, exp.Date, exp.TsOrDsToDate, exp.StrToDate, exp.Timestamp, exp.Any)


def operands(node: exp.Expr, negated: bool) -> list[tuple[exp.Expr, str, exp.Expr]]:
    """Left side, operator and right side: twice for BETWEEN, and once a member for IN. NULL fills a missing side."""
    left, rights = node, [(_OPERATORS.get(type(node), "other"), None)]
    if isinstance(node, exp.Between):
        left, rights = node.this, [(">=", node.args["low"]), ("<=", node.args["high"])]
    elif isinstance(node, exp.In):
        left, rights = node.this, [("=", member) for member in node.expressions or [node.args.get("query")]]
    elif isinstance(node, exp.Binary) and node.this:
        left, rights = node.this, [(rights[0][0], node.expression)]
    return [
        (left, _NEGATED.get(sign, f"not {sign}") if negated else sign, right or exp.Null()) for sign, right in rights
    ]


def sign_of(node: exp.Expr) -> int:
    """1 for an operand that is just a literal or an array of them, -1 for a literal after a minus sign, else 0."""
    node = unwrapped(node, _AROUND_VALUES)
    if isinstance(node, exp.Neg):
        return -sign_of(node.this)
    if isinstance(node, exp.Array) and node.expressions and node.find_ancestor(exp.Any):
        return sign_of(node.expressions[0])
    return int(isinstance(node, exp.Literal) and node.name.isdecimal())


def restricts(left: exp.Expr, operator: str, right: exp.Expr) -> bool:
    """False for what only relates rows to each other, and for a constant such as `1 = 1`."""
    relates = all(isinstance(side, (exp.Column, *QUERIES)) for side in (left, right)) and "other" not in operator
    return not relates and not isinstance(left, (exp.Exists, exp.Literal, exp.Boolean, exp.Null))


def expression_name(node: exp.Expr) -> str:
    """An expression over columns alone has a name. With a literal inside, it differs from query to query."""
    if node.find(exp.Literal, exp.Select, exp.Null):
        return ""
    copy = node.copy()
    for column in copy.find_all(exp.Column):
        column.args = {"this": exp.to_identifier(column.name)}
    try:
        return copy.sql(copy=False).lower()
    except Exception:  # as in parsing, sqlglot raises assorted errors on odd input
        return ""
