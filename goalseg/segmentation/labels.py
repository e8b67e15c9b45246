"""The four labels. In arrays and models a label is its position here."""

from enum import StrEnum


class Label(StrEnum):
    INITIAL = "Initial"
    SUBGOAL = "Subgoal"
    UNION = "Union"
    RECURSION = "Recursion"


LABELS = tuple(Label)
INITIAL, SUBGOAL, UNION, RECURSION = range(len(LABELS))
