"""Results that take minutes are kept under build/ until the code that makes them changes."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from generators.shared import BUILD, ROOT
from goalseg.files import Origin, replacing

_ENGINE = ("goalseg/features", "goalseg/crf", "goalseg/segmentation/untangling")


def kept_file(name: str, maker: str | None, write: Callable[[Path], object]) -> Path:
    """`maker` is the source file that, with the features and the CRF, decides the content; None if none does."""
    path = BUILD / (_fingerprint(maker) if maker else "logs") / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, Origin()) as draft:
            write(draft)
    return path


@cache
def _fingerprint(maker: str) -> str:
    files = [ROOT / maker, *sorted(file for folder in _ENGINE for file in (ROOT / folder).glob("*.py"))]
    return f"{Path(maker).stem}-{hashlib.sha256(b''.join(file.read_bytes() for file in files)).hexdigest()[:12]}"
