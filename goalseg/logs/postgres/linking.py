"""Which of PostgreSQL's entries belong to which query.

A parse and a bind are *steps*: they come before their query. Its *sequels* come after it: a bare duration, a failure,
and further batches of rows. An entry that is logged as it starts is *open*: its session's next one may be its outcome.
"""

import numpy as np

from goalseg.compiled import Array, Record, inlined, kernel
from goalseg.logs.postgres.messages import (
    BIND,
    CONNECT,
    DISCONNECT,
    DURATION,
    FAILURE,
    FETCH,
    PARSE,
    QUERY,
    QUICK_MS,
    SIMPLE,
    UNNAMED,
)

NONE, LATE = -1, -2  # in place of an entry's index; LATE stands for a query that can no longer be changed
ENTRY = np.dtype(
    [
        ("stamp", np.float64),  # microseconds; NaN if unknown
        ("spent", np.float64),  # ms, or NaN. It grows by the time of the entry's steps and sequels.
        ("statement_name", np.int64),
        ("portal_name", np.int64),
        ("size", np.int64),  # of its text. Bare durations in a row count themselves here.
        ("statement", np.int32),  # these two are numbered across sessions
        ("portal", np.int32),
        ("previous", np.int32),  # in its session
        ("kind", np.int8),
        ("repeats", np.bool_),  # a failure, with the text of the previous entry
        ("commits", np.bool_),  # it ends its transaction
        # The rest is found here.
        ("is_open", np.bool_),
        ("may_fail", np.bool_),  # its query was still running after it
        ("query", np.int32),  # for a query and its sequels
        ("bind", np.int32),  # the one that has a failure's values
        ("until", np.int32),  # the entry that took a step, or made it void
        ("connected", np.int32),  # its session's latest connect or disconnect
        ("committed", np.int32),  # likewise, the latest end of a transaction
        ("unbroken", np.int32),  # a query's last entry before its session turned to anything else
        ("fetched", np.int32),  # a query's latest batch
        ("start", np.float64),
    ],
    align=True,
)
_SECOND = 1e6
_NEAR = 2 * _SECOND
# The log does not say whether more rows will be fetched. Most drivers name a portal only if they mean to.
_PATIENCE, _PATIENCE_WITH_CURSOR = _SECOND, 60 * _SECOND


@kernel
def link(entries: Array, carried: int, horizon: int, statements: Array, portals: Array) -> None:
    """The first `carried` entries are an earlier call's. The last two arrays keep each name's latest entry."""
    for at in range(len(entries)):
        entry = entries[at]
        _prepare(entries, at)
        kind, previous = entry["kind"], entry["previous"]
        if kind in (PARSE, BIND):
            latest, slot = (statements, entry["statement"]) if kind == PARSE else (portals, entry["portal"])
            if at >= carried:
                _replace(entries, at, latest[slot])
                if kind == BIND:
                    _take_parse(entries, at, statements)
            latest[slot] = at
        elif at < carried:
            entry["query"] = LATE if kind == FETCH else NONE
        elif kind == QUERY:
            _begin_query(entries, at, statements, portals)
        elif kind == FETCH:
            query = portals[entry["portal"]]
            _follow(entries, at, query if _may_fetch(entries, query, previous, at, horizon) else LATE)
        elif kind == DURATION:
            _read_duration(entries, at, horizon, portals)
        elif kind == FAILURE and entry["repeats"]:
            _read_failure(entries, at, horizon)


@kernel
def first_waiting(entries: Array, lasts: Array, numbers: Array, horizon: int, portals: Array) -> int:
    """The first query that a later entry could change. `lasts[numbers[i]]` is the last entry of entry i's session."""
    first = end = len(entries)
    for last in lasts:
        query = entries[last]["query"]
        if entries[last]["is_open"] and query >= 0 and end - query <= horizon:
            first = min(first, query)
    for query in portals:
        if 0 <= query < first and _may_fetch(entries, query, lasts[numbers[query]], end, horizon):
            first = query
    return first


@inlined
def _prepare(entries: Array, at: int) -> None:
    entry = entries[at]
    kind, previous = entry["kind"], entry["previous"]
    entry["is_open"] = kind in (QUERY, FETCH) and np.isnan(entry["spent"])
    entry["may_fail"] = entry["is_open"] or kind == FETCH or (kind == QUERY and _has_cursor(entry))
    entry["query"] = entry["bind"] = entry["connected"] = entry["committed"] = NONE
    entry["until"], entry["start"] = len(entries), entry["stamp"]
    if previous >= 0:
        entry["connected"], entry["committed"] = entries[previous]["connected"], entries[previous]["committed"]
    if kind in (CONNECT, DISCONNECT):
        entry["connected"] = entry["committed"] = at
    elif kind == FAILURE or entry["commits"]:
        entry["committed"] = at


@inlined
def _begin_query(entries: Array, at: int, statements: Array, portals: Array) -> None:
    entry = entries[at]
    entry["query"] = entry["unbroken"] = entry["fetched"] = at
    if entry["portal_name"] != SIMPLE:
        bind, portals[entry["portal"]] = portals[entry["portal"]], at
        if not (_take(entries, at, bind) | _take_parse(entries, at, statements)):
            _take_bare(entries, at)
        _void(entries, at, bind)
    elif entry["is_open"]:  # pgAudit's entries name no portal
        _take(entries, at, entry["previous"])
    entry["start"] = _start(entry["stamp"], entry["spent"])


@inlined
def _has_cursor(entry: Record) -> bool:
    return bool(entry["portal_name"] != SIMPLE and entry["portal_name"] != UNNAMED)


@inlined
def _is_pending(entries: Array, at: int, step: int) -> bool:
    if step <= entries[at]["connected"]:
        return False
    return bool(entries[step]["kind"] in (PARSE, BIND) and entries[step]["until"] > at)


@inlined
def _take(entries: Array, at: int, index: int) -> bool:
    """Move a step's time to this entry, unless the step may be that of another run, which a threshold left out."""
    if not _is_pending(entries, at, index):
        return False
    entry, step = entries[at], entries[index]
    is_named = step["statement_name"] != UNNAMED if step["kind"] == PARSE else _has_cursor(step)
    is_far = _start(entry["stamp"], entry["spent"]) - step["stamp"] > _NEAR
    if is_far and step["spent"] >= QUICK_MS and not is_named:
        return False
    if step["size"] != entry["size"] and not entry["repeats"]:
        return False
    _add(entry, step["spent"])
    step["until"] = at
    return True


@inlined
def _take_parse(entries: Array, at: int, statements: Array) -> bool:
    """One that does not fit has been replaced."""
    parse = statements[entries[at]["statement"]]
    is_taken = _take(entries, at, parse)
    _void(entries, at, parse)
    return is_taken


@inlined
def _take_bare(entries: Array, at: int) -> None:
    entry = entries[at]
    if entry["is_open"] and _is_bare_step(entries, entry["previous"]):
        _add(entry, entries[entry["previous"]]["spent"])


@inlined
def _is_bare_step(entries: Array, at: int) -> bool:
    return bool(at >= 0 and entries[at]["kind"] == DURATION and entries[at]["query"] == NONE)


@inlined
def _replace(entries: Array, at: int, step: int) -> None:
    """Some drivers parse a statement to learn its types, and again to run it."""
    if step >= 0 and entries[step]["spent"] < QUICK_MS:
        _take(entries, at, step)
    _void(entries, at, step)


@inlined
def _void(entries: Array, at: int, step: int) -> None:
    if step >= 0:
        entries[step]["until"] = min(entries[step]["until"], at)


@inlined
def _may_fetch(entries: Array, query: int, last: int, at: int, horizon: int) -> bool:
    """Whether a batch at `at`, after its session's entry `last`, is in time for this query."""
    if query < 0 or last < 0 or at - query > horizon or entries[query]["kind"] != QUERY:
        return False
    entry = entries[query]
    if entries[last]["committed"] >= query or not (_has_cursor(entry) or entry["unbroken"] == last):
        return False
    patience = _PATIENCE_WITH_CURSOR if _has_cursor(entry) or entry["fetched"] > query else _PATIENCE
    for later in range(entry["fetched"] + 1, min(at + 1, len(entries))):
        if entries[later]["stamp"] - entries[entry["fetched"]]["stamp"] > patience:
            return False
    return True


@inlined
def _follow(entries: Array, at: int, index: int) -> None:
    """Make this entry a sequel of a query."""
    entry = entries[at]
    entry["query"] = index
    if index == LATE:
        return
    query = entries[index]
    _add(query, entry["spent"])
    if entry["kind"] == FETCH:
        query["fetched"] = at
    if query["unbroken"] == entry["previous"]:  # else the query stays before those that were sent between its batches
        query["unbroken"] = at
        if entry["kind"] == FETCH and not np.isnan(query["spent"]):
            query["start"] = _start(entry["stamp"], query["spent"])


@inlined
def _read_duration(entries: Array, at: int, horizon: int, portals: Array) -> None:
    entry = entries[at]
    previous, entry["size"] = entry["previous"], 1
    if _is_bare_step(entries, previous):
        # Under log_duration, a parse and a bind have no text. A longer row holds queries that were not logged.
        entry["size"] += entries[previous]["size"]
        if entry["size"] == 2:
            _add(entry, entries[previous]["spent"])
    elif previous >= 0 and entries[previous]["is_open"]:
        query = entries[previous]["query"]
        _follow(entries, at, query if query >= 0 and at - query <= horizon else LATE)
        if entry["query"] >= 0 and entry["portal_name"] != SIMPLE:  # the server's own entry, after pgAudit's
            entries[query]["portal_name"], portals[entry["portal"]] = entry["portal_name"], query


@inlined
def _read_failure(entries: Array, at: int, horizon: int) -> None:
    entry = entries[at]
    previous = entry["previous"]
    before = entries[previous]
    if before["may_fail"]:
        query = before["query"]
        in_time = query >= 0 and at - query <= horizon
        in_time = in_time and (before["is_open"] or _may_fetch(entries, query, previous, at, horizon))
        _follow(entries, at, query if in_time else LATE)
    elif _take(entries, at, previous):
        entry["bind"] = previous if before["kind"] == BIND else NONE
        entry["start"] = _start(entry["stamp"], entry["spent"])


@inlined
def _add(entry: Record, spent: float) -> None:
    if not np.isnan(spent):
        entry["spent"] = spent if np.isnan(entry["spent"]) else entry["spent"] + spent


@inlined
def _start(end: float, spent: float) -> float:
    return end if np.isnan(spent) else end - np.rint(spent * 1000)
