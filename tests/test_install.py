"""Extras, and where kernels are cached. `.ci/install` checks a whole installation."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib

import duckdb
import pytest

from generators.shared import ROOT
from goalseg.extras import EXTRAS

SAMPLE = ROOT / "data/sample.log"


def test_the_extras_are_those_of_the_package():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name: packages for name, packages in declared.items() if name != "dev"} == EXTRAS


@pytest.mark.parametrize(
    ("extra", "package", "arguments"),
    [
        ("duckdb", "duckdb", ["cluster", SAMPLE, "--of=queries", "--similarity=witness", "--database=shop.duckdb"]),
        ("keywords", "rapidfuzz", ["network", "searches.txt", "--of=keywords"]),
        ("spark", "pyspark", ["segment", SAMPLE, "--spark=local", "--output=out.csv"]),
    ],
)
def test_a_missing_extra_gives_the_command_that_adds_it(extra, package, arguments, tmp_path):
    duckdb.connect(tmp_path / "shop.duckdb").close()
    (tmp_path / "searches.txt").write_text("cheap flights\nairline tickets\n")
    program = f"import sys; sys.modules[{package!r}] = None; from goalseg.cli import main; main()"
    done = python(program, *arguments, cwd=tmp_path, PYTHONPATH=ROOT)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    command = shlex.split(done.stderr.partition("Add it with: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", *EXTRAS[extra]]


def python(program, *arguments, cwd, **environment):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | environment
    command = [sys.executable, "-B", "-c", program, *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def install(folder, answer):
    """A package with one kernel, which calls a function in another file."""
    for name in ("goalseg", "goalseg-0.1.0.dist-info"):
        (folder / name).mkdir(exist_ok=True)
    shutil.copy(ROOT / "goalseg/compiled.py", folder / "goalseg")
    for name, text in {
        "goalseg/__init__.py": "",
        "goalseg/inner.py": f"from goalseg.compiled import inlined, kernel\n@inlined\ndef inner(): return {answer}",
        "goalseg/outer.py": "from goalseg.inner import inner, kernel\n@kernel\ndef outer(): return inner()",
        "goalseg-0.1.0.dist-info/RECORD": f"goalseg/inner.py,sha256={answer}",
    }.items():
        (folder / name).write_text(text)


CALL = "from goalseg.outer import outer; print(outer(), len(outer.stats.cache_hits))"


def test_an_upgrade_does_not_run_the_old_release_from_the_cache(tmp_path):
    install(tmp_path, 1)
    assert [python(CALL, cwd=tmp_path).stdout for _ in range(2)] == ["1 0\n", "1 1\n"]
    install(tmp_path, 2)
    assert python(CALL, cwd=tmp_path).stdout == "2 0\n"


def test_kernels_run_where_no_folder_is_writable(tmp_path):
    install(tmp_path, 1)
    (blocked := tmp_path / "goalseg/__pycache__").touch()  # a file in the way stops root too
    done = python(CALL, cwd=tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked)
    assert done.stdout == "1 0\n" and done.stderr.count("NUMBA_CACHE_DIR") == 1
