"""Timing whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from goalseg.errors import InputError

GOALSEG = Path(sys.executable).with_name("goalseg")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident memory of its largest process


def cost_of(*command: object, repeats: int = 1) -> Cost:
    """The median run by wall-clock time."""
    return sorted(_run([str(part) for part in command]) for _ in range(repeats))[repeats // 2]


def _run(command: list[str]) -> Cost:
    with tempfile.TemporaryFile() as messages:
        started = time.perf_counter()
        try:
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=messages)
        except FileNotFoundError:
            raise InputError(f"this benchmark needs {command[0]} on the PATH") from None
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            messages.seek(0)
            raise InputError(f"{' '.join(command)} failed: {messages.read().decode(errors='replace')[-500:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)
