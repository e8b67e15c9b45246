"""What a kind of finding consists of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from goalseg.planning.shared_plans import SharedFinding, SharedPlan


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Its words are plain sentences, which the terminal, the report and the docs show."""

    kind: str  # a part of each fingerprint, so it must never change
    find: Callable[[SharedPlan], Iterable[SharedFinding]]
    fault: bool  # otherwise it looks like waste, but is done on purpose
    grows: bool = False  # with the data, so that a short case is worth mending too
    title: str
    meaning: str
    cost: str
    advice: str
    bad: tuple[str, ...]  # the queries of a goal that has this finding and no other
    good: tuple[str, ...]  # and of one that does its job with none
    wait_ms: int = 1  # between the examples' queries
    sources: tuple[str, ...] = ()  # of the bad example's queries, where they differ

    @property
    def words(self) -> str:
        return f"{self.meaning} {self.cost} {self.advice}"
