"""However a log's files are rotated, and whenever `watch` is stopped, each query gets exactly one `final`."""

import gzip
import logging
import lzma
import os
import shutil
import tarfile
from types import SimpleNamespace

import msgspec
import pytest

import goalseg
from experiments.restarts import servers, watched
from experiments.restarts.servers import ROTATIONS, SERVERS, csvlog, general, json_line, stderr
from experiments.restarts.trials import distinct, run_trial, run_with_processes
from generators.shared import ROOT
from goalseg.logs import ReadOptions
from goalseg.segmentation.live import tail
from goalseg.segmentation.live.following import choosing, follower, log_file
from goalseg.segmentation.live.following.follower import Follower
from goalseg.segmentation.live.following.ledger import LedgerState
from goalseg.watching.watcher import Watcher

BANNER = SERVERS["general"][0][1]


class Stepped:
    """A watcher in this process, which works only when told to. Its clock moves only as it sleeps."""

    def __init__(self, monkeypatch, caplog):
        self.events, self.numbers, self._caplog = [], {}, caplog
        self._slept, self._first_seen = 0.0, {}
        clock = SimpleNamespace(sleep=self._sleep, monotonic=lambda: 1000 + self._slept)
        for module in (follower, choosing):
            monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr("goalseg.watching.watcher._WORK_A_SAVE", 0)
        monkeypatch.setattr(log_file.LogFile, "age", property(lambda file: self._age(file.status)))
        monkeypatch.setattr(tail, "CHUNK", watched.CHUNK)
        monkeypatch.setattr(goalseg.Stream, "push_table", watched.telling(self.numbers.__setitem__))

    def _sleep(self, seconds):
        self._slept += seconds

    def _age(self, status):
        return self._slept - self._first_seen.setdefault((status.st_ino, status.st_size), self._slept)

    @property
    def notes(self):
        return [record.getMessage() for record in self._caplog.records if record.levelno >= logging.WARNING]

    @property
    def finals(self):
        return [self.numbers.get(event["index"]) for event in distinct(self.events) if event["event"] == "final"]

    def start(self, log, checkpoint, follow=True, **options):
        settings = {"window": 50, "idle": 1800, "lateness": 1, "warm": None}
        self.watcher = Watcher(log, options | settings | {"follow": follow, "checkpoint": checkpoint})
        self._steps = self.watcher.steps()
        self._take(2)

    def work(self, amount):
        self._take(round(amount * 8))

    def catch_up(self, count=float("inf")):
        stalled = 0
        while stalled < 60 and len(self.numbers) < count:
            before = len(self.numbers)
            self._take(1)
            stalled = 0 if len(self.numbers) > before else stalled + 1

    def end(self, *, kill=False):
        if kill:
            next(self._steps)  # it dies between saving a step's events and writing them
            self.watcher._input._close_file()
        else:
            self.watcher.stop()
            self._take(100)

    def run(self, log, checkpoint, **options):
        self.start(log, checkpoint, **options)
        self.catch_up()
        self.end()

    def _take(self, steps):
        for _, step in zip(range(steps), self._steps, strict=False):
            self.events += msgspec.to_builtins(step.events)


@pytest.fixture
def watch(monkeypatch, caplog):
    return Stepped(monkeypatch, caplog)


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def append(path, numbers, record=stderr, start=""):
    with path.open("a") as file:
        file.write(start + "".join(map(record, numbers)))
    return path


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize(("seed", "rotation"), list(enumerate(ROTATIONS)))
def test_random_stops_kills_and_rotations(watch, logs, seed, rotation):
    server = list(SERVERS)[(seed + 2) % len(SERVERS)]
    outcome = run_trial(watch, logs, server, rotation, 16, seed)
    assert (outcome.lost, outcome.repeated, outcome.notes) == (0, 0, [])
    if not rotation.startswith("weekdays"):  # their files may hold two weeks, or be known by their age alone
        assert list(watch.numbers.values()) == list(range(outcome.queries))


def test_the_same_with_the_command_and_real_signals(logs):
    outcome = run_with_processes(logs, "stderr and csvlog", "numbered", 8, seed=1)
    assert (outcome.lost, outcome.repeated, outcome.notes) == (0, 0, []) and len(outcome.actions) == 4


@pytest.mark.parametrize("record", [json_line, stderr])
def test_a_stop_after_every_step_of_catching_up_on_nine_files(watch, logs, state, record, monkeypatch):
    monkeypatch.setattr(tail, "CHUNK", 1000)
    append(logs / "0.log", range(10), record)
    watch.run(logs, state)
    for number in range(1, 10):
        append(logs / f"{number}.log", range(10 * number, 10 * number + 10), record)
    for steps in range(60):
        if len(watch.numbers) < 99:
            watch.start(logs, state)
            watch._take(steps % 4)
            watch.end()
    watch.run(logs, state)
    assert sorted(watch.finals) == list(range(100)) and not watch.notes


@pytest.mark.parametrize("is_followed", [True, False])
def test_a_log_that_was_compressed_meanwhile_keeps_its_tail(watch, logs, state, is_followed):
    log = append(logs / "app.log", range(10))
    append(logs / "app.log.1", range(100, 103))
    append(logs / "app-other.log", range(200, 203))
    watch.run(log, state, follow=is_followed)
    compress((logs / "app.log.1").rename(logs / "app.log.3"))
    compress(append(log, range(10, 15)).rename(logs / "app.log.2"))
    compress(append(logs / "app.log.1", range(15, 20)))
    append(logs / "app-other.log", range(203, 206))
    append(log, range(20, 25))
    watch.run(log, state, follow=is_followed)
    assert sorted(watch.finals) == list(range(25)) and not watch.notes


def test_weekday_names_start_at_the_newest_and_are_read_again_when_reused(watch, logs, state):
    days = ["Sat", "Sun", "Wed", "Thu", "Fri"]
    for at, day in reversed(list(enumerate(days))):  # written out of order, as a copy would be
        append(logs / f"postgresql-{day}.log", range(10 * at, 10 * at + 10))
    watch.start(logs, state)
    for at, day in enumerate(days * 2, len(days)):
        watch.catch_up(10 * at - 40)
        (logs / f"postgresql-{day}.log").write_text("".join(map(stderr, range(10 * at, 10 * at + 10))))
    watch.catch_up()
    watch.end()
    assert sorted(watch.finals) == list(range(40, 150)) and not watch.notes


@pytest.mark.parametrize("lines", [0, 3, 1400])
def test_files_that_share_their_first_lines_are_told_apart(watch, logs, state, lines, monkeypatch):
    monkeypatch.setattr(tail, "CHUNK", 50_000)
    start = BANNER + "\t\t    9 Connect\tapp@localhost on shop using Socket\n" * lines
    append(logs / "a.log", range(10), general, start)
    watch.run(logs, state)
    append(logs / "b.log", range(10, 11), general, start)
    append(logs / "c.log", range(11, 40), general, start)
    watch.run(logs, state)
    assert sorted(watch.finals) == list(range(40))


@pytest.mark.parametrize("is_renamed", [True, False])
def test_without_times_a_new_file_may_repeat_the_old_one(watch, logs, state, is_renamed):
    log = append(logs / "app.jsonl", [1, 1, 1], json_line)
    watch.start(log, state)
    for size in (2, 1):
        watch.catch_up()
        log.rename(logs / f"app.jsonl.{size}") if is_renamed else log.write_text("")
        append(log, [1] * size, json_line)
    watch.catch_up()
    watch.end()
    assert watch.finals == [1] * 6


def test_late_lines_in_an_old_file_and_a_last_line_without_its_end_are_read(watch, logs, state):
    log = append(logs / "app.jsonl", range(3), json_line)
    watch.start(log, state)
    watch.catch_up()
    old = append(log.rename(logs / "app.jsonl.1"), [3], lambda number: json_line(number).strip())
    append(log, range(4, 6), json_line)
    watch.catch_up()
    append(old, [6], json_line, "\n")
    watch.catch_up()
    watch.end()
    assert sorted(watch.finals) == list(range(7))


def test_each_table_has_its_own_header_or_the_last_one(watch, logs, state):
    log = append(logs / "app.csv", range(3), servers.csv_row, "time,dialect,sql\n")
    watch.run(log, state)
    append(log.rename(logs / "app.csv.2"), [3], servers.csv_row)
    append(logs / "app.csv.1", [4], lambda number: f'"SELECT a WHERE id = {number} ORDER BY a";ann\n', "sql;user\n")
    append(log, [5], lambda number: f'"SELECT a WHERE id = {number} ORDER BY a";bob\n')
    watch.run(log, state)
    assert sorted(watch.finals) == list(range(6))


def test_a_server_that_changes_its_destinations_is_followed(watch, logs, state):
    watch.start(logs, state)
    for numbers, names in [
        (range(5), "log"),
        (range(5, 10), "log csv"),
        (range(10, 15), "csv"),
        (range(15, 20), "csv log"),
        (range(20, 25), "log"),
    ]:
        for name in names.split():
            append(logs / f"pg.{name}", numbers, {"log": stderr, "csv": csvlog}[name])
        watch.catch_up()
        assert len(watch.numbers) == numbers.stop
    watch.end()
    assert sorted(watch.finals) == list(range(25))


def test_a_server_that_writes_two_destinations_is_followed_in_one(logs, monkeypatch):
    """However slowly it is read, and though the reader's clock is behind while it waits for an outcome."""
    moments = iter(range(0, 10**6, 10))
    monkeypatch.setattr("time.monotonic", lambda: next(moments))
    follower = Follower(logs, LedgerState(format="csvlog"), ReadOptions(), follow=True)
    for number in range(1, 5):
        append(logs / "pg.log", [number])
        append(logs / "pg.csv", [number], csvlog)
        follower.ledger.look()
        follower.ledger.state.clock = number
        for content in filter(follower.chooser.is_followed, follower.ledger.holders):
            content.pass_over()
        assert follower.chooser.next() is None


def test_other_logs_and_outputs_in_the_folder_are_left_out_and_counted(watch, logs):
    slow = "# Time: 2031-01-01T00:00:00Z\n# Query_time: 11.0 Lock_time: 0\nSET timestamp=1;\nSELECT sleep(11);\n"
    log = append(logs / "mysql.log", range(5), general, BANNER)
    append(logs / "mysql-slow.log", [], start=BANNER + slow)
    (logs / "README").write_text("Logs of the shop\n")
    goalseg.segment_to(log, logs / "queries.jsonl")
    watch.start(logs, logs / "state")
    for number in range(5, 8):
        append(log, [number], general)
        append(logs / "mysql-slow.log", [], start=slow)
        watch.catch_up()
        append(logs / "events.jsonl", watch.events, lambda event: msgspec.json.encode(event).decode() + "\n")
    watch.end()
    assert sorted(watch.finals) == list(range(8))
    assert "Files left out as no mysql-general log" in watch.watcher.account.notes[-1]


def test_what_was_deleted_unread_is_said_once(watch, logs, state):
    append(logs / "1.log", range(5))
    watch.run(logs, state)
    append(logs / "1.log", range(5, 10)).unlink()
    append(logs / "2.log", range(10, 50))
    append(logs / "3.log", range(50, 55))
    append(logs / "4.log", range(55, 60))
    watch.start(logs, state)
    watch.catch_up(6)
    for name in ("2.log", "3.log"):  # the one that is open can still be read to its end
        (logs / name).unlink()
    watch.catch_up()
    watch.end()
    watch.run(logs, state)
    assert sorted(watch.finals) == [*range(5), *range(10, 50), *range(55, 60)]
    assert [note.partition(" was deleted")[0] for note in watch.notes] == [str(logs / "1.log"), str(logs / "3.log")]


def test_an_archive_that_is_cut_short_gives_what_it_has(watch, logs, state):
    append(logs / "1.log", range(5))
    watch.run(logs, state)
    data = gzip.compress("".join(map(stderr, range(5, 10))).encode())
    (logs / "2.log.gz").write_bytes(data[:-6])
    append(logs / os.fsdecode(b"3\xff.log"), range(10, 15))
    watch.run(logs, state)
    assert sorted(watch.finals) == list(range(15)) and ["damaged" in note for note in watch.notes] == [True]
    assert sum(event.event == "final" for event in goalseg.watch(logs / "2.log.gz")) == 5


def test_a_moved_folder_goes_on_and_another_log_starts_afresh(watch, logs, state, tmp_path):
    append(logs / "1.log", range(5))
    watch.run(logs, state)
    moved = shutil.copytree(logs, tmp_path / "moved")
    append(moved / "1.log", range(5, 10))
    watch.run(moved, state)
    append(tmp_path / "other.jsonl.1", range(100, 105), json_line)
    watch.run(append(tmp_path / "other.jsonl", range(10, 15), json_line), state)
    assert sorted(watch.finals) == list(range(15)) and watch.notes == [tail.NOT_THE_SAME]


def test_a_checkpoint_holds_no_password(watch, logs, state):
    secret = stderr(1).replace("SELECT a", "SELECT 'postgres://ann:hunter2-hunter2@db'")
    watch.start(append(logs / "app.log", range(2, 30), start=secret), state)
    for _ in range(12):
        append(logs / "app.log", [], start=secret.replace("00:00:00", "00:00:02"))
        watch._take(1)
        assert b"hunter2" not in state.read_bytes()
    watch.end()


@pytest.mark.parametrize(
    ("name", "record"),
    [("killed", stderr), ("banners", general), ("between", stderr), ("between-without-times", json_line)],
)
def test_a_checkpoint_of_version_1_goes_on(watch, tmp_path, name, record):
    """That version followed `logs` from query 10, and ended after query 29: in the second file, or just after it."""
    with tarfile.open(ROOT / "tests/fixtures/checkpoints-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    logs, state = tmp_path / name / "logs", tmp_path / name / "state"
    watch.events += map(msgspec.json.decode, (tmp_path / name / "events.jsonl").read_bytes().splitlines())
    last = max(logs.iterdir())
    if not name.startswith("between"):
        compress(append(last, range(30, 40), record))
        append(last.with_stem("app-3"), range(40, 50), record, BANNER if record is general else "")
    watch.run(logs, state)
    append(last.with_stem("app-5"), range(50, 55), record)
    watch.run(logs, state)
    assert watch.numbers == {index: index + 10 for index in range(20, 45)} and not watch.notes
    assert sorted(event["index"] for event in distinct(watch.events) if event["event"] == "final") == list(range(45))


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("xz", lzma.compress)])
def test_an_archive_that_is_named_is_read_once_under_a_checkpoint(logs, state, suffix, compress):
    archive = logs / f"app.log.{suffix}"
    archive.write_bytes(compress("".join(map(stderr, range(5))).encode()))
    runs = [[event.event for event in goalseg.watch(archive, checkpoint=state)] for _ in range(2)]
    assert [events.count("final") for events in runs] == [5, 0]
