"""A log that is kept in compressed parts gives what one held whole does."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import goalseg
from generators.shared import ROOT
from goalseg.distinct import distinct, grouped
from goalseg.errors import InputError
from goalseg.features.records import QUERY
from goalseg.logs import Spool, spool, write_table
from goalseg.logs.line_format import piece_of
from goalseg.logs.spans import spans_of
from goalseg.segmentation.ordering import put_in_order
from goalseg.segmentation.pipeline import run

SAMPLE = ROOT / "data/sample.log"
BATCHES = [
    pl.DataFrame({"dialect": "mysql", "sql": [f"SELECT {n}" for n in range(12)], "size": range(12), "^a.*$": 1}),
    pl.DataFrame({"dialect": "tsql", "user": "ann", "sql": ["SELECT 'é'"] * 9, "size": 0.5, "tags": [["a", None]] * 9}),
]


@pytest.fixture
def small_parts(monkeypatch):
    def shrink():
        monkeypatch.setattr(spool, "PART_ROWS", 5)
        monkeypatch.setattr(spool, "_HELD_BYTES", 100)

    return shrink


def test_parts_of_unlike_columns_come_back_as_one_table(small_parts):
    small_parts()
    parts = Spool(BATCHES, may_spill=True)
    expected = pl.concat(BATCHES, how="diagonal_relaxed")[parts.columns]
    assert_frame_equal(parts.whole(), expected)
    rows = np.array([20, 0, 7, 7, 13, 1])
    assert_frame_equal(parts.gather(rows), expected[rows])
    assert_frame_equal(parts.select("user", "absent"), expected["user", "dialect"])
    lazy = parts.lazy(lambda part, _: part)
    for ask in (lambda table: table, lambda table: table.head(8).filter(pl.col("size") > 2).select("sql")):
        assert_frame_equal(ask(lazy).collect(), ask(expected))


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "json"])
@pytest.mark.parametrize("options", [{"explain": True}, {"by": "user,source"}])
def test_writing_in_parts_gives_the_same_file(small_parts, tmp_path, suffix, options):
    whole, in_parts = tmp_path / f"whole.{suffix}", tmp_path / f"parts.{suffix}"
    write_table(goalseg.segment(SAMPLE, **options), whole)
    small_parts()
    goalseg.segment_to(SAMPLE, in_parts, **options)
    read = pl.read_parquet if suffix == "parquet" else lambda path: pl.DataFrame({"text": path.read_text()})
    assert_frame_equal(read(in_parts), read(whole))


def test_chosen_rows_have_the_reasons_that_they_have_among_all():
    segmented, rows = run(ROOT / "data/apps/redmine/postgresql.log.xz", {}), np.arange(4700, 0, -131)
    assert_frame_equal(segmented.frame(explain=True, rows=rows), segmented.frame(explain=True)[rows])


@pytest.mark.parametrize(
    ("write", "name"), [("segment_to", "a.jsonl"), ("train", "a.json"), ("report", "a.html"), ("network", "a.html")]
)
def test_no_function_writes_over_its_input(tmp_path, write, name):
    (tmp_path / name).write_text('{"sql": "SELECT 1", "goal": 1}')
    with pytest.raises(InputError, match="also an input"):
        getattr(goalseg, write)([SAMPLE, str(tmp_path / name)], tmp_path / name)


def test_a_temporary_folder_that_cannot_be_written_is_named(small_parts, monkeypatch, tmp_path):
    small_parts()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"gone.*TMPDIR"):
        goalseg.segment(SAMPLE)


@given(st.lists(st.sampled_from([0, 1, 2, 2**63, 2**64 - 1]) | st.integers(0, 2**64 - 1), min_size=1))
def test_grouping_agrees_with_a_dictionary(keys):
    expected = {}
    for row, key in enumerate(keys):
        expected.setdefault(key, []).append(row)
    order, starts = grouped(distinct(np.array(keys, np.uint64)))
    assert [part.tolist() for part in np.split(order, starts[1:-1])] == list(expected.values())


@given(st.lists(st.none() | st.text("aé", max_size=20)))
def test_spans_that_repeat_come_back_as_they_were(texts):
    assert spans_of(pl.Series(texts * 2, dtype=pl.String)).column().to_list() == texts * 2


@given(st.text("a\n\x0b\tĊ", max_size=40))
def test_lines_are_found_where_python_finds_them(text):
    lines = piece_of(np.frombuffer(text.encode(), np.uint8)).lines().column().to_list()
    assert lines == (text.removesuffix("\n").split("\n") if text else [])


@given(st.permutations(range(9)))
def test_records_are_reordered_in_place(order):
    records = np.zeros(9, QUERY)
    records["start"], records["links"][:, -1] = range(9), range(9)
    put_in_order(records, np.array(order))
    assert records["start"].tolist() == records["links"][:, -1].tolist() == order
