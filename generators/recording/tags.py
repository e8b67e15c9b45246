"""Truth where requests overlap: each statement ends in a comment that names its request, which is then cut out."""

import itertools
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from generators.recording.browser import REQUEST_TAG
from generators.recording.harness import Actor, Pace, perform, warm_up
from generators.recording.recorder import STATEMENT, Recording, Truth, check

_TAG = re.compile(rb" /\*request (?P<number>\d+) (?P<kind>\w+)\*/")
# What a driver or a pooler sends by itself as it hands out a connection.
_SET_UP = re.compile(rb"SET |SELECT @@")
# All that stands before a statement's text, in each kind of log.
_HEADS = {
    "postgresql": b"^" + STATEMENT.pattern,
    "general": rb"^(?:\d{6} +[\d:]+|\t)\t *(?P<session>\d+) Query\t",
    "slow": rb"^# User@Host: .*\n# Thread_id: (?P<session>\d+) .*\n(?:(?:#|use) .*\n)+SET .*timestamp=.*\n(?!# admin)",
}


def drive_tagged(
    logs: Mapping[str, Path], user: str, clients: Sequence[Actor], pace: Pace, requests: int
) -> dict[str, Recording]:
    """Warm up with every operation, then record that many requests in each of the logs, which are given by kind."""
    warm_up(clients)
    starts = _sizes_at_rest(logs)
    numbers = itertools.count(1)
    perform(clients, pace, requests, lambda _, kind: REQUEST_TAG.set(f"{next(numbers)} {kind}"))
    stops = _sizes_at_rest(logs)
    return {kind: untag(log.read_bytes()[starts[kind] : stops[kind]], kind, user) for kind, log in logs.items()}


def untag(tagged: bytes, log_kind: str, user: str) -> Recording:
    """Take the truth from a log's tags, and remove them. A connection's set-up belongs to its next request."""
    log = _TAG.sub(b"", tagged)
    check(log)
    heads = list(re.finditer(_HEADS[log_kind], tagged, re.MULTILINE))
    stop, line = len(tagged), tagged.count(b"\n") + 1
    next_tags: dict[bytes, re.Match[bytes]] = {}
    truth = []
    for head in reversed(heads):
        session = head["session"]
        line -= tagged.count(b"\n", head.start(), stop)
        tag = _own_tag(tagged[head.end() : stop])
        if not tag and _SET_UP.match(tagged, head.end()):
            tag = next_tags.get(session)
        if not tag:
            raise RuntimeError(f"no request accounts for line {line}: {tagged[head.end() : stop][:200]!r}")
        next_tags[session], stop = tag, head.start()
        truth.append(Truth(line, f"g{int(tag['number']):04}", tag["kind"].decode(), user, session.decode()))
    return Recording(log, truth[::-1])


def _own_tag(text: bytes) -> re.Match[bytes] | None:
    """PostgreSQL's next entry can be the parse or bind of another request's statement, whose tag does not count."""
    return _TAG.search(re.split(rb"\n\S+ \S+ UTC \[", text, maxsplit=1)[0])


def _sizes_at_rest(logs: Mapping[str, Path]) -> dict[str, int]:
    # Work can outlast its response. MariaDB also stamps only the first entry of a second, and a slice needs that one.
    time.sleep(2)
    return {kind: log.stat().st_size for kind, log in logs.items()}
