"""The simulation's invariants, checked on what it logs."""

from collections import defaultdict
from itertools import count, pairwise
from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generators.simulation import CONNECTIONS, Driver, Fan, Goal, Simulation, Step, Traffic
from generators.simulation.host import Host
from goalseg.errors import InputError

SLACK = 1e-9
PLAIN = Driver(1)
CHATTY = Driver(1, 2, [Step(0.2, 0.1, "", "set-up")], [Step(0.2, 0.1, "", "ping")])
TRAFFIC = st.builds(
    Traffic,
    clients=st.integers(1, 30),
    think_ms=st.sampled_from((0, 3, 2000)),
    in_flight=st.sampled_from((None, None, 1, 30)),
    connections=st.sampled_from(CONNECTIONS),
    pool_size=st.sampled_from((None, 1, 3)),
    processes=st.integers(1, 2),
    idle_ms=st.sampled_from((5, 1e9)),
    load=st.sampled_from((0, 5)),
)


def random_goal(rng, numbers):
    """Each step's query is a number of its own."""

    def stretch():
        source, length = rng.choice("ab"), rng.choice((1, 1, 3, 4))
        return [
            Step(rng.expovariate(1), rng.expovariate(1), source, next(numbers), in_transaction=place < length - 1)
            for place in range(length)
        ]

    steps = []
    for _ in range(rng.randint(1, 4)):
        steps += [Fan([stretch() for _ in range(rng.randint(1, 5))])] if rng.random() < 0.25 else stretch()
    return Goal("any", steps, lead=rng.random())


def steady_goals(number, queries=5):
    steps = [Step(2 * bool(place), 1, "a", place) for place in range(queries)]
    return [Goal("steady", steps)] * number


def served(goals, driver=PLAIN, seed=0, traffic=None, **options):
    waiting = iter(goals)
    return Simulation(traffic or Traffic(**options), driver, Random(seed)).serve(lambda _: next(waiting, None))


def end(sent):
    return sent.start + sent.step.duration


def by(field, log):
    groups = defaultdict(list)
    for sent in log:
        groups[getattr(sent, field)].append(sent)
    return list(groups.values())


def in_flight(log):
    return sum(max(map(end, goal)) - goal[0].start for goal in by("goal", log)) / max(map(end, log))


def check_order(steps, sent, earliest):
    """No step starts before those ahead of it have ended. Gives the time at which the last one ends."""
    for step in steps:
        if isinstance(step, Fan):
            earliest = max(check_order(branch, sent, earliest) for branch in step.branches)
        else:
            assert sent[step.query].start >= earliest + step.pause - SLACK
            earliest = end(sent[step.query])
    return earliest


@settings(max_examples=150, deadline=None, derandomize=True)
@given(TRAFFIC, st.sampled_from((PLAIN, CHATTY)), st.integers(0, 1000))
def test_any_traffic_keeps_the_rules_of_connections_and_goals(traffic, driver, seed):
    rng, numbers = Random(seed), count()
    goals = [random_goal(rng, numbers) for _ in range(40)]
    log = served(goals, driver, seed, traffic)
    work = [sent for sent in log if sent.step is sent.serves]
    assert sorted(sent.step.query for sent in work) == list(range(next(numbers)))
    assert all(before.start <= after.start for before, after in pairwise(log))

    for session in by("session", log):
        assert len({sent.serves.source for sent in session}) == 1
        assert not session[-1].step.in_transaction
        for before, after in pairwise(session):
            assert end(before) <= after.start + SLACK
            assert not before.step.in_transaction or after.step.query == before.step.query + 1

    sent_as = {sent.step.query: sent for sent in work}
    for goal in goals:
        check_order(goal.steps, sent_as, 0)
    assert sorted(map(len, by("goal", work))) == sorted(goal.queries() for goal in goals)

    if traffic.pool_size:
        most = traffic.pool_size * (traffic.processes if traffic.connections in ("query", "lifo", "fifo") else 1)
        for source in "ab":
            asked = [sent for sent in log if sent.serves.source == source]
            changes = sorted([*((sent.start + SLACK, 1) for sent in asked), *((end(sent), -1) for sent in asked)])
            running = 0
            for _, change in changes:
                running += change
                assert running <= most


@pytest.mark.parametrize("connections", CONNECTIONS)
@pytest.mark.parametrize(("clients", "think_ms"), [(1, 0), (4, 13), (30, 0), (30, 117)])
def test_clients_keep_as_many_goals_in_flight_as_their_think_time_allows(connections, clients, think_ms):
    log = served(steady_goals(1000), clients=clients, think_ms=think_ms, connections=connections)
    steady = [sent for sent in log if sent.goal < 900]  # at the end, the clients stop one by one
    assert in_flight(steady) == pytest.approx(clients * 13 / (13 + think_ms), rel=0.12)


@pytest.mark.parametrize("asked", [1, 6, 30])
@pytest.mark.parametrize("options", [{}, {"connections": "pgbouncer", "load": 4}, {"connections": "request"}])
def test_open_arrivals_keep_the_asked_number_in_flight(asked, options):
    rng, numbers = Random(1), count()
    log = served([random_goal(rng, numbers) for _ in range(1500)], CHATTY, in_flight=asked, **options)
    assert in_flight(log) == pytest.approx(asked, rel=0.15)


def test_open_arrivals_are_a_poisson_stream():
    starts = [goal[0].start for goal in by("goal", served(steady_goals(3000, queries=1), in_flight=2))]
    gaps = [after - before for before, after in pairwise(starts)]
    assert fmean(gap > 0.5 for gap in gaps) == pytest.approx(0.368, abs=0.03)


def test_a_goal_alone_keeps_its_pauses_and_takes_its_planned_time():
    rng, numbers = Random(2), count()
    for _ in range(30):
        goal = random_goal(rng, numbers)
        assert max(map(end, served([goal], connections="lifo"))) == pytest.approx(goal.lead + goal.span())


@pytest.mark.parametrize(
    ("options", "sessions"),
    [
        ({"connections": "worker"}, [1, 1, 1, 1, 1, 1]),
        ({"connections": "worker", "think_ms": 1e6, "idle_ms": 5}, [1, 1, 1, 2, 2, 2]),
        ({"connections": "request"}, [1, 1, 1, 2, 2, 2]),
        ({"connections": "query"}, [1, 2, 3, 4, 5, 6]),
        ({"connections": "lifo", "pool_size": 4, "think_ms": 1e6}, [1, 1, 1, 1, 1, 1]),
        ({"connections": "fifo", "pool_size": 4, "think_ms": 1e6}, [1, 2, 3, 4, 1, 2]),
    ],
)
def test_each_arrangement_picks_its_connections(options, sessions):
    assert [sent.session for sent in served(steady_goals(2, queries=3), **options)] == sessions


def test_pgbouncer_shares_few_connections_among_many_clients():
    log = served(steady_goals(200), clients=12, connections="pgbouncer", pool_size=3)
    assert len(by("session", log)) == 3
    assert in_flight(log) > 9
    assert fmean(len(by("session", goal)) > 1 for goal in by("goal", log)) > 0.5


@pytest.mark.parametrize("connections", ["worker", "request", "query", "lifo", "fifo"])
def test_set_up_opens_each_connection_and_a_ping_leads_to_work_of_its_goal(connections):
    log = served(steady_goals(50), CHATTY, clients=4, connections=connections)
    for session in by("session", log):
        assert [sent.step.query == "set-up" for sent in session] == [True] + [False] * (len(session) - 1)
        assert all(
            (after.goal, after.step) == (before.goal, before.serves)
            for before, after in pairwise(session)
            if before.step is not before.serves
        )
    assert any(sent.step.query == "ping" for sent in log) == (connections not in ("request", "query"))


@pytest.mark.parametrize(("connections", "span"), [("lifo", 10.3), ("pgbouncer", 10.3), ("worker", 30.3)])
def test_a_fan_runs_at_once_where_there_are_connections_for_it(connections, span):
    fan = Fan([[Step(0.1, 10, "a", branch)] for branch in range(3)])
    assert max(map(end, served([Goal("fan", [fan])], connections=connections))) == pytest.approx(span)


def test_a_timetable_is_followed():
    timetable = zip((5, 6, 9000), steady_goals(3), strict=True)
    log = Simulation(Traffic(), PLAIN, Random(0)).follow(timetable)
    assert [goal[0].start for goal in by("goal", log)] == [5, 6, 9000]


@pytest.mark.parametrize("load", [0.5, 3, 10])
@pytest.mark.parametrize("seed", range(3))
def test_load_stretches_a_few_pauses_tenfold_and_the_mean_as_asked(load, seed):
    host, times = Host(load, 1, Random(seed)), [0.0]
    for _ in range(20_000):
        times.append(host.after(times[-1], 1))
    pauses = [after - before for before, after in pairwise(times)]
    assert fmean(pauses) == pytest.approx(1 + load, rel=0.15)
    assert 0.005 < fmean(pause > 10 for pause in pauses) < 0.4


def test_some_stalls_stop_all_requests():
    def longest_silence(load):
        log = served(steady_goals(600), clients=30, load=load)
        return max(after.start - before.start for before, after in pairwise(log[:2500]))

    assert longest_silence(0) < 3 and longest_silence(3) > 30


@pytest.mark.parametrize(
    "options",
    [{"clients": 0}, {"think_ms": -1}, {"in_flight": 0}, {"connections": "tcp"}, {"pool_size": 0}, {"load": 1e999}],
)
def test_impossible_traffic_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Traffic(**options)
