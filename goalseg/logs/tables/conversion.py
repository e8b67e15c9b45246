"""From a table's own columns to ours."""

import polars as pl

from goalseg.errors import InputError, NoQueriesError
from goalseg.logs.columns import COLUMNS, COSTS, TAGS, Type
from goalseg.logs.context import LINE, Context, text_column
from goalseg.logs.secrets.slots import is_secret_name
from goalseg.logs.tables import values
from goalseg.logs.tables.dates import read_times
from goalseg.logs.tables.exports import EXPORTS, Export, find_export
from goalseg.logs.tables.headers import plain_name

# These say more about a query. An export may have them under our names, and the columns that give them stay.
_EXTRAS = (*TAGS, *COSTS, "parent_job_id", "login")
_PLAIN = Export("", (), {}, whole_durations=False)
_TOTAL = r"(?i)^\s*(?:(?:grand |sub)?totals?|sum|average)\s*:?\s*$"
_ESCAPES = {"\\\\": "\\", "\\'": "'", "\\n": "\n", "\\r": "\r", "\\t": "\t"}


def to_queries(table: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Rename and convert the columns that we know. The others pass through."""
    if not len(table):
        return table
    names = {plain_name(name): name for name in table.columns if not name.startswith("\0")}
    stated = {ours: plain_name(theirs) for ours, theirs in (context.options.columns or {}).items()}
    if "export" not in context.settled:
        context.settled["export"] = _choose_export(names, stated, context)
    export = EXPORTS.get(context.settled["export"], _PLAIN)
    if export is _PLAIN:
        chosen = {
            ours: _merge_spellings(table, ours) for ours in COLUMNS if ours in names and ours not in stated.values()
        }
        used = set(chosen)
    else:
        table, chosen, used = _apply_export(table, names, export, context)
    chosen |= {ours: table[names[theirs]] for ours, theirs in stated.items() if theirs in names}
    used |= set(stated.values())
    rest = [_passed_through(column) for column in table if plain_name(column.name) not in used]
    own = pl.DataFrame([table[LINE], *(column.alias(name) for name, column in chosen.items())])
    queries = _convert(own, export, context).hstack([column for column in rest if column.name != LINE])
    is_empty, lines = queries["sql"].is_null(), table[LINE]
    if "separator" in context.settled:  # a spreadsheet's rows of totals or units
        is_total = table.to_series().str.contains(_TOTAL).fill_null(False)
        is_query = ~is_empty | (queries["time"].is_not_null() if "time" in queries else ~is_total)
        is_query &= ~(is_total & queries["sql"].eq_missing(table.to_series()))
        context.count(lines.filter(~is_query), "Rows left out as having neither SQL nor a time")
        queries, is_empty, lines = queries.filter(is_query), is_empty.filter(is_query), lines.filter(is_query)
    context.count(lines.filter(is_empty), "Rows without SQL, kept as empty queries")
    return queries.with_columns(queries["sql"].fill_null(""))


def _passed_through(column: pl.Series) -> pl.Series:
    column = _searchable(column)
    # A column that merely shares a name with one of ours must not be taken for it.
    return column.alias(f"input_{column.name}") if plain_name(column.name) in COLUMNS else column


def _searchable(column: pl.Series) -> pl.Series:
    """Only text and bytes are searched for secrets."""
    kind = column.dtype
    is_numbers = isinstance(kind, pl.List | pl.Array) and kind.inner.is_numeric()
    hides_text = (kind.is_nested() and not is_numbers) or kind in (pl.Categorical, pl.Enum, pl.Object)
    return values.as_text(column) if hides_text or is_secret_name(column.name) else column


def _choose_export(names: dict[str, str], stated: dict[str, str], context: Context) -> str:
    listed = ", ".join(name[:40] for name in list(names.values())[:12])
    for ours, theirs in stated.items():
        if theirs not in names:
            raise InputError(f"no column {theirs!r} for --column {ours}; it has {listed}", context.name)
    if "sql" in names and context.options.format not in EXPORTS:
        return ""
    if export := find_export(names, context.options.format):
        context.note(f"read as a {export} export.")
        return export
    if context.options.format in EXPORTS:
        raise InputError(f"not a {context.options.format} export; it has {listed}", context.name)
    if "sql" not in stated:
        raise NoQueriesError(f"no sql column; it has {listed}. Name one with --column sql=NAME", context.name)
    return ""


def _merge_spellings(table: pl.DataFrame, name: str) -> pl.Series:
    spellings = [column for column in table if plain_name(column.name) == name]
    return spellings[0] if len(spellings) == 1 else pl.select(pl.coalesce(map(values.as_text, spellings))).to_series()


def _apply_export(
    table: pl.DataFrame, names: dict[str, str], export: Export, context: Context
) -> tuple[pl.DataFrame, dict[str, pl.Series], set[str]]:
    """Return the rows that are queries, our columns for them, and the plain names of the columns that those replace."""
    looked_up: set[str] = set()
    if export.escapes_tsv and context.settled.get("separator") == "\t":
        table = table.with_columns(pl.col(pl.String).str.replace_many(_ESCAPES))

    def find(*paths: str) -> list[pl.Series]:
        found = []
        for outer, _, inner in (path.partition(".") for path in paths):
            if (head := outer.lower()) in names:
                looked_up.add(head)
                column = table[names[head]]
                found.append(values.as_text(column).str.json_path_match(f"$.{inner}") if inner else column)
        return found

    def lookup(*paths: str) -> pl.Expr:
        texts = [values.as_text(column).replace("", None) for column in find(*paths)]
        return pl.coalesce(*texts, text_column(table, "\0none"))

    def mapped(columns: dict[str, str]) -> dict[str, pl.Series]:
        found = {ours: find(*theirs.split()) for ours, theirs in columns.items()}
        return {
            ours: some[0] if len(some) == 1 else table.select(lookup(*columns[ours].split())).to_series()
            for ours, some in found.items()
            if some
        }

    if export.keep:
        wanted = table.select(export.keep(lookup).fill_null(True)).to_series()
        if export.running_without in names:
            wanted &= values.as_name(table[names[export.running_without]]).is_not_null()
        context.count(table[LINE].filter(~wanted), "Rows left out as no finished query")
        table = table.filter(wanted)
    chosen = {"dialect": pl.repeat(context.options.dialect or export.dialect, len(table), eager=True)}
    chosen |= {ours: table.select(derive(lookup)).to_series() for ours, derive in export.derived.items()}
    chosen |= mapped({ours: theirs for ours, theirs in export.columns.items() if ours not in _EXTRAS})
    used = looked_up | set(_EXTRAS)
    chosen |= mapped({ours: f"{ours} {export.columns.get(ours, '')}" for ours in _EXTRAS})
    if export.longest_text and "sql" in chosen:
        texts, limits = values.as_text(chosen["sql"]), (export.longest_text * 0.99, export.longest_text)
        is_cut = texts.str.len_chars().is_between(*limits) | texts.str.len_bytes().is_between(*limits)
        context.account.truncated += int(is_cut.sum())
    if export.is_polled and "id" in chosen:
        ids = values.as_text(chosen["id"])
        fresh = context.previous("ids", ids.fill_null(""), ids.str.head(1).fill_null("")).is_null()
        context.count(table[LINE].filter(~fresh), "Rows left out as repeats")
        table, chosen = table.filter(fresh), {name: column.filter(fresh) for name, column in chosen.items()}
    return table, chosen, used


def _convert(table: pl.DataFrame, export: Export, context: Context) -> pl.DataFrame:
    lines = table[LINE]
    columns = [values.as_text(text_column(table, "sql"))]
    for column in table.drop(LINE, "sql", strict=False):
        match COLUMNS[column.name].type if column.name != "end" else Type.TIME:
            case Type.NAME:
                columns.append(values.as_name(column))
            case Type.FAILURE:
                columns.append(values.as_error(column))
            case Type.JSON:
                columns.append(values.as_json(column, lines, context))
            case Type.TIME:
                starts = next((done for done in columns if done.name == "time"), None)
                columns.append(read_times(column, lines, context, export.zone, export.month_first, starts))
            case Type.DURATION:
                columns.append(
                    values.as_amount(column, lines, context, export.whole_durations) * export.duration_unit_ms
                )
            case Type.AMOUNT:
                columns.append(values.as_amount(column, lines, context, is_whole=False))
            case Type.COUNT:
                columns.append(values.as_count(column, lines, context))
            case Type.KEY | Type.TEXT:
                columns.append(_searchable(column))
    converted = pl.DataFrame(columns)
    if export.whole_seconds and "time" in table:
        _note_whole_seconds(table["time"], export.whole_seconds, context)
    if "end" in converted and "time" in converted and "duration_ms" not in converted:
        converted = converted.with_columns(duration_ms=(pl.col("end") - pl.col("time")).dt.total_microseconds() / 1000)
    return converted.drop("end", strict=False)


def _note_whole_seconds(times: pl.Series, advice: str, context: Context) -> None:
    if times.dtype == pl.String and times.count() and times.head(100).str.contains(r" \d\d:\d\d:\d\d$").all():
        context.note(advice)
