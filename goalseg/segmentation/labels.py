"""The four labels. In arrays and models a label is its position here."""

from enum import StrEnum


class Label(StrEnum):
    """A query's role in its goal. It compares equal to its name as text."""

    INITIAL = "Initial"
    SUBGOAL = "Subgoal"
    UNION = "Union"
    RECURSION = "Recursion"


LABELS = tuple(Label)
INITIAL, SUBGOAL, UNION, RECURSION = range(len(LABELS))
