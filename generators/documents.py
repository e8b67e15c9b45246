"""The six streams of JSON documents in section 4 of Forresi et al., each with the change planted in it."""

import random
from collections.abc import Iterator
from typing import NamedTuple

PERIOD = 200
PANES = 45
CHANGE_BEGINS, CHANGE_ENDS = 10, 20  # panes
_SOURCES = 10
_OWN, _SHARED, _SHARED_POOL = 8, 2, 10  # attributes
_PRESENCE = 0.9


class Planted(NamedTuple):
    change: str | None  # what a profile should report
    clusters_before: int
    clusters_after: int


STREAMS = {
    "static": Planted(None, 10, 10),
    "fadein": Planted("appeared", 9, 10),
    "fadeout": Planted("faded", 10, 9),
    "slide": Planted("slid", 10, 10),
    "split": Planted("split", 10, 11),
    "merge": Planted("merged", 10, 9),
}


def documents(stream: str, *, panes: int = PANES, seed: int = 0) -> Iterator[dict[str, int]]:
    """Ten sources emit documents in random turns. It is always the last source that changes, and gradually."""
    rng = random.Random(f"{stream} {seed}")
    pool = [f"shared{number}" for number in range(_SHARED_POOL)]
    sources = [[f"s{source}_{at}" for at in range(_OWN)] + rng.sample(pool, _SHARED) for source in range(_SOURCES)]
    for number in range(panes * PERIOD):
        progress = min(max((number / PERIOD - CHANGE_BEGINS) / (CHANGE_ENDS - CHANGE_BEGINS), 0), 1)
        activity = {"fadein": progress, "fadeout": 1 - progress}.get(stream, 1)
        (source,) = rng.choices(sources, [1] * (_SOURCES - 1) + [activity])
        if source is sources[-1]:
            target = _target(stream, sources, rng)
            changed = int(progress * len(source))
            source = target[:changed] + source[changed:]
        yield {name: rng.randrange(100) for name in source if rng.random() < _PRESENCE}


def _target(stream: str, sources: list[list[str]], rng: random.Random) -> list[str]:
    """The attributes that the last source ends with, for one document."""
    if stream == "merge":
        return sources[-2]
    if stream == "slide":
        return [f"new_{at // 2}" if at % 2 else name for at, name in enumerate(sources[-1])]
    if stream == "split":
        side = rng.choice(["left", "right"])
        return [f"{side}_{at}" if at < _OWN - 2 else name for at, name in enumerate(sources[-1])]
    return sources[-1]
