"""`watch`."""

import logging
import signal
import sys
from functools import partial

import click

from goalseg.cli.shared import checked_origin, command, say, say_all
from goalseg.errors import InputError
from goalseg.options import Option, WatchOptions


class _Saying(logging.Handler):
    """A note on a file that is gone cannot wait for the account."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


_NOTES = _Saying()


@command(
    WatchOptions,
    click.Argument(["log"], default="-", help="A log, or with --follow a folder of logs."),
    profile=Option("", "Also profile goals as they close, in `pane` events.", default=False),
    period=Option("N", "Goals in a pane.", unset="200", number=int),
)
def watch(log: str, options: WatchOptions, profile: bool, period: int | None) -> None:
    """Label queries as they arrive: events as JSON Lines in a pipe, a live view on a terminal.

    Example: goalseg watch --follow /var/log/postgresql/postgresql-15-main.log --checkpoint watch.state
    """
    import msgspec

    from goalseg.profiling.live import LiveProfile
    from goalseg.watching.watcher import Watcher

    if period is not None and not profile:
        raise InputError("--period needs --profile")
    logging.getLogger("goalseg").addHandler(_NOTES)
    checked_origin(log, options, others=[options["checkpoint"]])
    watcher = Watcher(log, options, companion=partial(LiveProfile, period=period) if profile else None)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: watcher.stop())
    if sys.stdout.isatty():
        from goalseg.reporting.live import show_live

        show_live(watcher.steps())
    else:
        encoder = msgspec.json.Encoder()
        for step in watcher.steps():
            sys.stdout.buffer.write(encoder.encode_lines([*step.events, *step.reports]))
            sys.stdout.buffer.flush()
    say_all(watcher.account.lines())
    stream = watcher.stream
    say(f"events: {stream.sequence:,}; too late to reorder: {stream.late:,}; unparsed: {stream.unparsed:,}")


COMMANDS = (watch,)
