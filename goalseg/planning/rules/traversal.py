"""A hierarchy, walked node by node."""

from collections.abc import Iterator

from goalseg.planning.blocks import spell
from goalseg.planning.rules.n_plus_one import is_pair_by_hand
from goalseg.planning.rules.rule import Rule
from goalseg.planning.shared_plans import SharedFinding, SharedPlan


def find(plan: SharedPlan) -> Iterator[SharedFinding]:
    for block in plan.reads:
        if block.walk and len(block.queries) >= plan.min_loop and (block.walk.seen or not is_pair_by_hand(block)):
            key = f"{spell(block.walk.found)} = {block.key}"
            yield SharedFinding(block.queries, block.queries[1:], [block], key=key, seen=block.walk.seen)


RULE = Rule(
    kind="traversal",
    find=find,
    fault=True,
    grows=True,
    title="Walk through a hierarchy",
    meaning="A hierarchy is walked with one query for each node.",
    cost="Each step has to wait for the answer before it.",
    advice="Walk it at once, with a recursive query.",
    bad=tuple(f"SELECT id, parent_id FROM topic WHERE id = {node}" for node in (9, 4, 1)),
    good=(
        "WITH RECURSIVE path AS (SELECT id, parent_id FROM topic WHERE id = 9\n"
        "  UNION SELECT topic.id, topic.parent_id FROM topic JOIN path ON topic.id = path.parent_id)\n"
        "SELECT * FROM path",
    ),
)
