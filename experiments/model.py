"""Rebuild the shipped model."""

from experiments.recipe import build_model
from goalseg.files import Origin
from goalseg.segmentation.options import SHIPPED_MODEL


def main() -> None:
    """Train on generated logs, the public data sets and the project's recordings, and write goalseg/model.json."""
    build_model().made_from(Origin()).save(SHIPPED_MODEL)
