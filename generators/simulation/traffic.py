"""The settings of a simulation."""

import math
from dataclasses import dataclass

from goalseg.errors import InputError

CONNECTIONS = ("worker", "request", "query", "lifo", "fifo", "pgbouncer")


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """Who sends goals, over which connections, on how busy a host. docs/generators.md describes each setting."""

    clients: int = 1
    think_ms: float = 0
    breaks: float = 0
    in_flight: float | None = None
    connections: str = "worker"
    pool_size: int | None = None
    processes: int = 1
    idle_ms: float = math.inf
    load: float = 0

    def __post_init__(self) -> None:
        if self.connections not in CONNECTIONS:
            raise InputError(f"connections must be one of {', '.join(CONNECTIONS)}")
        for name in ("clients", "in_flight", "pool_size", "processes"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a number above 0")
        for name in ("think_ms", "breaks", "load"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a number from 0 up")
