"""The optional parts, and how to add one that is missing."""

import re
import shlex
import sys
from importlib.util import find_spec

from goalseg.errors import InputError

# As in pyproject.toml. Each package is imported under its own name, with `_` for `-`.
EXTRAS = {
    "duckdb": ["duckdb>=1.2"],
    "keywords": ["nltk>=3.10", "rapidfuzz>=3", "textblob>=0.19"],
    "metrics": ["prometheus-client>=0.24"],
    "spark": ["pandas>=2.2", "pyspark>=4.3,<5"],
}


def require(extra: str, purpose: str) -> None:
    """Refuse to go on without an extra.

    The command names the extra's packages: `goalseg[extra]` would ask the index for a name that is not ours.
    """
    if not all(find_spec(re.split("[<>=]", package)[0].replace("-", "_")) for package in EXTRAS[extra]):
        command = shlex.join([sys.executable, "-m", "pip", "install", *EXTRAS[extra]])
        raise InputError(f"{purpose} needs the {extra} extra. Add it with: {command}")
