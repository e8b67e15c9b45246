"""The kinds of finding. Each has a file here, and a place in `RULES`."""

from goalseg.planning.rules import (
    client_side_join,
    fan_out,
    n_plus_one,
    paging,
    polling,
    repeat,
    retry,
    scattered_union,
    sweep,
    traversal,
)

# They run in this order. Polling is last, since it asks whether the others found anything.
RULES = (
    n_plus_one.RULE,
    client_side_join.RULE,
    scattered_union.RULE,
    traversal.RULE,
    repeat.RULE,
    paging.RULE,
    retry.RULE,
    sweep.RULE,
    fan_out.RULE,
    polling.RULE,
)
BY_KIND = {rule.kind: rule for rule in RULES}
