"""Rebuild the shipped model."""

from experiments.recipe import build_model
from goalseg.segmentation.options import SHIPPED_MODEL


def main() -> None:
    """Train on generated logs, the public data sets and the project's recordings, and write goalseg/model.json."""
    build_model().save(SHIPPED_MODEL)
