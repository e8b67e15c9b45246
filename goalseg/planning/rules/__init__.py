"""The kinds of finding. Each has a file here, and a place in `RULES`."""

from goalseg.planning.rules import (
    client_side_join,
    count_then_fetch,
    fan_out,
    idle_in_transaction,
    n_plus_one,
    paging,
    polling,
    prefetch,
    repeat,
    retry,
    scattered_union,
    sweep,
    traversal,
    write_loop,
)

# They run in this order. Polling is last, since it asks whether the others found anything.
RULES = (
    n_plus_one.RULE,
    client_side_join.RULE,
    scattered_union.RULE,
    traversal.RULE,
    repeat.RULE,
    write_loop.RULE,
    count_then_fetch.RULE,
    idle_in_transaction.RULE,
    prefetch.RULE,
    paging.RULE,
    retry.RULE,
    sweep.RULE,
    fan_out.RULE,
    polling.RULE,
)
BY_KIND = {rule.kind: rule for rule in RULES}
