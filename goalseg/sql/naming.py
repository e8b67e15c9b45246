"""What the names of tables and columns suggest about keys, for logs that come with no schema."""

import re
from functools import lru_cache

from goalseg.sql.tables import bare

_KEY_NAME = re.compile(
    r"(?:[a-z]{1,2}_(?=\w+?[a-z]key$))?(\w+?)_?(id|key|uuid|guid|pk|fk|(?<=_)(?:code|no|num|number))$"
)
_BARE_KEYS = frozenset(("id", "pk", "uuid", "guid", "oid", "code"))
_ENDS_LIKE_A_KEY = re.compile(
    r"(?:pa|val|gr|vo|liqu|flu|ac|sol|hybr|rap|andro|ster|pyram|lip)id$|(?:tur|hoc|mon|whis)key$"
)
_PLURAL = re.compile(r"(?<=[sxz])es$|(?<=[cs]h)es$|s$|e$")
_SINGULARS = {
    **{"people": "person", "children": "child", "women": "woman", "criteria": "criterion", "media": "medium"},
    **{"indices": "index", "matrices": "matrix", "vertices": "vertex", "analyses": "analysis", "quizzes": "quiz"},
    **{"shelves": "shelf", "halves": "half", "wolves": "wolf", "knives": "knife", "alumni": "alumnus", "mice": "mouse"},
}
_IRREGULAR = re.compile(f"(?:{'|'.join(_SINGULARS)})$")


@lru_cache(maxsize=1 << 16)
def stem(name: str) -> str:
    """Reduce a name so that `order_items`, `OrderItem` and `orderitem` agree."""
    word = _IRREGULAR.sub(lambda plural: _SINGULARS[plural[0]], name.lower().replace("_", ""))
    word = re.sub(r"ies$", "y", word)
    return _PLURAL.sub("", _PLURAL.sub("", word).rstrip("s")) or word


TO_OWN_TABLE = frozenset(map(stem, ("parent", "manager", "previous", "prev", "next", "reply_to")))  # entities


@lru_cache(maxsize=1 << 16)
def entity_of(column: str) -> str | None:
    """What a column identifies: `customer` for `customer_id`, the empty string for a bare `id`, None for no key."""
    name = column.lower()
    if name in _BARE_KEYS:
        return ""
    match = None if _ENDS_LIKE_A_KEY.search(name) else _KEY_NAME.fullmatch(name)
    return stem(match.group(1)) if match else None


@lru_cache(maxsize=1 << 16)
def names_of(table: str) -> tuple[str, ...]:
    """The entities that a table may hold, most exact first: `shop_order_items` gives `shoporderitem` to `item`."""
    words = bare(table).split("_")
    return tuple(stem("".join(words[start:])) for start in range(len(words)))


def abbreviates(entity: str, table: str) -> bool:
    """Whether a key such as `custkey`, or `aid` in `accounts`, is named after the table."""
    return any(name.startswith(entity) for name in names_of(table))


def type_column(reference: str) -> str:
    """The column that would say which table a reference such as `owner_id` points to."""
    return f"{reference[:-2].lower()}type" if reference.lower().endswith("id") else ""
