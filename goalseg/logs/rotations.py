"""Which files are one server's log, by their names, and in what order they were written."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from goalseg.errors import InputError
from goalseg.files import paths_among
from goalseg.logs import formats
from goalseg.logs.account import Account
from goalseg.logs.inputs import COMPRESSED, Input, as_text, name_of, read_chunks
from goalseg.logs.options import ReadOptions

_DATE = r"\d{4}-?[01]\d-?[0-3]\d(?:[\d_T.:-]*\d)?"
_NAME = re.compile(
    rf"(?P<log>.*?)(?:[-_.]?{_DATE}|[-_.](?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*|(?<=postgresql)-\d\d|\.\d+)?"
    rf"(?P<extension>\.(?!old$)[A-Za-z]+)?(?:\.old|\.\d[\d._-]*|[-_]{_DATE})?",
    re.DOTALL,
)
_STAMP = re.compile(r"(?m)^[^'\n]{0,200}?(\d{4}-\d\d-\d\d[ T][\d:.]{8,}|\b\d{6,8} +\d?\d:\d\d:\d\d|^\d{16})")
_HEAD_SIZE = 64 << 10


class Member(NamedTuple):
    """One of a run's files or frames."""

    given: Input
    number: int  # from 1
    log: int  # the number of the first file that has the same name, but for its rotation and its extension
    extension: str = ""

    @property
    def path(self) -> str | None:
        return os.fspath(self.given) if isinstance(self.given, str | os.PathLike) else None

    @property
    def name(self) -> str:
        return "the frame" if self.path is None else name_of(self.path)

    @property
    def plain_path(self) -> str:
        """What a file and its compressed copy share."""
        return f"frame {id(self.given)}" if self.path is None else COMPRESSED.sub("", os.path.abspath(self.path))  # noqa: PTH100


class _Head(NamedTuple):
    """What a file's first lines show. Either may be empty."""

    format: str
    stamp: str


def arrange(inputs: list[Input], options: ReadOptions, account: Account) -> list[Member]:
    """Each file once, in the order given, except that a server's rotated files take their places oldest first."""
    members: list[Member] = []
    seen, logs = set[object](), dict[object, int]()
    for given in inputs:
        member = Member(given, len(members) + 1, 0)
        if (identity := _identity(given)) in seen:
            account.note(f"{member.name}: it was given twice, and is read once.")
            continue
        seen.add(identity)
        name = _parts(member)
        log = logs.setdefault((Path(member.plain_path).parent, name["log"]), member.number)
        members.append(member._replace(log=log, extension=name["extension"] or ""))
    if len(members) == 1:
        return members
    heads = {member.number: _head(member, options) for member in members}
    for places in _places_by(members, lambda file: file.log):
        files = [members[place] for place in places]
        if any(heads[file.number].format not in ("", *formats.TABLES) for file in files):
            # A server's destinations name sessions differently, so each is read through before the next.
            series = ([files[at] for at in own] for own in _places_by(files, lambda file: file.extension))
            _put(members, places, [file for own in series for file in _oldest_first(own, heads)])
    # Of a query that both of MySQL's logs have, the first is kept, and only the slow log has its duration.
    places = [at for at, member in enumerate(members) if heads[member.number].format.startswith("mysql")]
    if len({Path(members[at].plain_path).parent for at in places}) == 1:
        files = [members[place] for place in places]
        _put(members, places, sorted(files, key=lambda file: heads[file.number].format != "mysql-slow"))
    return members


def generation_of(path: Path) -> int:
    """2 for `app.log.2.gz`, which is older than `app.log.1`."""
    found = re.search(r"\.(\d{1,3})(?:\.[a-z]+)?$", COMPRESSED.sub("", path.name))
    return int(found[1]) if found else 0


def _places_by(members: list[Member], key: Callable[[Member], object]) -> Iterable[list[int]]:
    places = defaultdict(list)
    for place, member in enumerate(members):
        places[key(member)].append(place)
    return places.values()


def _put(members: list[Member], places: list[int], files: list[Member]) -> None:
    for place, file in zip(places, files, strict=True):
        members[place] = file


def _identity(given: Input) -> object:
    for path in paths_among(given):
        with suppress(OSError):  # its reader will say what is wrong
            status = Path(path).stat()
            return (status.st_dev, status.st_ino) if status.st_ino else path
        return path
    return id(given)


def _parts(member: Member) -> dict[str, str | None]:
    found = _NAME.fullmatch(Path(member.plain_path).name)
    return found.groupdict() if found else {}


def _oldest_first(files: list[Member], heads: dict[int, _Head]) -> list[Member]:
    """By their first stamps, since names can count either way or go round."""
    files = sorted(files, key=_by_name)
    stamped = iter(
        sorted((file for file in files if heads[file.number].stamp), key=lambda file: heads[file.number].stamp)
    )
    return [next(stamped) if heads[file.number].stamp else file for file in files]


def _by_name(file: Member) -> tuple[bool, int, str]:
    """`log.2` is older than `log.1`, and `log` is the newest."""
    name, path = _parts(file), file.plain_path
    return path.endswith(f"{name['log']}{file.extension}"), -generation_of(Path(path)), path


def _head(file: Member, options: ReadOptions) -> _Head:
    head = b""
    if file.path and Path(file.path).is_file():  # a pipe can be read only once
        with suppress(InputError):
            head = next(read_chunks(file.path, _HEAD_SIZE), b"")
    stamp = _STAMP.search(as_text(head))
    return _Head(formats.detect(head, options) or "", stamp[1].replace("  ", " 0") if stamp else "")
