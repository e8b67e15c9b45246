"""Where the public data sets are. They are read in place and are not part of the project."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("GOALSEG_SHARED", ROOT.parent / "shared"))
BUILD = ROOT / "build"
