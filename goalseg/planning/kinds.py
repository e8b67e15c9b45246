"""The kinds of finding."""

from enum import StrEnum


class FindingKind(StrEnum):
    N_PLUS_ONE = "n_plus_one"
    CLIENT_SIDE_JOIN = "client_side_join"
    SCATTERED_UNION = "scattered_union"
    TRAVERSAL = "traversal"
    REPEAT = "repeat"
    PAGING = "paging"
    POLLING = "polling"
    RETRY = "retry"
    SWEEP = "sweep"
    FAN_OUT = "fan_out"


# The others look like these, but are done on purpose.
FAULTS = (
    FindingKind.N_PLUS_ONE,
    FindingKind.CLIENT_SIDE_JOIN,
    FindingKind.SCATTERED_UNION,
    FindingKind.TRAVERSAL,
    FindingKind.REPEAT,
)
