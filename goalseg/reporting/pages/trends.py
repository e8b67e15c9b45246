"""How the mix of tasks changes: the share of each, from one stretch of goals to the next."""

from typing import NamedTuple

import numpy as np

from goalseg.grouping.table import GoalTable
from goalseg.profiling.goal_schemas import closed_goals

_STRETCHES = 40
_SHORTEST_STRETCH = 20
_ROWS = 10


class Row(NamedTuple):
    name: str
    shares: list[float]  # by stretch


class Trends(NamedTuple):
    stretch: int  # goals; some have one more
    places: list[str]  # by stretch: when it ended
    rows: list[Row]  # the commonest tasks


def trends(goals: GoalTable) -> Trends:
    closed = closed_goals(goals)
    stretches = np.array_split(
        goals.tasks.of_goal[closed["number"]], np.clip(len(goals) // _SHORTEST_STRETCH, 1, _STRETCHES)
    )
    seen = np.cumsum([len(tasks) for tasks in stretches])
    ends = zip(seen, closed["end"].gather(seen - 1), strict=True)
    places = [f"{time:%Y-%m-%d %H:%M:%S}" if time else f"after {size:,} goals" for size, time in ends]
    commonest = np.argsort(-np.bincount(goals.tasks.of_goal), kind="stable")[:_ROWS].tolist()
    rows = [Row(goals.tasks.names[task], [float(np.mean(tasks == task)) for tasks in stretches]) for task in commonest]
    return Trends(len(stretches[-1]), places, rows)
