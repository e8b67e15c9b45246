import gzip
import json
import random
from collections import Counter

import msgspec
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.profiling import is_settled, true_clusters, window_silhouette
from generators.documents import CHANGE_BEGINS, STREAMS, documents
from goalseg import InputError
from goalseg.cli import app
from goalseg.profiling.coreset import Coreset, bucket_ids
from goalseg.profiling.documents import key_paths
from goalseg.profiling.pipeline import panes_of, profile
from goalseg.profiling.profiler import Profiler, ProfilerState
from goalseg.profiling.rules import Reviser
from goalseg.profiling.summaries import Summary, as_points, distances_between

SCHEMAS = st.frozensets(st.sampled_from("abcdefgh"))


def summary_of(schemas):
    total = Summary()
    for schema in schemas:
        total.add(Summary.of(schema))
    return total


def noisy(prefix, times, rng, attributes=10):
    return [{f"{prefix}{at}" for at in range(attributes) if rng.random() < 0.9} for _ in range(times)]


def run(schemas, **sizes):
    return list(panes_of(schemas, Profiler(**sizes)))


@given(st.lists(st.lists(SCHEMAS, min_size=1), min_size=2, max_size=4))
def test_distance_is_weighted_jaccard(groups):
    found = distances_between(as_points([summary_of(group) for group in groups])[0])
    shares = [np.mean([[name in schema for name in "abcdefgh"] for schema in group], axis=0) for group in groups]
    for row, first in zip(found, shares, strict=True):
        for distance, second in zip(row, shares, strict=True):
            either = np.maximum(first, second).sum()
            assert distance == pytest.approx(1 - np.minimum(first, second).sum() / either if either else 0, abs=1e-9)


@given(st.lists(st.lists(SCHEMAS, min_size=1, max_size=30), min_size=1, max_size=6))
def test_coreset_is_small_and_adds_up_to_its_window(panes):
    coreset = Coreset(size=3, hashes=15)
    for number, pane in enumerate(panes):
        coreset.expire(number - 2)
        coreset.insert(number, [tuple(sorted(schema)) for schema in pane])
        window = [schema for recent in panes[max(number - 1, 0) : number + 1] for schema in recent]
        totals = [bucket.total for bucket in coreset.buckets.values()]
        assert len(totals) <= 6
        assert sum(total.size for total in totals) == len(window)
        assert sum((Counter(total.counts) for total in totals), Counter()) == Counter(n for s in window for n in s)


def test_bucket_ids_collide_as_minhash_predicts():
    names = [[f"{trial}.{at}" for at in range(10)] for trial in range(2000)]
    whole, most = (bucket_ids([tuple(own[:kept]) for own in names], 3) for kept in (10, 8))
    assert np.equal(whole, most).mean() == pytest.approx(0.8**3, abs=0.04)


@pytest.mark.parametrize("stream", STREAMS)
def test_the_papers_streams(stream):
    schemas = [frozenset(document) for document in documents(stream, seed=11)]
    profiler, changes = Profiler(), []
    for pane in panes_of(schemas, profiler):
        changes += [(pane.pane, change.kind) for change in pane.changes]
        if is_settled(stream, pane):
            assert len(pane.clusters) == true_clusters(stream, pane)
    centroids = [track.centroid for track in profiler.state.tracker.tracks]
    assert pane.silhouette == pytest.approx(window_silhouette(schemas[-2000:], centroids), abs=0.01)
    assert STREAMS[stream].change in {kind for _, kind in changes} if stream != "static" else not changes
    assert all(number >= CHANGE_BEGINS for number, _ in changes)


def test_rules_split_and_merge_without_starting_afresh():
    rng = random.Random(0)
    summaries = [Summary.of(schema) for prefix in "abcd" for schema in noisy(prefix, 40, rng)]
    truth = np.repeat(range(4), 40)
    lumped, halved = np.minimum(truth, 2), np.where((truth == 0) & (np.arange(160) % 2 == 0), 4, truth)
    for labels in (lumped, halved):
        found, afresh = Reviser(summaries, 20, np.random.default_rng(0)).revise(labels, floor=0)
        assert not afresh
        assert len(set(zip(truth, found.labels, strict=True))) == len(found.sizes) == 4


def test_ids_last_and_changes_name_their_attributes():
    web, sensor, mail = {"url", "time"}, {"celsius", "device"}, {"to", "subject"}
    panes = run([web, sensor] * 10 + [web, mail] * 15, window=20, period=10)
    assert len({c.id for pane in panes for c in pane.clusters if set(c.attributes) == web}) == 1
    changes = [(pane.pane, change.kind, set(change.attributes)) for pane in panes for change in pane.changes]
    assert changes == [(2, "appeared", mail), (3, "faded", sensor)]


def test_a_slide_says_what_was_gained_and_lost():
    before, after = {"a", "b", "c", "old"}, {"a", "b", "c", "new"}
    ((change,),) = [pane.changes for pane in run([before] * 100 + [after] * 100, window=100, period=100)][1:]
    assert (change.kind, change.gained, change.lost) == ("slid", ["new"], ["old"])


@pytest.mark.parametrize("schemas", [[{"a", "b"}] * 450, [set()] * 450, noisy("a", 2450, random.Random(0))])
def test_one_kind_is_one_cluster_up_to_the_short_last_pane(schemas):
    panes = run(schemas)
    assert {len(pane.clusters) for pane in panes} == {1}
    assert not any(pane.changes for pane in panes)
    assert panes[-1].seen == len(schemas)
    assert panes[-1].silhouette > 0.8


def test_nothing_fades_because_the_stream_ended():
    assert not run([{"a"}, {"b"}] * 10 + [{"a"}], window=10, period=10)[-1].changes


@settings(max_examples=40)
@given(st.lists(SCHEMAS, min_size=1, max_size=80), st.integers(0, 80))
def test_a_checkpoint_changes_nothing(schemas, cut):
    sizes = {"window": 15, "period": 5, "buckets": 3}
    first = Profiler(**sizes)
    panes = list(filter(None, map(first.update, schemas[:cut])))
    state = msgspec.json.decode(msgspec.json.encode(first.state), type=ProfilerState)
    panes += panes_of(schemas[cut:], Profiler.resume(state))
    assert panes == run(schemas, **sizes)
    assert all(-1 <= pane.silhouette <= 1 and pane.size <= 15 for pane in panes)


def test_state_stays_flat_while_the_vocabulary_grows():
    schemas = ([*document, f"key{number:06}"] for number, document in enumerate(documents("static", panes=60)))
    profiler = Profiler()
    sizes = [len(msgspec.json.encode(profiler.state)) for _ in panes_of(schemas, profiler)]
    assert max(sizes[40:]) < 1.1 * max(sizes[10:30])


def test_key_paths():
    document = {"a": {"b": None, "c": {}}, "list": [[{"x": 1}], 2], "none": [], "\ud800": 1}
    assert key_paths(document) == {"a.b", "a.c", "list.x", "list", "none", "\\ud800"}


DOCUMENTS = [{"é": 1, "b": {"c": [2]}}, {"data": [{"x": 1}]}] * 3
LINES = "".join(json.dumps(document, ensure_ascii=False) + "\n" for document in DOCUMENTS)


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        gzip.compress(LINES.encode()),
        json.dumps(DOCUMENTS).encode(),
        json.dumps(DOCUMENTS, indent=2).encode(),
        "\n".join(json.dumps(document, indent=2) for document in DOCUMENTS).encode(),
    ],
    ids=["lines", "windows", "gzip", "list", "indented list", "indented documents"],
)
def test_files_are_read_however_they_were_saved(tmp_path, content):
    (tmp_path / "events").write_bytes(content)
    assert profile(tmp_path / "events", of="documents").equals(profile(DOCUMENTS, of="documents"))


@pytest.mark.parametrize(
    ("text", "account"),
    [
        ('{"a": 1}\n{"a": \n[1]\n' + "[" * 100_000 + '\n{"a": 2}', "3 (first at events:2)"),
        ('[\n  {"a": 1},\n  {\n    "a": oops,\n    "b":\n    {"c": 1}\n  },\n  {"a": 2}\n]', "1 (first at events:3)"),
    ],
    ids=["lines", "list"],
)
def test_malformed_documents_are_counted_and_skipped(tmp_path, monkeypatch, text, account):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events").write_text(text)
    result = CliRunner().invoke(app, ["profile", "events", "--of", "documents", "-o", "panes.jsonl"])
    assert account in result.stderr
    pane = json.loads((tmp_path / "panes.jsonl").read_text())
    assert [(cluster["size"], cluster["attributes"]) for cluster in pane["clusters"]] == [(2, ["a"])]


def test_keys_stay_text_in_the_terminal():
    result = CliRunner().invoke(app, ["profile", "-", "--of", "documents"], input='{"[red]\\u001b[2J": 1}')
    assert "[red]\ufffd[2J" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 10, "period": 3}, "multiple"),
        ({"period": 0}, "at least 1"),
        ({"dialect": "mysql"}, "for query logs"),
        ({}, "notes.txt:1: found no JSON object"),
    ],
)
def test_bad_input(tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("hello\n")
    with pytest.raises(InputError, match=message):
        profile(tmp_path / "notes.txt", of="documents", **arguments)


def test_goals_are_profiled_as_they_close():
    queries = pl.DataFrame(
        [
            ("slow", "10:00", "SELECT total FROM orders WHERE email = 'secret@example.com'"),
            ("quick", "10:01", "SELECT title FROM books"),
            ("idle", "10:02", "SELECT 1"),
            ("slow", "10:03", "UPDATE stock SET amount = 3"),
        ],
        ["trace", "time", "sql"],
        orient="row",
    ).with_columns(time="2024-01-01T" + pl.col("time") + ":00Z")
    panes = profile(queries, window=1, period=1)
    assert [set(clusters[0]["attributes"]) for clusters in panes["clusters"]] == [
        {"books", "books.title"},
        {"orders", "orders.total", "orders.email", "stock", "stock.amount"},
    ]
    assert panes["time"].dt.minute().to_list() == [1, 3]
