"""`watch`."""

import logging
import signal
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from goalseg.cli.shared import reads_logs, say, say_all
from goalseg.errors import InputError

if TYPE_CHECKING:
    from goalseg.segmentation.options import Options


class _Saying(logging.Handler):
    """A note on a file that is gone cannot wait for the account."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


_NOTES = _Saying()


@reads_logs
def watch(
    options: "Options",
    log: Annotated[str, Argument(metavar="[LOG]", help="A log, or with --follow a folder of logs.")] = "-",
    follow: Annotated[bool, Option("--follow", "-f", help="Wait for more, through rotation and truncation.")] = False,
    checkpoint: Annotated[Path | None, Option(metavar="FILE", help="Keep the state here, and resume from it.")] = None,
    window: Annotated[int, Option(metavar="N", help="How many of a lane's latest queries may still change.")] = 50,
    idle: Annotated[float, Option(metavar="SECONDS", help="Close a lane after this long a silence.")] = 1800,
    lateness: Annotated[float, Option(metavar="SECONDS", min=0, help="Reorder records up to this late.")] = 1,
    warm: Annotated[list[str] | None, Option(metavar="LOG", help="Learn habits from a past log first.")] = None,
    profile: Annotated[bool, Option("--profile", help="Also profile goals as they close, in `pane` events.")] = False,
    period: Annotated[int | None, Option(metavar="N", min=1, help="Goals in a pane.  [default: 200]")] = None,
) -> None:
    """Label queries as they arrive: events as JSON Lines in a pipe, a live view on a terminal.

    Example: goalseg watch --follow /var/log/postgresql/postgresql-15-main.log --checkpoint watch.state
    """
    import msgspec

    from goalseg.profiling.live import LiveProfile
    from goalseg.segmentation.live.watcher import Watcher

    if period and not profile:
        raise InputError("--period needs --profile")
    logging.getLogger("goalseg").addHandler(_NOTES)
    watcher = Watcher(
        log,
        options,
        follow=follow,
        checkpoint=checkpoint,
        window=window,
        idle=idle,
        lateness=lateness,
        warm=warm,
        companion=partial(LiveProfile, period=period) if profile else None,
    )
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
