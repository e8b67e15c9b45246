"""One trial: a server writes and rotates its log while `watch` is stopped, killed and started again."""

import json
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from experiments.restarts.servers import KEEPING_THE_NAME, SERVERS, Destination
from generators.shared import ROOT
from goalseg.errors import GoalsegError

_PATIENCE = 180  # seconds; the first start may have to compile
_STALLED = 15
ACTIONS = ("stop", "kill", "rotation", "compression")


class Watch(Protocol):
    """Runs of `watch`, one after the other."""

    @property
    def events(self) -> list[dict[str, Any]]: ...
    @property
    def numbers(self) -> dict[int, int]:
        """Of the queries, by index."""

    @property
    def notes(self) -> list[str]: ...
    def start(self, log: Path, checkpoint: Path) -> None: ...
    def work(self, amount: float) -> None:
        """Let it go on for a moment, whose length is from 0 to 1."""

    def catch_up(self, count: int) -> None:
        """Wait until it has labelled this many queries, or has stalled."""

    def end(self, *, kill: bool) -> None: ...


class Outcome(NamedTuple):
    actions: Counter[str]
    queries: int
    lost: int
    repeated: int  # or cut short
    notes: list[str]


def run_trial(watch: Watch, folder: Path, server: str, rotation: str, actions: int, seed: int) -> Outcome:
    chance, done = random.Random(seed), Counter[str]()
    destinations = [Destination(folder, *destination, rotation) for destination in SERVERS[server]]
    log = destinations[-1].path if rotation in KEEPING_THE_NAME and chance.random() < 0.5 else folder
    written, is_up = 0, True

    def more(most: int) -> range:
        nonlocal written
        written += (size := chance.randint(0, most))
        return range(written - size, written)

    def between() -> None:
        if is_up and chance.random() < 0.5:
            watch.work(chance.random())

    def write(numbers: range, hold_back: int = 0) -> None:
        for destination in destinations:
            destination.write(numbers, hold_back=hold_back)

    write(range(written := 3))
    watch.start(log, folder / "state")
    watch.catch_up(written)
    for action in chance.choices(ACTIONS, (3, 2, 6, 2), k=actions):
        if not is_up and (action in ("stop", "kill") or chance.random() < 0.15):
            watch.start(log, folder / "state")
            is_up = True
        write(more(chance.choice((0, 3, 30, 300))), chance.choice((0, 0, 20, 70)))
        between()
        write(range(0))
        done[action] += 1
        if action in ("stop", "kill"):
            watch.work(chance.random())
            watch.end(kill=action == "kill")
            is_up = False
            continue
        late = more(2) if action == "rotation" else range(0)
        for destination in destinations:
            destination.rotate(late, between) if action == "rotation" else destination.compress(chance, between)
    if not is_up:
        watch.start(log, folder / "state")
    watch.catch_up(written)
    for _ in range(5):  # for any repeat to show
        watch.work(1)
    watch.end(kill=False)
    for destination in destinations:
        destination.close()
    finals = Counter(watch.numbers[event["index"]] for event in distinct(watch.events) if event["event"] == "final")
    found = finals.keys() & range(written)
    return Outcome(done, written, written - len(found), finals.total() - len(found), watch.notes)


def distinct(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each event once, as a consumer would keep them."""
    kept: dict[int, dict[str, Any]] = {}
    for event in events:
        if kept.setdefault(event["sequence"], event) != event or event["sequence"] >= len(kept):
            raise GoalsegError(f"event {event['sequence']} has changed, or the one before it is missing")
    return list(kept.values())


class Processes:
    """The command. Its output goes into the log's folder."""

    def __init__(self) -> None:
        self._outputs: list[Path] = []

    @property
    def events(self) -> list[dict[str, Any]]:
        return [json.loads(line) for output in self._outputs for line in output.read_bytes().split(b"\n")[:-1]]

    @property
    def numbers(self) -> dict[int, int]:
        return {int(index): int(number) for index, number in re.findall(r"took (\d+) (-?\d+)\n", self._said())}

    @property
    def notes(self) -> list[str]:
        return re.findall(r".*(?:deleted|damaged|cannot read|Unreadable|Traceback).*", self._said())

    def start(self, log: Path, checkpoint: Path) -> None:
        self._outputs.append(output := checkpoint.with_name(f"events{len(self._outputs)}.jsonl"))
        command = [sys.executable, "-m", "experiments.restarts.watched", "watch", "--follow", str(log)]
        saved = _version(checkpoint)
        with output.open("wb") as out, output.with_name(f".{output.name}").open("wb") as err:
            self.process = subprocess.Popen([*command, f"--checkpoint={checkpoint}"], stdout=out, stderr=err, cwd=ROOT)
        deadline = time.monotonic() + _PATIENCE
        while _version(checkpoint) == saved:  # it saves before it reads
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise GoalsegError(f"watch did not start: {self._said()[-2000:]}")
            time.sleep(0.01)

    def work(self, amount: float) -> None:
        time.sleep(amount**2 * 0.6)

    def catch_up(self, count: int) -> None:
        labelled, deadline = 0, time.monotonic() + _PATIENCE
        while labelled < count and time.monotonic() < deadline and self.process.poll() is None:
            time.sleep(0.1)
            now = len({event["index"] for event in self.events})
            labelled, deadline = now, time.monotonic() + _STALLED if now > labelled else deadline

    def end(self, *, kill: bool) -> None:
        self.process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
        if self.process.wait(_PATIENCE) != (-signal.SIGKILL if kill else 0):
            raise GoalsegError(f"watch failed: {self._said()[-2000:]}")

    def _said(self) -> str:
        return "".join(output.with_name(f".{output.name}").read_text() for output in self._outputs)


def _version(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def run_with_processes(folder: Path, server: str, rotation: str, actions: int, seed: int) -> Outcome:
    watch = Processes()
    try:
        return run_trial(watch, folder, server, rotation, actions, seed)
    finally:
        watch.process.kill()
        watch.process.wait()
