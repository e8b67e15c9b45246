"""One query for a goal: each answer becomes a CTE, and these are joined."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from goalseg.planning.blocks import Block, Link, Role
from goalseg.planning.joining import Joins, NoQuery, is_seed
from goalseg.planning.merging import LoopRewriter, asks_for_existence
from goalseg.planning.statements import Field, unused
from goalseg.planning.trees import among, identifier, replace_conditions, table_named
from goalseg.sql.clauses import conjuncts, sides
from goalseg.sql.tables import bare

_HAVE_LATERAL = ("Postgres", "DuckDB", "MySQL")


class GoalRewriter(LoopRewriter):
    def goal_sql(self, blocks: Sequence[Block], tree: Joins, *, keeps_parents: bool = False) -> str:
        """With `keeps_parents`, a row that has no partner in a later answer stays."""
        if not tree:
            block = blocks[0]
            if block.keyed and block.first.limit == "1" and asks_for_existence(self._tree(block.first)):
                return self.fix_sql(block)
            # Without rows a walk may be look-ups that merely return a reference. A list is right either way.
            return self._text(self._block(replace(block, walk=None) if block.rows is None else block, []))
        for link in tree:
            if link.doubt:
                raise NoQuery(link.doubt)
        for block in blocks:
            self._define(block, tree)
        prefixes: set[str] = set()
        outputs = []
        for block in blocks:
            prefixes.add(prefix := unused(bare(block.table), prefixes))
            outputs += self._outputs(block, prefix)
        select = exp.Select(expressions=outputs).from_(table_named(self._names[blocks[0]]), copy=False)
        inside, side = {blocks[0]}, "LEFT" if keeps_parents else None
        for link in tree:
            inside.add(new := link.child if link.parent in inside else link.parent)
            select.append("joins", exp.Join(this=table_named(self._names[new]), on=self._on(link), side=side))
        return self._text(select)

    def _define(self, block: Block, tree: Joins) -> None:
        """Add a block's answer as a CTE, with the hidden fields that its joins need."""
        if not block.statement.clauses.nameable:
            raise NoQuery("the columns of an answer cannot be told apart")
        feed = next((link for link in tree if link.child is block and link.conditions and not is_seed(link)), None)
        keys = [field for link in tree if link.parent is block for field in link.near]
        keys += [field for link in tree if link.child is block and not is_seed(link) for field in link.far]
        if feed and block.role is Role.LOOP and not block.poolable:
            body: exp.Query = self._lateral(block, feed, keys)
        else:
            body = self._block(block, keys, feed, named=True)
        self._names[block] = self._fresh(f"{bare(block.table)}_rows")
        self._add_cte(self._names[block], body)

    def _lateral(self, block: Block, feed: Link, keys: list[Field]) -> exp.Select:
        """A loop whose turns each have a limit or a summary: the child runs once for each of the parent's keys."""
        conditions = [block.statement.conditions[number] for number in feed.conditions]
        hidden = {field for field in keys if field.hidden is not None}
        if self._engine not in _HAVE_LATERAL or any(c.listed for c in conditions) or hidden - {*feed.far}:
            raise NoQuery("the limit or summary of each turn cannot be kept")
        if block.statement.clauses.locks or block.first.lacks_values or (hidden and block.statement.clauses.star):
            raise NoQuery("the turns of its loop cannot be merged")
        if feed.parent.is_sample:
            raise NoQuery("its loop follows a LIMIT without an order, which may pick other rows each time it is read")
        near = [self._column(feed.parent, field) for field in feed.near]
        names = [f"key_{number}" for number in range(1, len(near) + 1)]
        values = exp.select(*(column.as_(name) for column, name in zip(near, names, strict=True))).distinct()
        values = values.from_(table_named(self._names[feed.parent]))
        if not feed.replaces_values:
            values = values.where(self._any_of(block, feed.conditions, near))
        turn = self._select(block.first)
        self._expose(turn, block, [], named=True)
        given = [exp.column(name, "turn_keys") for name in names]
        own = conjuncts(turn)
        equalities = [sides(own[number])[0].eq(key) for number, key in zip(feed.conditions, given, strict=True)]
        replace_conditions(turn, feed.conditions, exp.and_(*equalities))
        added = [key.as_(identifier(field.name)) for key, field in zip(given, feed.far, strict=True) if field in hidden]
        select = exp.select(exp.Column(this=exp.Star(), table=identifier("turn")), *added)
        select = select.from_(values.subquery("turn_keys"))
        lateral = exp.Lateral(this=exp.Subquery(this=turn), alias=exp.TableAlias(this=identifier("turn")))
        select.append("joins", exp.Join(this=lateral, kind="CROSS"))
        return select

    def _column(self, block: Block, field: Field) -> exp.Column:
        return exp.Column(this=self._spelling(block, field), table=identifier(self._names[block]))

    def _outputs(self, block: Block, prefix: str) -> list[exp.Expr]:
        # Logged rows may leave out bulky columns, so a star is spelled out only where the schema agrees with them.
        if block.statement.clauses.star and (not block.columns or set(block.outputs) != set(block.statement.fields)):
            return [exp.Column(this=exp.Star(), table=identifier(self._names[block]))]
        return [
            exp.Alias(this=self._column(block, field), alias=identifier(f"{prefix}_{field.name}"))
            for field in block.outputs
        ]

    def _on(self, link: Link) -> exp.Expr:
        near = [self._column(link.parent, field) for field in link.near]
        if is_seed(link):
            return among(near[0], sides(conjuncts(self._tree(link.child.first))[link.conditions[0]])[1])
        far = [self._column(link.child, field) for field in link.far]
        return exp.and_(*(exp.EQ(this=one, expression=other) for one, other in zip(near, far, strict=True)), copy=False)
