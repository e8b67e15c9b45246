"""Ways to draw that `random` lacks."""

import math
from collections.abc import Mapping
from random import Random
from typing import TypeVar

Choice = TypeVar("Choice")


def weighted(rng: Random, weights: Mapping[Choice, float]) -> Choice:
    return rng.choices(list(weights), list(weights.values()))[0]


def log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def given_or_drawn(given: bool | None, rng: Random, chance: float) -> bool:
    drawn = rng.random() < chance  # drawn in any case, so that giving one choice leaves the others as they were
    return drawn if given is None else given
