"""Following a source's own references from a seed, one request for each value reached."""

from random import Random
from typing import Any

from generators.plans import Access, Part, Walk, bound_to
from generators.tables import Row, Table


def draw_traversal(table: Table, witness: Row, bound: str, budget: int, rng: Random) -> Part | None:
    """A traversal of two to `budget` requests that starts at the witness."""
    found = table.source.walks[bound]
    seed = witness[table.position[bound]]

    def successors(node: Any) -> list[Any]:
        return [value for (value,) in table.distinct(table.matching((bound,), (node,)), (found,))]

    nodes, level, depth = [seed], [seed], 0
    deepest = rng.choice((1, 2, 3, budget, budget))
    while level := [node for node in dict.fromkeys(n for at in level for n in successors(at)) if node not in nodes]:
        if depth == deepest or len(nodes) + len(level) > budget:
            break
        nodes += level
        depth += 1
    if depth == 0:
        return None
    is_complete = not level
    # Depth first meets the same nodes only if no depth limit cuts it short.
    if is_complete and rng.random() < 0.5:
        nodes, stack = [], [seed]
        while stack:
            if (node := stack.pop()) not in nodes:
                nodes.append(node)
                stack += reversed(successors(node))
    requests = [bound_to(table, (bound,), (node,)) for node in nodes]
    return Part(table, Access.TRAVERSAL, requests, [()], Walk(bound, found, seed, None if is_complete else depth))
