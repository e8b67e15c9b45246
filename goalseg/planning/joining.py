"""Choosing the joins that make one answer of a goal's blocks. Where two choices would differ, there is none."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import combinations

from goalseg.planning.blocks import Block, Link, Role
from goalseg.planning.keys import KeyFinder

MOST_BLOCKS = 12
_MOST_TREES = 400
_MOST_ROWS = 200_000

Joins = tuple[Link, ...]


class NoQuery(Exception):
    """No faithful query exists. The message says why, and holds nothing from the log."""

    def __init__(self, reason: str, readings: tuple[Joins, ...] = ()) -> None:
        super().__init__(reason)
        self.readings = readings  # the joins that fit the log, where several do


def choose_joins(blocks: list[Block], keys: KeyFinder) -> Joins:
    """Links that span the blocks, in an order in which each adds one block to those before it."""
    _refuse_doubtful(blocks, keys)
    fed = [block for block in blocks if block.feeds]
    for hidden in (False, True):
        links = [link for pair in combinations(blocks, 2) for link in keys.joins(*pair, hidden=hidden)]
        spanning = [*_spanning_trees(blocks, links, fed), *_unseeded_trees(blocks, links, fed)]
        trees = [tuple(_from_root(tree, blocks[0])) for tree in spanning]
        # A guess is no reason to join, but it is a reason to doubt another join.
        if not all(map(_guesses, trees)):
            tree = _agreed(trees, blocks)
            if _may_lack_columns(tree, blocks, keys):
                raise NoQuery("without a schema, the key that joins its answers may have more columns")
            return tree
    raise NoQuery("no key joins its answers")


def _refuse_doubtful(blocks: list[Block], keys: KeyFinder) -> None:
    if len(blocks) > MOST_BLOCKS:
        raise NoQuery(f"it reads more than {MOST_BLOCKS} separate answers")
    for block in blocks:
        feed = block.feed
        if feed and feed.guessed:
            raise NoQuery("the key that leads from one answer to the next is not known")
        partial_loop = block.role is Role.LOOP and feed is not None and not feed.complete
        if partial_loop and feed and feed.seen:
            raise NoQuery("its loop skips some of the parent's rows, for a reason that the log does not show")
        if len(blocks) > 1 and block.rows is None and (block.walk or (partial_loop and keys.walk(block))):
            raise NoQuery("it may walk a hierarchy, and only the answers would show where that joins the rest")
    forms = {(block.first.origin, block.first.shape.tables, block.first.shape.outputs) for block in blocks}
    if len(forms) < len(blocks) and any(block.rows is None for block in blocks):
        raise NoQuery("it reads the same columns twice, and only the answers would show if they are pooled or joined")


def _agreed(trees: list[Joins], blocks: list[Block]) -> Joins:
    if len(trees) == 1 and all(link.conditions for link in trees[0]):
        return trees[0]
    outcomes: dict[Hashable, Joins] = {}
    for tree in trees:
        if any(block.rows is None for block in blocks):
            outcomes.setdefault(_equalities(tree), tree)
        elif rows := _joined_rows(tree, blocks):
            outcomes.setdefault(rows, tree)
    if not outcomes:
        raise NoQuery("its answers have no row in common")
    if len(outcomes) > 1:
        raise NoQuery("its answers can be joined in several ways that give different rows", tuple(outcomes.values()))
    return next(iter(outcomes.values()))


def _may_lack_columns(tree: Joins, blocks: list[Block], keys: KeyFinder) -> bool:
    classes = _equalities(tree)
    return any(
        not any({(first, near.name), (second, far.name)} <= equal for equal in classes)
        for first, second in combinations(blocks, 2)
        for near, far in keys.namesakes(first, second)
    )


def _unseeded_trees(blocks: list[Block], links: list[Link], fed: list[Block]) -> list[Joins]:
    """One value links a traversal to its seed. If that is chance, the two are joined through other answers."""
    seeds = {_ends(link) for block in fed for link in block.feeds if is_seed(link)}
    others = [link for link in links if _ends(link) not in seeds]
    return _spanning_trees(blocks, others, [block for block in fed if not block.walk]) if seeds else []


def _spanning_trees(blocks: list[Block], links: list[Link], fed: list[Block]) -> list[Joins]:
    """One tree for each set of equalities. A block that was fed hangs from what fed it."""
    trees: list[Joins] = [()]
    for block in fed:
        trees = _different((*tree, link) for tree in trees for link in block.feeds)
    for _ in range(len(blocks) - 1 - len(fed)):
        trees = _different(
            (*tree, link)
            for tree in trees
            for inside in [{blocks[0], *(end for step in _from_root(tree, blocks[0]) for end in _ends(step))}]
            for link in links
            if (link.parent in inside) != (link.child in inside)
        )
    return trees


def _different(trees: Iterable[Joins]) -> list[Joins]:
    kept: dict[Hashable, Joins] = {}
    for tree in trees:
        key = _equalities(tree)
        if key not in kept or _guesses(tree) < _guesses(kept[key]):
            kept[key] = tree
        if len(kept) > _MOST_TREES:
            raise NoQuery("its answers can be joined in too many ways")
    return list(kept.values())


def _guesses(tree: Joins) -> int:
    return sum(link.guessed for link in tree)


def _ends(link: Link) -> tuple[Block, Block]:
    return link.parent, link.child


def _equalities(tree: Joins) -> frozenset[frozenset[Hashable]]:
    classes: dict[Hashable, frozenset[Hashable]] = {}
    for link in tree:
        for near, far in zip(link.near, link.far, strict=True):
            ends = (link.parent, near.name), (link.child, "" if is_seed(link) else far.name)
            merged: frozenset[Hashable] = frozenset(ends).union(*(classes.get(end, ()) for end in ends))
            classes.update(dict.fromkeys(merged, merged))
    return frozenset(classes.values())


def is_seed(link: Link) -> bool:
    """Whether the parent gave a traversal its start, and so goes with every row that it reached."""
    return link.child.role is Role.TRAVERSAL and bool(link.conditions)


def _from_root(tree: Joins, root: Block) -> Iterator[Link]:
    inside = {root}
    while step := next((link for link in tree if (link.parent in inside) != (link.child in inside)), None):
        inside.update(_ends(step))
        yield step


def _joined_rows(tree: Joins, blocks: list[Block]) -> frozenset[tuple[int, ...]]:
    """Join the logged answers. A row of the result is the numbers of the rows that it is made of."""
    places = {blocks[0]: 0}
    rows: list[tuple[int, ...]] = [(number,) for number in range(len(blocks[0].rows or ()))]
    for link in tree:
        sides = [
            (block, () if is_seed(link) else key) for block, key in zip(_ends(link), (link.near, link.far), strict=True)
        ]
        (old, old_key), (new, new_key) = sides if link.parent in places else reversed(sides)
        partners = defaultdict(list)
        for number, row in enumerate(new.rows or ()):
            if None not in (values := tuple(row.get(field.name) for field in new_key)):
                partners[values].append(number)
        matches = [partners.get(tuple(row.get(field.name) for field in old_key), []) for row in old.rows or ()]
        if sum(len(matches[row[places[old]]]) for row in rows) > _MOST_ROWS:
            raise NoQuery("the join of its answers is too large to check")
        rows = [(*row, number) for row in rows for number in matches[row[places[old]]]]
        places[new] = len(places)
    return frozenset(tuple(row[places[block]] for block in blocks) for row in rows)
