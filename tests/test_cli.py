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


def test_help_loads_no_heavy_library():
    script = "import sys, goalseg.cli; print({'numba', 'numpy', 'polars', 'sqlglot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
