"""Filler for titles, comments and searches."""

import random

WORDS = (
    *("cache", "export", "login", "search", "upload", "layout", "timeout", "invoice", "backup", "calendar"),
    *("report", "import", "mobile", "printer", "release", "network", "theme", "locale", "index", "sidebar"),
)


def phrase(rng: random.Random, length: int = 3) -> str:
    return " ".join(rng.choices(WORDS, k=length)).capitalize()
