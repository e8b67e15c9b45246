"""Run the recorded applications, which live outside the project's environment."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from generators.recording.harness import Operations
from generators.recording.postgres import HOST

WORKERS = Path(__file__).with_name("workers")


def run(command: Sequence[str | Path], directory: Path, **environment: str) -> str:
    return subprocess.check_output(command, cwd=directory, env=os.environ | environment, text=True)


@contextmanager
def service(command: Sequence[str | Path], directory: Path, port: int, **environment: str) -> Iterator[None]:
    """Keep a server running, from the moment that it listens on `port`. Its workers end with it."""
    with (
        tempfile.TemporaryFile("w+") as file,
        subprocess.Popen(
            command, cwd=directory, env=os.environ | environment, stdout=file, stderr=file, process_group=0
        ) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    file.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{file.read()}")
                time.sleep(0.2)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def worker(command: Sequence[str | Path], directory: Path, **environment: str) -> Iterator[Operations]:
    """The operations of a program that calls a library for us.

    It prints its kinds and their weights as one line of JSON, then does each kind that it reads and echoes it.
    """
    with subprocess.Popen(
        command,
        cwd=directory,
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        requests, answers = process.stdin, process.stdout
        assert requests and answers

        def call(kind: str) -> None:
            print(kind, file=requests, flush=True)
            if answers.readline().strip() != kind:
                raise RuntimeError(f"the worker failed at {kind}")

        try:
            yield {kind: (weight, partial(call, kind)) for kind, weight in json.loads(answers.readline()).items()}
        finally:
            process.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
