"""Simulated time, and pools that processes queue for."""

import heapq
from collections import deque
from collections.abc import Callable, Generator
from itertools import count
from typing import Generic, TypeVar

Item = TypeVar("Item")
Waiting = Generator[float | None, None, Item]
"""Yields the time at which to go on, or None to wait until another process starts it again."""
Process = Waiting[None]
_HANDOVER = 0.02


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.current: Process
        self.queuing = 0  # processes that wait for a pool
        self._due: list[tuple[float, int, Process]] = []
        self._order = count()

    def start(self, process: Process, time: float) -> None:
        heapq.heappush(self._due, (time, next(self._order), process))

    def run(self) -> None:
        while self._due:
            self.now, _, self.current = heapq.heappop(self._due)
            time = next(self.current, None)
            if time is not None:
                self.start(self.current, time)


class Pool(Generic[Item]):
    """Lends up to `size` items, and serves those who wait in turn."""

    def __init__(self, clock: Clock, create: Callable[[], Item], size: int | None, *, rotates: bool) -> None:
        self._clock = clock
        self._create = create
        self._size = size
        self._rotates = rotates  # first in, first out
        self._idle = deque(create() for _ in range(size or 0))
        self._queue: deque[tuple[Process, list[Item]]] = deque()

    def take(self) -> Waiting[Item]:
        if self._idle:
            return self._idle.popleft() if self._rotates else self._idle.pop()
        if self._size is None:
            return self._create()
        handed: list[Item] = []
        self._queue.append((self._clock.current, handed))
        self._clock.queuing += 1
        yield None
        self._clock.queuing -= 1
        return handed[0]

    def give_back(self, item: Item) -> None:
        if not self._queue:
            self._idle.append(item)
            return
        process, handed = self._queue.popleft()
        handed.append(item)
        self._clock.start(process, self._clock.now + _HANDOVER)
