"""Holding back Python's cycle collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """Parsing makes so many objects that the cycle collector's full passes would double its time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(5000, 1000, 1000)  # young garbage is cheapest to free while it is still in the cache
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
