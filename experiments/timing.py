"""Timing whole processes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from goalseg.errors import InputError

GOALSEG = Path(sys.executable).with_name("goalseg")

# Linux starts a child's peak memory at its parent's, so a small process stands between us and the command.
_MEASURE = """
import json, resource, subprocess, sys, time
limit, command = json.loads(sys.argv[1])
started, status = time.perf_counter(), 0
try:
    status = subprocess.run(command, stdout=subprocess.DEVNULL, timeout=limit).returncode
    finished = True
except subprocess.TimeoutExpired:
    finished = False
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, finished]))
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak resident memory of its largest process
    finished: bool  # False if it was stopped at the limit


def cost_of(*command: object, repeats: int = 1, limit: float | None = None) -> Cost:
    """The median run by wall-clock time. A run is stopped after `limit` seconds."""
    return sorted(_run([str(part) for part in command], limit) for _ in range(repeats))[repeats // 2]


def _run(command: list[str], limit: float | None) -> Cost:
    if not shutil.which(command[0]):
        raise InputError(f"this benchmark needs {command[0]} on the PATH")
    measuring = [sys.executable, "-S", "-c", _MEASURE, json.dumps([limit, command])]
    run = subprocess.run(measuring, capture_output=True, text=True, errors="replace", check=False)
    if run.returncode:
        raise InputError(f"{' '.join(command)} failed: {run.stderr[-500:]}")
    return Cost(*json.loads(run.stdout))
