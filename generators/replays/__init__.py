"""Real recordings, with their goals played on top of each other."""

from generators.replays.playing import replay

__all__ = ["replay"]
