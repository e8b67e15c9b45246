"""One walk over a parsed statement that traces columns to stored tables, through aliases, CTEs and subqueries.

sqlglot's own qualifier costs three times the parse and wants a schema, so this does the part that features need.
"""

from collections.abc import Iterable

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, NormalizationStrategy

from goalseg.sql.clauses import OPERATIONS, clauses_of, function_name, operation_of, unwrapped
from goalseg.sql.comparisons import MIRRORED, QUERIES, expression_name, operands, restricts, sign_of
from goalseg.sql.shape import NO_FILTER, STAR, Column, Constraint, Kind, Output, Predicate, Shape, junction, stored
from goalseg.sql.tables import bare, dotted

_RECURSIVE_UNASKED = ("TSQL", "Oracle", "SQLite", "Snowflake")
_WITHOUT_SCHEMAS = ("MySQL", "ClickHouse", "Doris", "StarRocks", "SingleStore")  # a qualifier names a database
# sqlglot reads stray words, such as a misspelt `selec name`, as an expression.
_NOT_STATEMENTS = (exp.Alias, exp.Condition, exp.Tuple, exp.Star)


class Scope:
    """The names that one SELECT can see. Every relation is its outputs; a stored table's is a star."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.relations: dict[str, list[Output]] = {}
        self.ctes: dict[str, list[Output]] = parent.ctes.copy() if parent else {}
        self.visible: list[dict[str, list[Output]]] = [self.relations, *(parent.visible if parent else ())]


def identifier_name(identifier: exp.Expr, dialect: Dialect) -> str:
    """Spell a name so that two are equal when the dialect says so. The scanner has lowered unquoted ones."""
    name = identifier.name
    if not identifier.args.get("quoted") or dialect.normalization_strategy is NormalizationStrategy.LOWERCASE:
        return name
    return name.swapcase() if dialect.normalization_strategy is NormalizationStrategy.UPPERCASE else name.lower()


def table_of(table: exp.Table, dialect: Dialect) -> str:
    """Its name with the qualifiers that are written."""
    parts = map(table.args.get, ("catalog", "db", "this"))
    source, schema, name = [identifier_name(part, dialect) if isinstance(part, exp.Expr) else "" for part in parts]
    if schema and not source and type(dialect).__name__ in _WITHOUT_SCHEMAS:
        return dotted(schema, "", name)
    return dotted(source, schema, name)


class Resolver:
    def __init__(self, dialect: Dialect) -> None:
        self.tables: dict[str, None] = {}
        self._uses: dict[str, int] = {}  # by a table's own name
        self.written: list[str] = []
        self._dialect = dialect
        self._outputs: list[Output] = []
        self._filters: list[Predicate] = []  # a stack: each clause joins those that were added while it was read
        self._joins: list[tuple[Column, Column]] = []
        self._groups: list[Column] = []
        self._functions: list[str] = []
        self._operations: set[str | None] = set()
        self._has_opaque_filter = self._in_set_operation = False

    def read(self, statements: list[exp.Expr]) -> bool:
        """Return False if they are no statements, or too deep to walk."""
        try:
            for statement in statements:
                if isinstance(statement, _NOT_STATEMENTS) and not isinstance(statement, QUERIES):
                    return False
                self._outputs = self._statement(statement, Scope()) or self._outputs
        except RecursionError:
            return False
        return True

    def shape(self, text: str, kind: Kind, leaves_open: bool | None, statements: list[exp.Expr]) -> Shape:
        last = statements[-1]
        is_query = len(statements) == 1 and isinstance(last, exp.Query) and not text.startswith(("declare", "explain"))
        return Shape(
            text,
            True,
            kind,
            leaves_open,
            tuple(self.tables),
            tuple(self.written),
            tuple(self._outputs),
            junction(False, self._filters),
            tuple(self._joins),
            grouped=bool(last.args.get("group")),
            limited=bool(last.args.get("limit")),
            has_opaque_filter=self._has_opaque_filter,
            groups=tuple(self._groups),
            operations=tuple(sorted(filter(None, self._operations))),
            functions=tuple(self._functions),
            clauses=clauses_of(last, self._outputs) if is_query else None,
        )

    def _name(self, identifier: exp.Expr | None) -> str:
        return identifier_name(identifier, self._dialect) if isinstance(identifier, exp.Expr) else ""

    def _survey(self, root: exp.Expr) -> None:
        """Note the operations in a part whose names need no tracing."""
        self._operations.update(map(operation_of, root.find_all(*OPERATIONS)))

    def _statement(self, node: exp.Expr, outer: Scope) -> list[Output]:
        first = len(self._filters)
        outputs = self._body(node, Scope(outer))
        if len(self._filters) > first + 1:
            self._filters[first:] = [junction(True, self._filters[first:])]
        return outputs

    def _body(self, node: exp.Expr, scope: Scope) -> list[Output]:
        if with_clause := node.args.get("with_"):
            self._define_ctes(with_clause, scope)
        for clause in map(node.args.get, ("order", "limit")) if isinstance(node, QUERIES) else [node]:
            if clause:
                self._survey(clause)
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node, scope)
        if isinstance(node, (exp.Subquery, exp.Paren)):
            return self._statement(node.this, scope)
        if isinstance(node, (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Copy)):
            return self._write(node, scope)
        if isinstance(node, exp.Describe) and not isinstance(node.this, exp.Table):
            return self._statement(node.this, scope)
        if isinstance(node, exp.Show) and node.args.get("target"):
            self.tables[dotted(self._name(node.args["target"]))] = None
        for table in node.find_all(exp.Table):
            name = self._relation(table, scope)
            if isinstance(node, (exp.Alter, exp.Drop, exp.TruncateTable)):
                self.written.append(name)
        return []

    def _define_ctes(self, with_clause: exp.Expr, scope: Scope) -> None:
        recursive = with_clause.args.get("recursive") or type(self._dialect).__name__ in _RECURSIVE_UNASKED
        for cte in with_clause.expressions:
            alias = cte.args["alias"]
            name, body = self._name(alias.this), cte.this
            if isinstance(body, exp.SetOperation) and recursive:
                # The first branch gives the columns, and the others may read them.
                scope.ctes[name] = self._renamed(self._statement(body.this, scope), alias)
                self._statement(body.expression, scope)
            else:
                scope.ctes[name] = self._renamed(self._statement(body, scope), alias)

    def _renamed(self, outputs: list[Output], alias: exp.Expr | None) -> list[Output]:
        names = alias.args.get("columns") if alias else None
        if not names or any(output.name == STAR for output in outputs):
            return outputs
        renamed = [output._replace(name=self._name(name)) for output, name in zip(outputs, names, strict=False)]
        return renamed + outputs[len(names) :]

    def _set_operation(self, node: exp.Expr, scope: Scope) -> list[Output]:
        first, was_inside, self._in_set_operation = len(self._filters), self._in_set_operation, True
        while isinstance(node, exp.SetOperation):
            self._operations.add(operation_of(node) if isinstance(node, exp.Except) else None)
            self._statement(node.expression, scope)
            node = node.this
        outputs = self._statement(node, scope)
        self._filters[first:], self._in_set_operation = [junction(False, self._filters[first:])], was_inside
        return outputs

    def _select(self, node: exp.Expr, scope: Scope) -> list[Output]:
        self._sources(node, scope)
        outputs = self._project(node.expressions, scope)
        if into := node.args.get("into"):
            self.written += [self._relation(table, Scope()) for table in into.find_all(exp.Table)]
        return outputs

    def _sources(self, node: exp.Expr, scope: Scope) -> None:
        if from_clause := node.args.get("from_"):
            self._relation(from_clause.this, scope)
        self._join(node, scope)
        for clause in ("where", "having", "qualify"):
            if condition := node.args.get(clause):
                self._condition(condition.this, scope)
        for column in group.find_all(exp.Column) if (group := node.args.get("group")) else ():
            self._groups += self._resolve(column, scope).columns

    def _join(self, node: exp.Expr, scope: Scope) -> None:
        for join in node.args.get("joins") or ():
            self._operations.add(operation_of(join))
            left = list(scope.relations.values())
            self._relation(join.this, scope)
            right = list(scope.relations.values())[len(left) :]
            for shared in join.args.get("using") or ():
                name = self._name(shared.this if isinstance(shared, exp.Column) else shared)
                self._equate(_find(name, left), _find(name, right))
            if condition := join.args.get("on"):
                self._condition(condition, scope)

    def _relation(self, node: exp.Expr, scope: Scope) -> str:
        """Bring a FROM item into scope, and return its name if it is a table."""
        alias = node.args.get("alias")
        name, table, outputs = "", "", []
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            name = bare(table := table_of(node, self._dialect))
            if (cte := None if node.args.get("db") else scope.ctes.get(name)) is None:
                self.tables[table], self._uses[name] = None, self._uses.get(name, -1) + 1
            outputs = [stored(table, STAR, self._uses[name])] if cte is None else cte
            if name in scope.relations:  # namesakes without aliases are told apart by their schemas
                name = f"{self._name(node.args.get('db'))}.{name}"
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table):
            return self._relation(node.this, scope)
        elif isinstance(node, (exp.Subquery, exp.Lateral)) and isinstance(node.this, QUERIES):
            outputs = self._statement(node.this, scope)
        else:
            self._survey(node)
            if isinstance(node, exp.Table) and isinstance(node.this, exp.Func):
                self._functions.append(function_name(node.this))
        label = (self._name(alias.this) if isinstance(alias, exp.Expr) else "") or name
        scope.relations[label or str(len(scope.relations))] = self._renamed(outputs, alias)
        self._join(node, scope)
        return table

    def _write(self, node: exp.Expr, scope: Scope) -> list[Output]:
        target = node.this.this if isinstance(node.this, exp.Schema) else node.this
        if isinstance(target, exp.Index):
            target = target.args.get("table")
        if not isinstance(target, exp.Table):
            return []
        body = node.args.get("expression")
        if isinstance(body, QUERIES):
            self._statement(body, scope)
        table = self._relation(target, scope)
        self.written.append(table)
        using = node.args.get("using") or []
        for other in using if isinstance(using, list) else [using]:
            self._relation(other, scope)
        self._sources(node, scope)
        if isinstance(node, exp.Merge) and node.args.get("on"):
            self._condition(node.args["on"], scope)
        assignments = [(pair.this.this, pair.expression) for pair in node.expressions if isinstance(pair, exp.EQ)]
        if isinstance(body, exp.Values) and body.expressions:
            assignments += zip(node.this.expressions, body.expressions[0].expressions, strict=False)
        for name, value in assignments:
            column = Column(table, self._name(name), self._uses.get(bare(table), -1))
            slots = self._gather(value, scope)[1]
            self._filters += [Constraint(column, "set", slot) for slot in slots or [-1]]
        returning = node.args.get("returning")
        return self._project(returning.expressions, scope) if returning else []

    def _project(self, expressions: list[exp.Expr], scope: Scope) -> list[Output]:
        outputs: list[Output] = []
        for node in expressions:
            alias = ""
            if isinstance(node, exp.Alias):
                alias, node = self._name(node.args.get("alias")), node.this
            node = unwrapped(node)
            if isinstance(node, exp.Star):
                outputs += [output for relation in scope.relations.values() for output in relation]
            elif isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
                outputs += scope.relations.get(self._name(node.args.get("table")), ())
            elif isinstance(node, exp.Column):
                output = self._resolve(node, scope)
                outputs.append(output._replace(name=alias) if alias else output)
            else:
                outputs.append(Output(alias or node.key, tuple(self._gather(node, scope)[0]), node.key))
        return outputs

    def _resolve(self, column: exp.Expr, scope: Scope) -> Output:
        name, table = self._name(column.this), column.args.get("table")
        qualifier = self._name(table) if table else ""
        in_full = f"{self._name(schema)}.{qualifier}" if table and (schema := column.args.get("db")) else ""
        for relations in scope.visible:
            if relations and not qualifier:
                return _find(name, relations.values())
            if qualifier in relations:
                return _find(name, [relations[in_full if in_full in relations else qualifier]])
        return stored("", name, 0)

    def _gather(self, root: exp.Expr, scope: Scope) -> tuple[list[Column], list[int]]:
        """Collect the columns and the literals' slots under an expression."""
        columns: list[Column] = []
        slots: list[int] = []
        pending = [root]
        while pending:
            node = pending.pop()
            if isinstance(node, exp.Column):
                columns += self._resolve(node, scope).columns
            elif isinstance(node, exp.Literal):
                if node.this.isdecimal():
                    slots.append(int(node.this))
            elif isinstance(node, QUERIES):
                columns += [column for output in self._statement(node, scope) for column in output.columns]
            elif not isinstance(node, exp.DataType):
                pending += node.iter_expressions(reverse=True)
                if isinstance(node, OPERATIONS):
                    self._operations.add(operation_of(node))
        return columns, slots

    def _condition(self, root: exp.Expr, scope: Scope) -> None:
        first = len(self._filters)
        own = self._predicate(root, False, not self._in_set_operation, scope)
        self._filters[first:] = [junction(False, [own, *self._filters[first:]])]

    def _predicate(self, node: exp.Expr, negated: bool, required: bool, scope: Scope) -> Predicate:
        """`required` says that every row of the answer passes it."""
        negated ^= bool(node.args.get("negate"))
        if isinstance(node, (exp.Not, exp.Is)):
            self._operations.add(operation_of(node))
        if isinstance(node, (exp.Paren, exp.Not, exp.Escape)):
            return self._predicate(node.this, negated ^ isinstance(node, exp.Not), required, scope)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
            return self._predicate(node.this, negated == node.expression.this, required, scope)
        if isinstance(node, exp.Connector):
            requires_all = isinstance(node, exp.And) != negated
            required &= requires_all
            return junction(requires_all, [self._predicate(part, negated, required, scope) for part in node.flatten()])
        required &= isinstance(node, exp.EQ) and not negated
        parts = [self._compare(*each, required, scope) for each in operands(node, negated)]
        return junction(isinstance(node, exp.In) == negated, parts)

    def _compare(self, left: exp.Expr, operator: str, right: exp.Expr, required: bool, scope: Scope) -> Predicate:
        left, right = unwrapped(left), unwrapped(right)
        if isinstance(left, exp.Column) and operator == "=" and isinstance(right, (exp.Column, *QUERIES)):
            joined = [self._resolve(right, scope)] if isinstance(right, exp.Column) else self._statement(right, scope)
            if joined:
                self._equate(self._resolve(left, scope), joined[0])
            return NO_FILTER
        (columns, left_slots), (others, slots) = self._gather(left, scope), self._gather(right, scope)
        if not columns and left_slots:
            columns, slots, operator = others, left_slots, MIRRORED.get(operator, operator)
            left, right = right, left
        pins = required and isinstance(left, exp.Column) and isinstance(right, exp.Literal)
        column = columns[0] if columns else Column("", left.key)
        sign = isinstance(right, exp.Null) if operator.endswith(("null", "true")) else sign_of(right)
        subject = self._subject(left, scope) if sign and not operator.endswith("other") else ""
        self._has_opaque_filter |= not subject and restricts(left, operator, right)
        slots = slots or left_slots or [-1]
        return junction(False, [Constraint(column, operator, slot, pins, subject, sign < 0) for slot in slots])

    def _subject(self, node: exp.Expr, scope: Scope) -> str:
        if isinstance(node, exp.Column):
            output = self._resolve(node, scope)
            return output.name if output.function else output.columns[0].name
        return expression_name(node)

    def _equate(self, left: Output, right: Output) -> None:
        if not left.function and not right.function and left.columns != right.columns:
            self._joins.append((left.columns[0], right.columns[0]))


def _find(name: str, relations: Iterable[list[Output]]) -> Output:
    """Look a column up among relations. Behind several stars, only a catalog can tell its table."""
    stars = []
    for relation in relations:
        for output in relation:
            if output.name == name:
                return output
            if output.name == STAR:
                stars.append(output.columns[0])
    return stored(stars[0].table, name, stars[0].use) if len(stars) == 1 else stored("", name, 0)
