"""The `goalseg` command. Each subcommand imports the library only when it runs, which keeps `--help` quick."""

import gc
import io
import os
import signal
import sys

import typer

from goalseg.cli import clustering, networks, planning, profiling, reporting, segmenting, watching
from goalseg.cli.shared import say
from goalseg.errors import GoalsegError

app = typer.Typer(
    help="Recover the tasks behind a stream of SQL queries.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, and so the text of queries
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in (segmenting, watching, planning, clustering, profiling, networks, reporting):
    for _command in _module.COMMANDS:
        app.command()(_command)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that the kernels want
    gc.set_threshold(50_000)  # importing makes a million objects and no garbage
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that no draft is left behind
    # Polars raises Ctrl-C itself, and Python's own may then fall into a clean-up.
    sys.unraisablehook = lambda lost: None if lost.exc_type is KeyboardInterrupt else sys.__unraisablehook__(lost)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="goalseg")
    except GoalsegError as error:
        say(f"goalseg: {error}")
        sys.exit(2)
    finally:
        gc.freeze()  # the last collection, at exit, would take a fifth of a second
