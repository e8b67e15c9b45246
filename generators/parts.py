"""Drawing how one source is asked, within its binding limit."""

from random import Random

from generators.filters import LISTABLE, draw_request, draw_residual, in_key_order
from generators.plans import Access, Condition, Part, Request, bound_to
from generators.tables import Columns, Link, Row, Table
from generators.traversals import draw_traversal
from generators.unions import draw_union


def draw_free_part(table: Table, witness: Row, joined_on: Columns, budget: int, rng: Random) -> Part | None:
    """A part that needs no other part's answer, in at most `budget` requests."""
    # Joining a traversal on the column that it binds would throw away all that it found.
    walks = [bound for bound in table.source.walks if bound not in joined_on]
    if budget > 1 and walks and rng.random() < 0.8:
        return draw_traversal(table, witness, rng.choice(walks), budget, rng)
    if budget > 1 and rng.random() < 0.4:
        count = min(budget, 2 + int(rng.expovariate(0.45)))
        requests = draw_union(table, witness, count, _draw_size(2, rng), rng)
        if len(requests) < 2:
            return None
        return Part(table, Access.UNION, requests, [request.conditions for request in requests])
    request = draw_request(table, witness, _draw_size(6, rng), rng)
    return None if request is None else Part(table, Access.FETCH, [request], [request.conditions])


def draw_fed_part(parent: Part, link: Link, witness: Row, budget: int, rng: Random) -> Part | None:
    """A part that binds every value which the parent's answer has for the link."""
    table = link.table
    if table.binds and not set(table.binds) & set(link.far):
        return None
    values = parent.table.distinct(parent.rows, link.near)
    residual = draw_residual(table, witness, rng) if rng.random() < 0.2 else ()
    takes_lists = not table.binds and len(link.far) == 1 and 1 < len(values) <= LISTABLE
    if takes_lists and rng.random() < 0.25:
        listed = Condition(link.far[0], "IN", tuple(value for (value,) in values))
        rows = [row for value in values for row in table.matching(link.far, value)]
        request = in_key_order(table, Request((listed,), rows).narrowed(table, *residual))
        return Part(table, Access.BATCH, [request], [residual])
    if len(values) > budget:
        return None
    requests = [bound_to(table, link.far, value).narrowed(table, *residual) for value in values]
    return Part(table, Access.LOOP, requests, [residual])


def _draw_size(median: int, rng: Random) -> int:
    return max(1, min(50, round(median * rng.lognormvariate(0, 0.8))))
