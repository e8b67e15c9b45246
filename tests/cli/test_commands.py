import os
import signal
import subprocess
import sys

import polars as pl
import pytest

import goalseg
from generators.shared import ROOT
from goalseg.cli import main

SAMPLE = str(ROOT / "data/sample.log")


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["goalseg", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_the_summary_shows_goals_and_the_account_goes_to_standard_error(command):
    status, out, err = command("segment", SAMPLE)
    assert status == 0
    assert out.count("Goal ") == 8 and "Recursion" in out and "Union" in out
    assert "Read 34 queries" in err and "unparsed: 0" in err


def test_the_file_holds_the_frame(command):
    assert command("segment", SAMPLE, "-o", "out.parquet")[:2] == (0, "")
    assert pl.read_parquet("out.parquet").equals(goalseg.segment(SAMPLE))


@pytest.mark.parametrize(
    ("content", "arguments", "problem"),
    [
        (b"", ["segment", "given"], "empty"),
        (b"", ["segment", "missing.log"], "missing.log"),
        (bytes(range(256)) * 9, ["segment", "given"], "binary"),
        (b"a,b\n1,2\n", ["segment", "given"], "sql"),
        (b'{"format":"goalseg-mo', ["segment", SAMPLE, "--model", "given"], "damaged"),
        (b"", ["segment", SAMPLE, "--schema", "given"], "CREATE TABLE"),
        (b"", ["segment", SAMPLE, "--dialect", "klingon"], "klingon"),
        (b"", ["segment", SAMPLE, "--by", "shoe"], "shoe"),
        (b"", ["train", "given"], "empty"),
        (b"", ["train", SAMPLE], "no query has a `goal`"),
        (b'{"sql":"SELECT 1","label":"Start"}\n', ["train", "given"], "'Start'"),
        (b"", ["evaluate", SAMPLE], "no query has a `goal`"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_the_output_alone(command, tmp_path, content, arguments, problem):
    (tmp_path / "given").write_bytes(content)
    (tmp_path / "out.json").write_text("before")
    status, out, err = command(*arguments, "-o", "out.json")
    assert (status, out, (tmp_path / "out.json").read_text()) == (2, "", "before")
    assert problem in err and len(err.splitlines()) == 1


def test_train_then_evaluate(command, tmp_path):
    truth = pl.read_ndjson(ROOT / "data/sample.truth.jsonl").select("goal", "label")
    goalseg.segment(SAMPLE).with_columns(truth).write_parquet("labelled.parquet")
    status, _, err = command("train", "labelled.parquet", "-o", "model.json")
    assert status == 0 and "adapting" in err and "round 1" in err
    assert "boundary F1        1.000" in command("evaluate", "labelled.parquet", "--model", "model.json")[1]


def test_text_from_a_log_stays_text_and_passwords_stay_out(command):
    texts = ["SELECT '\x1b[2J[bold]x' FROM t", "ALTER ROLE bob PASSWORD 'hunter2'", "FROB 'x' password = 'hunter2'"]
    pl.DataFrame({"sql": texts, "user": "\x1b]0;me\x07"}).write_ndjson("log.jsonl")
    _, out, err = command("segment", "log.jsonl", "--explain")
    assert "[bold]x" in out and "\x1b" not in out and "hunter2" not in out + err


def test_chatter_alone_makes_no_goal_in_the_summary(command):
    pl.DataFrame({"sql": ["SELECT 1", "SET a = 1", "SELECT a FROM t"], "user": ["pool", "pool", "ann"]}).write_csv(
        "log.csv"
    )
    out = command("segment", "log.csv")[1]
    assert "1 goal in 1 query" in out and "2 queries of driver chatter" in out


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["cluster", "log.csv", "-o", "./log.csv"], "also an input"),
        (["profile", "log.csv", "-o", "log.csv"], "also an input"),
        (["cluster", "log.csv", "-o", "a.csv", "--clusters", "a.csv"], "another output"),
        (["train", "log.csv", "-o", "absent/model.json"], "folder does not exist"),
        (["watch", "log.csv", "--period", "5"], "needs --profile"),
        (["watch", "."], "add --follow"),
        (["watch", "--follow", "log.gz"], "compressed"),
    ],
)
def test_a_slip_is_refused_before_any_work(command, tmp_path, arguments, problem):
    (tmp_path / "log.csv").write_text("sql,goal\nSELECT a FROM t,1\n")
    status, out, err = command(*arguments)
    assert (status, out, (tmp_path / "log.csv").read_text()) == (2, "", "sql,goal\nSELECT a FROM t,1\n")
    assert problem in err and len(err.splitlines()) == 1


def test_watch_names_a_column_that_never_came(command):
    err = command("watch", SAMPLE, "--by", "user,shoe")[2]
    assert "'shoe'" in err and "'user'" not in err


def test_evaluate_points_out_ids_that_users_share(command):
    pl.DataFrame({"sql": "SELECT a FROM t", "user": ["ann", "ann", "bo"], "goal": [1, 2, 1]}).write_csv("log.csv")
    assert "several users: 1." in command("evaluate", "log.csv")[1]


@pytest.mark.parametrize("name", ["segment", "watch"])
def test_a_closed_pipe_is_no_failed_gate(name):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([sys.executable, "-m", "goalseg", name, SAMPLE], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert run.returncode == 141 and b"Error" not in run.stderr


def test_help_loads_no_heavy_library():
    script = "import sys, goalseg.cli; print({'numba', 'numpy', 'polars', 'sqlglot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_segmenting_loads_none_of_the_libraries_that_are_slow_to_import(tmp_path):
    program = (
        f"import sys, goalseg; goalseg.segment({str(ROOT / 'data/sample.log')!r}); "
        "print(*(name for name in ('scipy.linalg', 'sklearn', 'networkx', 'pandas') if name in sys.modules))"
    )
    runs = [subprocess.run([sys.executable, "-c", program], capture_output=True, check=True) for _ in range(2)]
    assert runs[-1].stdout.strip() == b""  # the first may have had to compile


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_stopped_while_writing_leaves_nothing(tmp_path, stop):
    program = (
        "import os, time; from goalseg.cli import main; from goalseg.logs import writing; "
        f"writing._WRITERS['.csv'] = lambda *_: (os.kill(os.getpid(), {int(stop)}), time.sleep(60)); main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", program, "segment", SAMPLE, "-o", tmp_path / "a.csv"], capture_output=True
    )
    assert (run.returncode, list(tmp_path.iterdir())) == (128 + stop, [])
    assert b"Traceback" not in run.stderr
