"""The general query log: a time, a thread, a command and its argument."""

import re
from itertools import pairwise

import numpy as np
import polars as pl

from goalseg.logs.connections import database_used
from goalseg.logs.context import HOST, with_hosts
from goalseg.logs.line_format import LineFormat, Parsed, Piece
from goalseg.logs.literals import ends_in_string
from goalseg.logs.mysql.records import STAMP, carry_across, group_lines, read_times
from goalseg.logs.spans import Spans

_COMMANDS = (
    "Query|Execute|Prepare|Connect Out|Connect|Quit|Init DB|Close stmt|Reset stmt|Change user|Field List|Statistics"
    "|Ping|Refresh|Shutdown|Processlist|Kill|Debug|Binlog Dump GTID|Binlog Dump|Register Slave|Register Replica"
    "|Long Data|Set option|Fetch|Reset [Cc]onnection|Bulk_execute|Sleep|Daemon|Error"
)
_HEAD = rf"^(?P<stamp>{STAMP}|\t\t| {{8}})[ \t]*(?P<session>\d+) (?P<command>{_COMMANDS})(?:\t| +|\r?$)"
_CONNECT = r"^(?<user>[^@]*)@\S+ (?:as .*?)?on ?(?<source>.*?)(?: using \S+(?: \w+)?)?\s*$"
_REFUSAL = "^(?:Access denied|Unknown database|Incorrect database)"
_HORIZON = 200  # entries within which a later one can bear on a query
_command, _text, _index = pl.col("command"), pl.col("text"), pl.col("index")


class GeneralLog(LineFormat):
    dialect = "mysql"
    is_server_log = True
    likely_cause = "the log has no Query or Execute entries"
    record_start = re.compile(_HEAD.replace(r"\r?$", r"\r?\n").encode(), re.MULTILINE)

    def parse(self, piece: Piece) -> Parsed:
        lines = piece.lines().column()
        firsts, lasts, stray = group_lines(piece, lines.str.contains(_HEAD).to_numpy())
        records = Spans(piece.data, piece.starts[firsts], piece.stops[lasts]).column()
        heads = lines.gather(firsts).str.extract_groups(f"(?P<head>{_HEAD})").struct.unnest()
        entries = heads.with_columns(
            pl.col("stamp").str.strip_chars().replace("", None),
            text=pl.lit(records).str.strip_prefix(pl.col("head")),
        )
        return Parsed(entries.with_columns(is_open=ends_in_string(entries["text"], "mysql")), firsts, stray)

    def assemble(self, entries: pl.DataFrame, final: bool) -> tuple[pl.DataFrame, int]:
        context, total = self.context, len(entries)
        entries = self._rejoin_pasted(with_hosts(entries).with_row_index())
        times = entries.select(name for name in ("index", "stamp", HOST) if name in entries)
        entries = entries.filter(_command.is_in(["Query", "Execute", "Connect", "Change user", "Init DB", "Quit"]))
        is_query = _command == "Query"
        entries = entries.with_row_index("position").with_columns(
            used=pl.when(is_query).then(database_used(_text)),
            executes=is_query & _text.str.contains(r"(?i)^\s*execute\s"),
            following=pl.col("position").shift(-1).over("session"),
        )
        waits = (pl.col("executes") | pl.col("used").is_not_null()) & pl.col("following").is_null() | pl.col("is_open")
        waiting = entries.filter(waits, _index + _HORIZON >= total)["index"]
        done = total if final or not len(waiting) else int(waiting[0])

        def later(name: str) -> pl.Expr:
            in_time = _index.gather(pl.col("following")) - _index <= _HORIZON
            return pl.when(in_time).then(pl.col(name).gather(pl.col("following")))

        refused = pl.col("used").is_not_null() & (later("command") == "Init DB") & later("text").str.contains(_REFUSAL)
        entries = entries.with_columns(
            error=pl.when(refused).then(later("text")),
            effective_sql=pl.when(pl.col("executes") & (later("command") == "Execute")).then(later("text")),
        ).filter(_index < done)
        times = times.filter(_index < done)
        stamps = read_times(carry_across("stamp", times["stamp"], times, context), context)
        rows = times["index"].search_sorted(entries["index"])
        return self._queries(entries.with_columns(time=stamps.gather(rows))), done

    def _queries(self, entries: pl.DataFrame) -> pl.DataFrame:
        context, sessions = self.context, entries["session"]
        connects = _command.is_in(["Connect", "Change user"]) & ~_text.str.contains(_REFUSAL)
        stated = pl.when(connects).then(_text).str.extract_groups(_CONNECT)
        forgets = connects | (_command == "Quit")
        changes = entries.select(
            user=pl.when(forgets).then(stated.struct["user"].fill_null("")),
            source=pl.when(forgets)
            .then(stated.struct["source"].fill_null(""))
            .when((_command == "Init DB") & ~_text.str.contains(_REFUSAL))
            .then(_text.str.strip_chars())
            .when(pl.col("error").is_null())
            .then("used"),
            seen=pl.when(_command == "Quit").then(pl.lit("")).otherwise(pl.lit("seen")),
            executes=pl.when("executes").then(pl.lit("executes")).otherwise(pl.lit("")),
        )
        context.remember("seen", sessions, changes["seen"])
        # SQL's EXECUTE is followed by an Execute entry for the same run.
        repeats = context.previous("executes", sessions, changes["executes"]).is_not_null()
        entries = entries.with_columns(
            **{name: context.carry(name, sessions, changes[name]) for name in ("user", "source")}
        )
        queries = entries.filter((_command == "Query") | ((_command == "Execute") & ~repeats))
        return queries.select(
            "time", "user", "source", "session", "effective_sql", "error", sql=_text.str.strip_chars_end()
        )

    def _rejoin_pasted(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Undo the split where a string holds lines that look like entries, of threads that were never seen."""
        opens = entries["is_open"].arg_true().to_list()
        if len(opens) < 2:
            return entries
        known = self.context.recall("seen", entries["session"]).is_not_null()
        firsts = entries.select(pl.when(known).then(0).otherwise(_index.min().over("session"))).to_series()
        kept, texts = np.ones(len(entries), bool), {}
        for start, last in pairwise(opens):
            if kept[start] and last - start <= _HORIZON and (firsts[start + 1 : last + 1] > start).all():
                inside = entries[start + 1 : last + 1]
                texts[start] = "\n".join([entries["text"][start], *(inside["head"] + inside["text"])])
                kept[start + 1 : last + 1] = False
        if not texts:
            return entries
        return entries.with_columns(entries["text"].clone().scatter(list(texts), list(texts.values()))).filter(kept)
