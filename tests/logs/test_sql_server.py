"""SQL Server's traces, and the procedures that carry their queries."""

import polars as pl
import pytest

import goalseg
from goalseg.logs import Query, ReadOptions, Secrets, query_texts, read_log


def follow(*texts):
    return read_log(pl.DataFrame({"sql": texts, "session": 55}), ReadOptions(dialect="tsql")).table


def prepexec(handle, rest):
    return f"declare @p1 int\r\nset @p1={handle}\r\nexec sp_prepexec @p1 output,{rest}\r\nselect @p1"


@pytest.mark.parametrize(
    ("call", "query"),
    [
        ("exec sp_executesql N'SELECT 1'", "SELECT 1"),
        (
            "exec sp_executesql N'SELECT ''@a'', [@a] -- @a\nWHERE @a = b AND c IN (@AB, @a)',"
            "N'@a decimal(9,2),@ab nvarchar(9)',@ab=N'it''s, @a',@a=-1.5E-3",
            "SELECT '@a', [@a] -- @a\nWHERE -1.5E-3 = b AND c IN (N'it''s, @a', -1.5E-3)",
        ),
        ("EXECUTE sys.[sp_executesql] @stmt = 'f @b, @a', @params = N'@a int, @b int', 0x1F, NULL;", "f NULL, 0x1F"),
        ("sp_executesql N'EXEC p @a=@a, @b = @a', N'@a int, @b int', 7, 8", "EXEC p @a=7, @b = 7"),
        (
            "declare @p3 int set @p3=4 exec sp_executesql N'SELECT @n = count(*) FROM t',N'@n int output',"
            "@n=@p3 output select @p3",
            "SELECT @n = count(*) FROM t",
        ),
        ("SET NOCOUNT ON; exec sp_executesql N'a'; exec sp_executesql N'b'", "SET NOCOUNT ON\n;a\n;b"),
        ("exec sp_cursoropen @p1 output,N'SELECT @P1',@p3 output,1,@p5 output,N'@P1 int',9", "SELECT 9"),
        ("exec sp_cursorprepexec @p1 output,@p2 output,N'@P1 int',N'SELECT @P1',4,8193,@p7 output,9", "SELECT 9"),
        ("exec sp_executesql @text", None),
        ("exec sp_execute 3, 4", None),
        ("SET @a = 'exec sp_executesql N''SELECT 1'''", None),
    ],
)
def test_the_query_that_a_call_runs(call, query):
    assert query_texts(follow(call))[0] == (query or call)


def test_handles_are_followed_until_they_are_freed():
    table = follow(
        prepexec(7, "N'@P0 int,@P1 nvarchar(9)',N'SELECT @P1, @P0',1,N'a'"),
        "declare @p1 int set @p1=8 exec sp_prepare @p1 output,NULL,N'SELECT 8',1 select @p1",
        *("exec sp_execute 7,2,N'b'", "exec sp_execute 8", "exec sp_unprepare 7", "exec sp_execute 7,3,N'c'"),
    )
    assert table["effective_sql"].to_list() == ["SELECT N'a', 1", None, "SELECT N'b', 2", "SELECT 8", None, None]


@pytest.mark.parametrize(
    "call",
    [
        "exec sp_executesql N'UPDATE u SET password=@p0,n=@p1',N'@p0 text,@p1 text',@p0=N'hunter''2',@p1=N'kept'",
        "exec sp_executesql N'SELECT 1 WHERE n = @n AND h = f(@Password)',N'@n text,@Password text','kept','hunter2'",
        "exec sp_executesql N'EXEC login @name=@a, @pwd=@b',N'@a text,@b text','kept','hunter2'",
        "exec sp_executesql N'SELECT ''kept'' WHERE token = N''hunter2'''",
        "exec sp_executesql N'SELECT ''kept'' WHERE token = @t AND n = 1',N'@t text',@t=N'hunter2 cut sho",
        "BEGIN TRAN; exec sp_executesql N'SELECT ''kept'' WHERE token = @t',N'@t text',@t=N'hunter2'",
        prepexec(1, "N'@P0 text,@P1 text',N'INSERT INTO u (n, pin) VALUES (@P0, @P1)',N'kept',N'hunter2'"),
    ],
)
def test_secrets_in_arguments(call):
    for text in (*follow(call).row(0)[2:], Secrets().mask_query(Query(call), "tsql").sql):
        assert "hunter" not in text and "kept" in text and "<secret 2>" not in text


def test_secrets_in_a_prepared_insert_without_columns():
    insert = prepexec(1, "N'@P0 text,@P1 text',N'INSERT u VALUES (@P0, @P1)',N'a',N'hunter2'")
    table = follow("CREATE TABLE u (n text, password text)", insert, "exec sp_execute 1,N'b',N'hunter2'")
    assert "hunter" not in str(table.rows())
    assert table["effective_sql"][2] == "INSERT u VALUES (N'b', '<secret 1>')"


def test_a_trace_shows_its_loop():
    child = "exec sp_executesql N'SELECT [p].[Name] FROM [Pets] AS [p] WHERE [p].[OwnerId] = @id',N'@id int',@id={}"
    events = [("SQL:BatchStarting", "SELECT 1"), ("Audit Login", "set ansi_nulls on")]
    events += [("SQL:BatchCompleted", "SELECT [o].[OwnerId] FROM [Owners] AS [o]")]
    events += [("10", text) for key in (4, 8, 15) for text in ("exec sp_reset_connection", child.format(key))]
    trace = pl.DataFrame(events, ["EventClass", "TextData"], orient="row").with_columns(
        StartTime=pl.format("2024-03-21 10:00:00.0{}", 10 + 3 * pl.int_range(pl.len())),
        **{"SPID": 55, "LoginName": pl.lit("app"), "Duration": 1500, "Error": pl.lit("0 - OK"), "RowCounts": 3},
    )
    log = read_log(trace)
    assert log.table.select("user", "session", "duration_ms", "row_count").rows() == [("app", "55", 1.5, 3)] * 4
    assert log.account.failed == 0
    findings = goalseg.goals(trace)["findings"].explode().drop_nulls()
    assert [(finding["kind"], finding["child"]) for finding in findings] == [("n_plus_one", "pets")]
