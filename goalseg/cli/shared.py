"""What the commands share: the options for reading logs, and messages on standard error."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from goalseg.errors import InputError
from goalseg.files import Origin, check_writable, listed

if TYPE_CHECKING:
    from goalseg.segmentation.options import Options

_CLOSED_PIPE = 141  # as a shell reports SIGPIPE; 1 would say that a gate failed
# The arguments that name files.
_INPUTS = ("logs", "files", "log", "warm", "baseline", "database", "statistics")
_OUTPUTS = ("output", "clusters", "write_baseline", "checkpoint")

Logs = Annotated[list[str], Argument(metavar="LOG...", help="Log files, tables or folders; - is standard input.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write records to a .jsonl, .json, .csv or .parquet file."),
]


def _log_options(
    format: Annotated[str | None, Option(metavar="NAME", help="The logs' format.  [default: recognised]")] = None,
    dialect: Annotated[str | None, Option(metavar="NAME", help="The SQL dialect, by sqlglot's name.")] = None,
    schema: Annotated[
        list[str] | None, Option(metavar="[SOURCE=]DDL_FILE", help="Tables and keys. Repeatable.")
    ] = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="A trained model.  [default: the shipped one]")] = None,
    by: Annotated[str | None, Option(metavar="COLUMNS", help="Make the lanes by these, such as user,session.")] = None,
    prefix: Annotated[str | None, Option(metavar="PATTERN", help="PostgreSQL's log_line_prefix.")] = None,
    timezone: Annotated[str | None, Option(metavar="ZONE", help="The zone of stamps that leave it open.")] = None,
    column: Annotated[list[str] | None, Option(metavar="OURS=THEIRS", help="Map a table's column. Repeatable.")] = None,
) -> "Options":
    for mapping in column or ():
        if "=" not in mapping:
            raise InputError(f"--column takes OURS=THEIRS, such as sql=query_text, not {mapping!r}")
    columns = dict(mapping.split("=", 1) for mapping in column) if column else None
    return {
        "format": format,
        "dialect": dialect,
        "schema": schema,
        "model": model,
        "by": by,
        "prefix": prefix,
        "timezone": timezone,
        "columns": columns,
    }


def reads_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading logs. It gets them as one argument, `options`.

    A command that has the argument `origin` gets that of its outputs.
    """
    shared = inspect.signature(_log_options).parameters
    declared = inspect.signature(command).parameters
    own = [parameter for name, parameter in declared.items() if name not in ("options", "origin")]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        options = _log_options(**{name: arguments.pop(name) for name in shared})
        _announce_compiling()
        try:
            origin = _checked_origin(arguments, options)
            command(options=options, **arguments, **({"origin": origin} if "origin" in declared else {}))
        except OSError as error:  # of standard output, as a rule
            with suppress(OSError):
                sys.stdout.close()  # or it fails once more at exit
            if isinstance(error, BrokenPipeError):
                raise Exit(_CLOSED_PIPE) from None
            raise InputError(error.strerror or str(error), error.filename) from error

    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def say(message: str) -> None:
    print("".join(letter if letter.isprintable() else " " for letter in message), file=sys.stderr, flush=True)


def say_all(messages: Iterable[str]) -> None:
    for message in messages:
        say(message)


def _checked_origin(arguments: dict[str, Any], options: "Options") -> Origin:
    """Refuse outputs that would replace an input or each other."""
    from goalseg.segmentation.options import origin_of

    outputs = list(filter(None, map(arguments.get, _OUTPUTS)))
    origin = origin_of([given for name in _INPUTS for given in listed(arguments.get(name))], options)
    for output in outputs:
        check_writable(output, origin)
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise InputError("cannot write: it is also another output", outputs[-1])
    return origin


def _announce_compiling() -> None:
    from goalseg.compiled import on_first_compile

    on_first_compile(lambda: say("Compiling for this machine. A command's first run does so, for up to a minute."))
