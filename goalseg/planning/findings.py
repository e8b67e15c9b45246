"""What a goal wasted, and what only looks like waste."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from goalseg.planning.blocks import Block, Link, Role, digests, spell
from goalseg.planning.grouping import grouped, is_windows, retried
from goalseg.planning.kinds import FindingKind
from goalseg.planning.queries import Query, Wait

_HABIT = 3  # fewer pieces, windows or polls than this are no pattern


@dataclass(frozen=True)
class Pattern:
    """A finding, as it holds for every goal of a signature."""

    kind: FindingKind
    queries: Sequence[Query]
    spared: Sequence[Query] = ()  # the round trips that mending it would save
    block: Block | None = None  # the one whose rewrite mends it
    link: Link | None = None
    key: str | None = None
    seen: bool = False

    def evidence(self) -> dict[str, object]:
        child, parent = self.queries[-1], self.link.parent if self.link else None
        parent_table = self.link and _table_of(self.link)
        # Not the source, whose name changes from one test run to the next, nor any count or value.
        identity = "\n".join((self.kind, parent_table or "", child.shape.text))
        sources = {query.source for query in self.queries} | ({parent.first.source} if parent else set())
        return {
            "kind": str(self.kind),
            "fingerprint": hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16],
            "parent": parent_table,
            "child": next(iter(child.shape.written or child.shape.tables), None),
            "key": self.link.key if self.link else self.key,
            "evidence": "rows" if self.seen else "inferred",
            "nested": self.kind is FindingKind.N_PLUS_ONE and parent is not None and parent.role is Role.LOOP,
            "across_sources": len(sources) > 1,
            "round_trips_saved": len(self.spared),
        }


def _table_of(link: Link) -> str:
    """Of the parent's tables, the one that has the key."""
    column = link.near[0].column if link.near else None
    return column.table if column and column.table in link.parent.first.shape.tables else link.parent.table


def _key_of(block: Block, conditions: Iterable[int]) -> str | None:
    columns = (block.statement.conditions[number].column for number in conditions)
    return ", ".join(dict.fromkeys(f"{column.table}.{column.name}" for column in columns if column)) or None


def find_patterns(queries: list[Query], blocks: list[Block], joins: Sequence[Link], *, polled: bool) -> list[Pattern]:
    """`polled` says that the goal is one of several in a row that ask exactly the same."""
    patterns = [*_retries(queries), *_client_side_joins(blocks, joins)]
    for block in blocks:
        if block.reads:
            patterns += _of_block(block)
            patterns += _asked_again(block, queries) if block.role is not Role.LOOP else ()
    reads = [query for query in queries if query.statement]
    if polled and reads and not patterns and not any(query.writes for query in queries):
        patterns.append(Pattern(FindingKind.POLLING, reads))
    return sorted(patterns, key=lambda pattern: pattern.queries[0].place)


def _of_block(block: Block) -> Iterator[Pattern]:
    queries, feed = block.queries, next(iter(block.feeds), None)
    key = _key_of(block, block.varying or ())
    if block.role is Role.LOOP and feed:
        if _in_batches(block):
            yield Pattern(FindingKind.PAGING, queries, link=feed, seen=feed.seen)
        elif feed.seen or not _is_pair_by_hand(block):
            yield Pattern(FindingKind.N_PLUS_ONE, queries, queries[1:], block, feed, seen=feed.seen)
    elif block.walk and (block.walk.seen or not _is_pair_by_hand(block)):
        key = f"{spell(block.walk.found)} = {key}"
        yield Pattern(FindingKind.TRAVERSAL, queries, queries[1:], block, key=key, seen=block.walk.seen)
    elif block.role is Role.PAGES:
        yield Pattern(FindingKind.PAGING, queries, key=key)
    elif block.role is Role.UNION:
        pieces, seen = block.distinct, block.rows is not None
        if len({query.source for query in pieces}) > 1 and len({query.shape.text for query in pieces}) == 1:
            yield Pattern(FindingKind.FAN_OUT, queries, block=block, seen=seen)
        elif is_windows(block):
            yield from [Pattern(FindingKind.SWEEP, queries, block=block, key=key, seen=seen)][: len(pieces) >= _HABIT]
        elif _in_batches(block):
            yield Pattern(FindingKind.PAGING, queries, key=key)
        elif len(pieces) >= _HABIT:
            yield Pattern(FindingKind.SCATTERED_UNION, queries, pieces[1:], block, key=key, seen=seen)


def _is_pair_by_hand(block: Block) -> bool:
    return len(block.distinct) < _HABIT and block.queries[-1].wait is Wait.THOUGHT


def _in_batches(block: Block) -> bool:
    """Whether most of its queries take a list of keys: an eager load for each page or chunk."""
    batches = sum(any(len(digests(query, number)) > 1 for number in block.varying or ()) for query in block.distinct)
    return block.keyed and 2 * batches >= len(block.distinct)


def _client_side_joins(blocks: list[Block], joins: Sequence[Link]) -> Iterator[Pattern]:
    """A batch for the parent's keys, or parts fetched on their own.

    Not counted: one look-up for one row, and fetching a table's keys before its rows, which is done to page cheaply.
    """
    batches = [block.feeds[0] for block in blocks if block.role is Role.SINGLE and block.feeds]
    for link in [*batches, *(link for link in joins if not link.conditions)]:
        partial = bool(link.conditions) and link.seen and not link.complete
        if not link.parent.one_row and not link.child.one_row and not partial and not link.rereads:
            queries = [*link.parent.queries, *link.child.queries]
            yield Pattern(FindingKind.CLIENT_SIDE_JOIN, queries, link.child.queries[:1], link=link, seen=link.seen)


def _retries(queries: list[Query]) -> Iterator[Pattern]:
    for attempts in grouped(retried(queries), lambda attempt: attempt[-1].shape.text):
        failure = attempts[-1][-1]
        later = [query for query in queries[failure.place + 1 :] if query.shape is failure.shape]
        again = next((query for query in later if query.request == failure.request), later[0])
        yield Pattern(FindingKind.RETRY, [*dict.fromkeys(query for attempt in attempts for query in attempt), again])


def _asked_again(block: Block, goal: list[Query]) -> Iterator[Pattern]:
    key = _key_of(block, block.bindings)
    asked = (query for query in block.queries if not query.lacks_values)
    for same in grouped(asked, lambda query: query.request):
        gaps = [goal[before.place + 1 : after.place + 1] for before, after in pairwise(same)]
        waits = sum(any(query.paused for query in gap) for gap in gaps)
        if waits >= _HABIT - 1 and 2 * waits >= len(same):
            yield Pattern(FindingKind.POLLING, same, key=key)
            continue
        kinds = [_why_again(before, gap) for before, gap in zip(same, gaps, strict=False)]
        if needless := [after for after, kind in zip(same[1:], kinds, strict=True) if kind is FindingKind.REPEAT]:
            yield Pattern(FindingKind.REPEAT, same, needless, key=key, seen=same[0].rows is not None)
        elif FindingKind.RETRY in kinds:
            yield Pattern(FindingKind.RETRY, same, key=key)


def _why_again(before: Query, gap: list[Query]) -> FindingKind | None:
    """`gap` runs up to and including the same question. None if its answer may have changed."""
    after, wait = gap[-1], max(query.wait for query in gap)
    if after.rows != before.rows or any(query.writes for query in gap):
        return None
    # Without times, only a look-up by key is sure to be a program's: people and agents ask again to see again.
    if wait is Wait.THOUGHT or (wait is Wait.UNKNOWN and not (after.statement and after.statement.looks_up)):
        return FindingKind.RETRY
    return None if wait is Wait.PAUSE and after.rows is None else FindingKind.REPEAT
