"""Several files of one log, damaged files, and bytes that are not UTF-8."""

import bz2
import codecs
import gzip
import json
import lzma
import random
import zlib
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from goalseg.errors import InputError
from goalseg.logs import LineReader, ReadOptions, inputs, query_texts, read_log
from tests.logs.pieces import feed_in_pieces, rows_of

TEN = datetime(2024, 3, 1, 10, tzinfo=UTC)


def postgres(sql, at=0, pid=7, user="ann"):
    """`at` is in ms after ten o'clock."""
    stamp = TEN + timedelta(milliseconds=at)
    return f"{stamp:%F %T.%f} UTC [{pid}] {user}@shop LOG:  duration: 0.2 ms  statement: {sql}\n"


def mariadb(sql, at=0, command="Query"):
    return f"{TEN + timedelta(milliseconds=at):%y%m%d %T}\t     7 {command}\t{sql}\n"


def jsonl(sql, at=0, **more):
    return json.dumps({"sql": sql, "time": str(TEN + timedelta(milliseconds=at)), **more}) + "\n"


def traffic(write, count=60, step=100):
    return [write(f"SELECT {number}" if number % 3 else "COMMIT", number * step) for number in range(count)]


@pytest.fixture
def files(tmp_path):
    def write(contents):
        for name, lines in contents.items():
            data = lines if isinstance(lines, bytes) else "".join(lines).encode()
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") and data is not lines else data)
        return [tmp_path / name for name in contents]

    return write


@pytest.mark.parametrize("lines", [traffic(postgres), traffic(mariadb), traffic(jsonl), ["SELECT 1;\n"] * 3])
def test_one_file_twice(files, lines):
    name = "a.sql" if len(lines) == 3 else "a.log"
    plain, packed = files({name: lines, f"{name}.gz": lines})
    once = read_log(plain)
    for given in ([plain, plain], [plain, packed], plain.parent, [packed, plain.parent]):
        log = read_log(given)
        assert log.table.equals(once.table)
        assert log.account.lines()[0] == once.account.lines()[0]
        assert "given twice" in "".join(log.account.lines())


@pytest.mark.parametrize("step", [10, 700])
@pytest.mark.parametrize("write", [postgres, mariadb, jsonl])
def test_overlapping_files_give_the_whole_once(files, monkeypatch, write, step):
    monkeypatch.setattr(inputs, "CHUNK_SIZE", 3000)
    lines, chance = traffic(write, 90, step), random.Random(step)
    whole = read_log(files({"whole": lines})).table
    for overlap in (0, 6, 25):
        first, second = chance.randrange(10, 30), chance.randrange(40, 60)
        parts = files({"x": lines[: first + overlap], "y": lines[first : second + overlap], "z": lines[second:]})
        assert read_log(parts).table["time", "sql"].equals(whole["time", "sql"])
        assert sorted(read_log(parts[::-1]).table["time", "sql"].rows()) == sorted(whole["time", "sql"].rows())


@pytest.mark.parametrize("mode", ["min_duration", "both", "statement_all", "rds_prefix", "upstream_prefix_kolkata"])
def test_one_servers_envelopes_count_once(shared, mode):
    paths = [shared / "logs/recorded/postgres" / mode / name for name in ("stderr.log", "csvlog.csv", "jsonlog.json")]
    for given in (paths, paths[::-1]):
        log = read_log(given)
        assert (len(log.table), log.account.read, log.account.failed) == (56, 56, 10)
        assert "counted once: 112" in "".join(log.account.lines())


def test_a_slow_log_beside_the_general_one_keeps_its_durations(files):
    def slow(sql, at):
        header = "# User@Host: a[a] @ h []\n# Thread_id: 7  QC_hit: No\n# Query_time: 0.002\n"
        return f"{header}SET timestamp={TEN.timestamp() + at // 1000:.0f};\n{sql};\n"

    table = read_log(files({"general.log": traffic(mariadb), "slow.log": traffic(slow)[::2]})).table
    assert (len(table), table["duration_ms"].sum(), table["session"].n_unique()) == (60, 60, 1)


def test_files_cut_anywhere_among_a_querys_entries(shared, files):
    lines = (shared / "logs/recorded/postgres/min_duration/stderr.log").read_bytes().decode().split("\n")
    records = "\n".join(lines).replace("\n2027", "\n\x002027").split("\0")
    for start, stop in ((20, 60), (31, 45), (42, 91)):
        assert len(read_log(files({"pg.log.1": records[:stop], "pg.log": records[start:]})).table) == 56


@pytest.mark.parametrize("names", [("g.log.1", "g.log"), ("a", "b")])
def test_a_file_may_begin_between_two_of_mariadbs_stamps(files, names):
    lines = [line if at % 10 == 0 else "\t" + line[15:] for at, line in enumerate(traffic(mariadb))]
    whole = read_log(files({"whole": lines})).table["time", "sql"]
    for start, stop in ((13, 38), (13, 19), (13, 26)):
        table = read_log(files(dict(zip(names, (lines[:stop], lines[start:]), strict=True)))).table
        assert table["sql"].equals(whole["sql"])
        assert (table["time"] == whole["time"]).all()  # where it is known
    assert read_log(files({"h.log.1": lines[:13], "h.log": lines[13:]})).table["time", "sql"].equals(whole)


@pytest.mark.parametrize("stamp", ["%F %T.%f", "%F %T"])
def test_destinations_that_rotate_at_different_places_count_once(files, stamp):
    chance, contents = random.Random(1), {}
    for extension, size in (("log", 70), ("json", 45)):
        for at in range(300):
            time, sql = TEN + timedelta(milliseconds=20 * at), ["BEGIN", "SELECT 1", "END"][at % 3]
            message = f"duration: 0.2 ms  statement: {sql}"
            record = {"timestamp": f"{time:%F %T.%f} UTC", "session_id": "65e1a720.7", "error_severity": "LOG"}
            plain = f"{time:{stamp}} UTC [7] ann@shop LOG:  {message}\n"
            line = plain if extension == "log" else json.dumps(record | {"message": message}) + "\n"
            contents.setdefault(f"pg-2024-03-01_{at // size * size:06}.{extension}", []).append(line)
    table = read_log(files(dict(chance.sample(sorted(contents.items()), len(contents))))).table
    assert (len(table), table["session"].n_unique()) == (300, 1)


def test_whole_second_stamps_may_overlap_by_parts_of_two_seconds(files):
    lines = [mariadb(f"SELECT {number}", number * 10) for number in range(300)]
    assert len(read_log(files({"q.log.1": lines[:210], "q.log": lines[190:]})).table) == 300


def test_files_may_overlap_where_a_session_changes_its_database(files):
    lines = [mariadb("ann@h on shop", 0, "Connect"), *traffic(mariadb, 40)]
    lines += [mariadb("billing", 4000, "Init DB"), mariadb("SELECT 40", 4000), mariadb("SELECT 41", 4100)]
    table = read_log(files({"db.log.1": lines[:-1], "db.log": lines[3:]})).table
    assert table["source"].to_list() == ["shop"] * 40 + ["billing"] * 2


def test_a_folder_may_hold_json_that_is_no_log(files, tmp_path):
    files({"db.log": traffic(postgres), "settings.json": ['{\n"port": 5432\n}'], "hosts.jsonl": ['{"host": "a"}\n']})
    log = read_log(tmp_path)
    assert len(log.table) == 60 and sum("no sql column" in note for note in log.account.notes) == 2


def test_real_repeats_stay(files):
    def count(**contents):
        return len(read_log(files({name.replace("_", "."): lines for name, lines in contents.items()})).table)

    def server(**place):
        return [
            postgres("SELECT 1", at * 500 + place.get("late", 0), place.get("pid", 7), place.get("user", "ann"))
            for at in range(9)
        ]

    assert count(a=server(), b=server(pid=8)) == count(a=server(), b=server(user="bo")) == 18
    assert count(a=server(), b=server(late=1)) == count(a=server() * 2) == 18
    others = [postgres("SELECT 1" if at == 4 else "SELECT 2", at * 500) for at in range(9)]
    assert count(a=server(), b=others) == count(a=server(), b=others[:5]) + 4 == 18
    assert count(a_sql=["SELECT 1;\nSELECT 2;\n"], b_sql=["SELECT 1;\nSELECT 2;\n"]) == 4
    assert count(a=[jsonl("SELECT 1", server="x")], b=[jsonl("SELECT 1", server="y")]) == 2
    loop = [mariadb(sql, 1000) for sql in ("BEGIN", "SELECT 1", "COMMIT")]
    assert count(g_log_1=[mariadb("SELECT 0"), *loop * 3], g_log=[*loop * 2, mariadb("SELECT 2", 2000)]) == 17


def test_exports_with_ids_may_overlap_in_any_way(files):
    rows = [jsonl("SELECT 1", 1000 * (number // 4), id=f"q{number}") for number in range(30)]
    log = read_log(files({"even.jsonl": rows[::2], "thirds.jsonl": rows[::-3]}))
    assert sorted(log.table["id"]) == sorted(f"q{number}" for number in range(30) if number % 2 == 0 or number % 3 == 2)


ROTATIONS = [
    ("g.log.10.gz", "g.log.2", "g.log"),
    ("g.log-20240229.gz", "g.log-20240301", "g.log"),
    ("pg-2024-02-29_235959.log", "pg-2024-03-01_000000.log", "pg-2024-03-01_100000.log"),
    ("postgresql-Wed.log", "postgresql-Thu.log", "postgresql-Fri.log"),
]


@pytest.mark.parametrize("names", ROTATIONS)
def test_sessions_carry_over_rotated_files(files, tmp_path, names):
    contents = [mariadb("ann@h on shop", 0, "Connect")], [mariadb("USE sales", 1000)], [mariadb("SELECT 1", 2000)]
    paths = files(dict(zip(names, contents, strict=True)))
    for given in (tmp_path, sorted(paths)):
        assert read_log(given).table["user", "source", "session", "sql"].rows() == [
            ("ann", "sales", "7", "USE sales"),
            ("ann", "sales", "7", "SELECT 1"),
        ]


def test_postgres_carries_its_search_path_and_its_parse(files):
    old = [postgres("SET search_path = a"), postgres("SELECT 1", 1).replace("statement", "parse s")]
    new = [postgres("SELECT 1", 2).replace("statement", "execute s")]
    table = read_log(files({"pg.log": new, "pg.log.1": old})).table
    assert table["schema", "duration_ms"].row(-1) == ("a", 0.4)


@pytest.mark.parametrize("names", [("a/g.log.1", "b/g.log"), ("db1.log", "db2.log"), ("db.log.2", "db.log.1")])
def test_two_servers_sessions_stay_apart(files, names):
    first = [mariadb("ann@h on shop", 0, "Connect"), mariadb("SELECT 1", 9000)]
    log = read_log(files(dict(zip(names, (first, [mariadb("SELECT 2", 3000)]), strict=True))))
    assert log.table["user"].to_list() == ["ann", None]
    assert (log.table["session"].n_unique(), log.account.read) == (2, 2)


CODECS = {
    "gz": gzip.compress,
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
}
CODECS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("codec", CODECS)
def test_a_damaged_file_gives_what_it_holds(files, codec):
    lines = traffic(postgres, 6000)
    packed, whole = CODECS[codec]("".join(lines).encode()), read_log(files({"whole": lines})).table["sql"]
    cut = len(packed) * 3 // 4
    for damaged in (packed[:cut], packed[:cut] + b"\xff" * 9000):
        log = read_log(files({"a": damaged, "b": packed[:12], "c": [postgres("SELECT 'next'", 1e7)]}))
        *held, last = log.table["sql"]
        assert len(held) > 2000 and last == "SELECT 'next'"
        assert held[:2000] == whole[:2000].to_list()
        assert "damaged or cut short, read up to there: 2" in "".join(log.account.lines())
    with pytest.raises(InputError, match="damaged"):
        read_log(files({"b": packed[:12]}))


def test_a_cut_gzip_gives_every_whole_line_that_zlib_finds(files):
    packed = gzip.compress("".join(traffic(jsonl, 500)).encode())[:-300]
    assert len(read_log(files({"a.gz": packed})).table) == zlib.decompressobj(31).decompress(packed).count(b"\n")


@pytest.mark.parametrize("indent", [None, 1])
def test_a_cut_json_list_gives_its_whole_records(files, indent):
    records = [{"sql": f"SELECT '}}]{number}'", "rows": [{"a": 1}]} for number in range(3)]
    for document in (records, {"data": records}):
        text, packer = json.dumps(document, indent=indent), zlib.compressobj(wbits=31)
        packed = packer.compress(text[: text.rindex('"a"')].encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
        assert read_log(files({"a.gz": packed})).table["sql"].to_list() == [record["sql"] for record in records[:2]]


WRITERS = {
    "postgres": postgres,
    "mariadb": mariadb,
    "jsonl": jsonl,
    "jsonlog": lambda sql: json.dumps({"error_severity": "LOG", "message": f"statement: {sql}"}) + "\n",
    "slow": lambda sql: f"# User@Host: a[a] @ h []\n# Query_time: 0.0001\n{sql};\n",
    "compose": lambda sql: f"db-1  | {postgres(sql)}",
    "csv": lambda sql: f"sql\n{sql}\n",
    "sql": lambda sql: f"{sql};\n",
}


def log_with(kind, values):
    return b"".join(
        WRITERS[kind]("SELECT a FROM b WHERE c = 'M~ller'").encode().replace(b"~", value) for value in values
    )


@pytest.mark.parametrize("kind", WRITERS)
def test_bytes_that_are_not_utf8_stay_different(read, kind):
    data = log_with(kind, [b"\xfc", b"\xf6", b"\xe4", "ü".encode(), b"?", b"\xfc"] * 3)
    log = read(data)
    assert (len(log.table), query_texts(log.table).n_unique()) == (18, 5)
    assert any("not UTF-8" in note and "line" in note for note in log.account.notes)
    if kind != "sql":
        options = ReadOptions(dialect=log.table["dialect"][0])
        assert rows_of(feed_in_pieces(data, options, kind, restarts=True)) == rows_of([log.table])


@pytest.mark.parametrize("kind", WRITERS)
def test_a_byte_order_mark_is_skipped_and_utf16_is_refused_by_name(read, kind):
    data = log_with(kind, [b"u"])
    assert read(gzip.compress(codecs.BOM_UTF8 + data)).table.equals(read(data).table)
    for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        wide, reader = data.decode().encode(encoding), LineReader()
        with pytest.raises(InputError, match="UTF-16"):
            read(gzip.compress(wide))
        with pytest.raises(InputError, match="UTF-16"):
            for at in range(len(wide)):
                reader.feed(wide[at : at + 1])
