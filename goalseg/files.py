"""Files in and out. An output appears whole or not at all, replaces no input, and is no more open than its inputs."""

import codecs
import glob
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from goalseg.errors import InputError
from goalseg.outputs import OutputKind, output_kind

COLOUR = r"\x1b\[[\d;]*m"  # a terminal's code
_READ_WRITE = 0o6
_IS_INPUT = "cannot write: it is also an input"


def listed(inputs: object) -> list[Any]:
    """One input, or several, as a list. A pattern such as `logs/**/*.gz` gives the files that it matches."""
    several = inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    return [found for given in several for found in _matches(given) or [given]]


def _matches(given: object) -> list[Any]:
    if not isinstance(given, str | os.PathLike) or os.path.lexists(given):
        return []
    return _inputs_among(map(Path, glob.glob(os.fspath(given), recursive=True))).inputs  # noqa: PTH207


def paths_among(inputs: object) -> list[str]:
    return [os.fspath(given) for given in listed(inputs) if isinstance(given, str | os.PathLike)]


def text_of(data: bytes, file: object) -> str:
    """Decode an input that is no log. A byte that is not UTF-8 becomes a lone surrogate of its own."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:64]:
        raise InputError("this is UTF-16 or a binary file; save it as UTF-8", file)
    return data.decode("utf-8-sig", errors="surrogateescape")


def read_text(path: str | Path, what: str) -> str:
    """With any line ending as LF, and no colours. `what` names the input in a message, as in "the schema"."""
    try:
        return re.sub(COLOUR, "", io.StringIO(text_of(Path(path).read_bytes(), path), newline=None).read())
    except OSError as error:
        raise InputError(f"cannot read {what}: {error.strerror}", path) from error


class Listing(NamedTuple):
    inputs: list[Path]
    labelled: list[Path]  # outputs of `segment` that were left out


def list_folder(folder: Path) -> Listing:
    """The visible files under a folder."""
    paths = folder.rglob("*")
    return _inputs_among(path for path in paths if not any(part[0] in "._" for part in path.relative_to(folder).parts))


def _inputs_among(paths: Iterable[Path]) -> Listing:
    """By name, with numbers in their natural order. Our outputs are no inputs, but for `segment`'s if all are."""
    by_name = sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    kinds = {path: output_kind(path) for path in by_name if path.is_file()}
    logs, labelled = ([path for path in kinds if kinds[path] is kind] for kind in (None, OutputKind.QUERIES))
    return Listing(logs, labelled) if logs else Listing(labelled, [])


class _Access(NamedTuple):
    """What a file lets its group and everyone else do, each as one digit of a mode."""

    group_id: int
    group: int
    others: int

    @staticmethod
    def of(status: os.stat_result) -> "_Access":
        group, others = status.st_mode >> 3, status.st_mode
        if stat.S_ISDIR(status.st_mode):  # whoever may enter it is left to its files
            return _Access(status.st_gid, _READ_WRITE * (group & 1), _READ_WRITE * (others & 1))
        return _Access(status.st_gid, group & 7, others & 7) if stat.S_ISREG(status.st_mode) else _OWNER_ONLY

    def limit(self, group_id: int) -> int:
        """The most open mode that lets no one else into a file of that group."""
        group, others = (self.group, self.others) if group_id == self.group_id else (self.group & self.others,) * 2
        return stat.S_IRWXU | group << 3 | others


_OWNER_ONLY = _Access(-1, 0, 0)


@dataclass(eq=False)
class Origin:
    """The files that a result is made from, and who could read them. With none, the umask alone limits an output."""

    files: set[Path] = field(default_factory=set)
    limits: set[_Access] = field(default_factory=set)
    folders: dict[Path, _Access] = field(default_factory=dict)  # above the files; they limit an output outside them

    @staticmethod
    def of(*inputs: object) -> "Origin":
        """Each input is a path, an origin, None or a list of them. Anything else, such as a frame, may be private."""
        origin = Origin()
        for given in (given for some in inputs for given in listed(some) if given is not None):
            if isinstance(given, str | os.PathLike):
                with suppress(OSError):  # its reader will say what is wrong
                    origin._add(given)
            else:
                other = given if isinstance(given, Origin) else UNKNOWN
                origin.files |= other.files
                origin.limits |= other.limits
                origin.folders |= other.folders
        return origin

    def has(self, target: Path) -> bool:
        return target.exists() and any(file.exists() and file.samefile(target) for file in self.files)

    def limit(self, target: Path, group_id: int) -> int:
        """The most open mode for a file of that group at this resolved path."""
        mode, shared = 0o777, set(target.parents)
        for access in self.limits.union(access for folder, access in self.folders.items() if folder not in shared):
            mode &= access.limit(group_id)
        return mode

    def _add(self, given: "str | os.PathLike[str]") -> None:
        path = Path("/dev/stdin" if os.fspath(given) == "-" else given)
        self.limits.add(_Access.of(path.stat()))
        if path.is_dir():
            # An empty file has nothing to lose, and an output without records is one.
            for file in list_folder(path).inputs:
                with suppress(OSError):
                    if file.stat().st_size:
                        self._add(file)
        elif path.is_file():
            self.files.add(path := path.resolve())
            self.folders |= {folder: _Access.of(folder.stat()) for folder in path.parents if folder not in self.folders}


UNKNOWN = Origin(limits={_OWNER_ONLY})


def check_writable(path: str | Path, origin: Origin = UNKNOWN) -> None:
    """Refuse now what would fail later, or would replace an input. A model or a baseline may be updated."""
    target = Path(os.path.realpath(path))
    if origin.has(target) and output_kind(target) not in (OutputKind.MODEL, OutputKind.BASELINE):
        raise InputError(_IS_INPUT, path)
    if not target.parent.is_dir():
        raise InputError("cannot write: its folder does not exist", path)
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"cannot write: it is {'a folder' if target.is_dir() else 'no regular file'}", path)
    if not os.access(target.parent, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError("cannot write: permission denied", path)


@contextmanager
def replacing(path: str | Path, origin: Origin = UNKNOWN) -> Iterator[Path]:
    """Yield a draft path to write to. It replaces `path` only if the block succeeds."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        check_writable(path, origin)
        _create(draft, target, origin)
        yield draft
        if origin.has(target) and output_kind(draft) is not output_kind(target):
            raise InputError(_IS_INPUT, path)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror or error}", path) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _create(draft: Path, target: Path, origin: Origin) -> None:
    """A trial file shows the group that the draft will get. Narrowing a mode later would not close an opened file."""
    draft.unlink(missing_ok=True)
    draft.touch(exist_ok=False)
    trial = draft.stat()
    draft.unlink()
    mode = trial.st_mode
    if target.exists():
        replaced = target.stat()
        mode = replaced.st_mode & _Access.of(replaced).limit(trial.st_gid)
    draft.touch(0o600, exist_ok=False)
    with suppress(PermissionError):  # some file systems have no modes
        draft.chmod(mode & origin.limit(target, trial.st_gid))
