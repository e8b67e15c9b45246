"""How long an application's statements, and the pauses before them, take."""

from collections import defaultdict
from itertools import groupby
from random import Random

from generators.applications.handlers import RESET
from generators.applications.routines import Statement
from generators.chance import log_uniform
from generators.simulation import Fan, Goal, Step
from generators.simulation.records import Query

_CONTROL = ("BEGIN", "COMMIT", "ROLLBACK")


class Pace:
    """Milliseconds. Each site in the code has a usual pause; a few, such as rendering a page, are slow."""

    def __init__(self, rng: Random, *, saturated: bool) -> None:
        self._rng = rng
        self.base = log_uniform(rng, 0.03, 4)
        spread, slow_share = rng.uniform(0.3, 0.9), rng.choice((0, 0.03, 0.08, 0.15))
        self._pauses: defaultdict[str, float] = defaultdict(
            lambda: self.base * rng.lognormvariate(0, spread) * (rng.uniform(4, 15) if rng.random() < slow_share else 1)
        )
        query_time = self.base * log_uniform(rng, 0.08, 1.5)
        self._durations: defaultdict[str, float] = defaultdict(lambda: query_time * rng.lognormvariate(0, 0.7))
        self._noise, self._stalls = rng.uniform(0.1, 0.5), rng.choice((0, 0.002, 0.01))
        self._overhead = log_uniform(rng, 0.05 if saturated else 0.3, 8)
        self._sending = self.base * log_uniform(rng, 0.03, 0.4)  # between queries that are sent at once

    def goal(self, kind: str, statements: list[Statement]) -> Goal:
        steps: list[Step | Fan] = []
        for is_fan, stretch in groupby(zip(statements, self._steps(statements), strict=True), _is_in_fan):
            if not is_fan:
                steps += [step for _, step in stretch]
                continue
            first, *others = ([step for _, step in branch] for _, branch in groupby(stretch, lambda p: p[0].branch))
            for branch in others:
                branch[0] = branch[0]._replace(pause=self._sending * self._rng.uniform(0.5, 1.5))
            steps.append(Fan([first, *others]))
        return Goal(kind, steps, lead=self._overhead * self._pause(kind))

    def _steps(self, statements: list[Statement]) -> list[Step]:
        rng, is_open = self._rng, False
        steps: list[Step] = []
        for sql, source, site, label, rows, _, wait in statements:
            is_control = sql in _CONTROL
            is_open = sql == "BEGIN" if is_control else is_open
            pause = self._pause(site) + (wait and wait * rng.uniform(0.95, 1.1)) if steps else 0
            duration = self._durations[site] * rng.lognormvariate(-1.5 * is_control, 0.4)
            if sql == RESET:
                steps[-1] = steps[-1]._replace(keeps_connection=True)
            query = Query(sql, label, rows)
            steps.append(Step(pause, round(duration + 0.003, 3), source, query, is_open, site == "chatter"))
        return steps

    def _pause(self, site: str) -> float:
        stall = self.base * self._rng.uniform(3, 30) if self._rng.random() < self._stalls else 0
        return self._pauses[site] * self._rng.lognormvariate(0, self._noise) + stall


def _is_in_fan(pair: tuple[Statement, Step]) -> bool:
    return pair[0].branch > 0
