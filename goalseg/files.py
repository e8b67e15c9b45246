"""Writing a file so that a reader sees the old content or the new, never a part."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from goalseg.errors import InputError


def listed(inputs: object) -> list[Any]:
    """One input, or several, as a list."""
    return list(inputs) if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]


def paths_among(inputs: object) -> list[str]:
    return [os.fspath(given) for given in listed(inputs) if isinstance(given, str | os.PathLike)]


def check_writable(path: str | Path, inputs: object = ()) -> None:
    """Refuse now what would fail after all the work, or would replace one of the `inputs`: a path, or a list."""
    target = Path(path).resolve()
    if any(Path(given).resolve() == target for given in paths_among(inputs)):
        raise InputError("cannot write: it is also an input", path)
    if not target.parent.is_dir():
        raise InputError("cannot write: its folder does not exist", path)
    if target.is_dir():
        raise InputError("cannot write: it is a folder", path)
    if not os.access(target.parent, os.W_OK | os.X_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError("cannot write: permission denied", path)


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a draft path to write to. It replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror or error}", path) from error
    finally:
        if draft.exists():
            draft.unlink()
