"""Which files may belong to a log: all of a folder's, or those that are named as rotations of one file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from goalseg.files import list_folder
from goalseg.logs.inputs import COMPRESSED

_NUMBER = r"\d[\dT_.:-]*"  # or date


def files_of(log: Path, patterns: list[str]) -> list[Path]:
    """`patterns` are those of further names, as `pattern_of` gives them."""
    if log.is_dir():
        return list_folder(log).inputs
    name, stem, suffix = map(re.escape, (log.name, log.stem, log.suffix))
    rotated = rf"{name}(?:[._-](?:{_NUMBER}|old))?|{stem}(?:\.|[._-](?=\d{{4}}-?\d\d)){_NUMBER}{suffix}"
    wanted = re.compile("|".join([rotated, *patterns]))
    near = {log}
    with suppress(OSError):
        near.update(files_near(log) if any("/" in pattern for pattern in patterns) else log.parent.iterdir())
    start = len(str(log)) - len(log.name)
    return sorted(path for path in near if path == log or wanted.fullmatch(COMPRESSED.sub("", str(path)[start:])))


def files_near(log: Path) -> Iterator[Path]:
    """Where a rotation may have put a file: beside the log, or one folder down."""
    for path in log.parent.iterdir():
        yield path
        with suppress(OSError):
            yield from list(path.iterdir()) if path.is_dir() else ()


def pattern_of(path: Path, log: Path) -> str:
    """Matches the names that differ from this one in numbers alone."""
    name = COMPRESSED.sub("", storable(path.relative_to(log.parent)))
    return r"\d+".join(map(re.escape, re.split(r"\d+", name)))


def storable(path: Path) -> str:
    """A name need not be valid UTF-8."""
    return str(path).encode(errors="backslashreplace").decode()
