"""Which line of the application sent a query."""

import sys
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import FrameType

_LIBRARIES = (
    Path(__file__).parents[1],
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib", "scripts")),
)
_GENERATED = ("<string>", "<frozen ", "<sqlalchemy ")


def call_site(root: Path) -> str | None:
    """The nearest caller that is no library, as `shop/views.py:12`. A file under `root` is named from there."""
    for frame in callers():
        name = frame.f_code.co_filename
        if not is_library(name):
            return None if name.startswith("<") else f"{name_from(root, name)}:{frame.f_lineno}"
    return None


def callers() -> Iterator[FrameType]:
    """From the innermost out. An asynchronous engine runs in a greenlet, whose caller is in its parent."""
    frame: FrameType | None = sys._getframe(1)
    greenlet = sys.modules["greenlet"].getcurrent() if "greenlet" in sys.modules else None
    while frame:
        yield frame
        frame = frame.f_back
        if not frame and greenlet is not None and (greenlet := greenlet.parent) is not None:
            frame = greenlet.gr_frame


@lru_cache(maxsize=4096)
def name_from(root: Path, file: str) -> str:
    path = root / file
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


@lru_cache(maxsize=4096)
def is_library(name: str) -> bool:
    path = Path(name)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return name.startswith(_GENERATED) or is_installed or any(map(path.is_relative_to, _LIBRARIES))
