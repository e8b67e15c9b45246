"""The machine that runs the application."""

from collections import deque
from random import Random

_STALL = 10  # a stall is on average at least this many pauses long
_SHORTEST_PAUSE = 0.3  # a scheduler's slices are no shorter for a quick application


class Host:
    """Makes pauses about `1 + load` times as long on average, by stalls of one request and stalls of all."""

    def __init__(self, load: float, usual_pause: float, rng: Random) -> None:
        self._rng = rng
        self._load = load
        self._usual = max(usual_pause, _SHORTEST_PAUSE)
        stretch_of_all = (1 + load) ** rng.uniform(0.1, 0.8)
        self._extra_of_all = stretch_of_all - 1
        self._extra_of_one = (1 + load) / stretch_of_all - 1
        self._stalls: deque[tuple[float, float]] = deque()  # the start and end of the next stalls of all

    def after(self, now: float, pause: float) -> float:
        """Give the time at which a pause that begins now ends. `now` never goes back."""
        if not self._load or not pause:
            return now + pause
        rng, factor = self._rng, _STALL + self._extra_of_one
        if rng.random() < self._extra_of_one / factor:
            pause += factor * (pause + self._usual) / 2 * rng.expovariate(1)
        while self._stalls and self._stalls[0][1] <= now:
            self._stalls.popleft()
        end = now + pause
        for start, stop in self._stalls:
            if start >= end:
                return end
            end += stop - max(start, now)
        while self._extra_of_all:
            length = 2 * _STALL * self._usual
            start = (self._stalls[-1][1] if self._stalls else now) + rng.expovariate(self._extra_of_all / length)
            stop = start + rng.expovariate(1 / length)
            self._stalls.append((start, stop))
            if start >= end:
                break
            end += stop - start
        return end
