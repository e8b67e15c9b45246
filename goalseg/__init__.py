"""Recover the tasks behind a stream of SQL queries."""

from importlib import import_module
from typing import TYPE_CHECKING

from goalseg.errors import GoalsegError, InputError, ModelError

if TYPE_CHECKING:
    from goalseg.segmentation.estimator import Segmenter as Segmenter
    from goalseg.segmentation.evaluation import evaluate as evaluate
    from goalseg.segmentation.labels import Label as Label
    from goalseg.segmentation.learning import train as train
    from goalseg.segmentation.pipeline import segment as segment
    from goalseg.segmentation.workload import Workload as Workload

# Imported on first use, so that `goalseg --help` loads neither Numba nor Polars.
_HOMES = {
    "Label": "segmentation.labels",
    "Segmenter": "segmentation.estimator",
    "Stream": "segmentation.live.stream",
    "record": "integrations.recorder",
    "watch": "segmentation.live.watcher",
    "Event": "segmentation.live.events",
    "Labelled": "segmentation.live.events",
    "Relabelled": "segmentation.live.events",
    "Final": "segmentation.live.events",
    "GoalClosed": "segmentation.live.events",
    "Workload": "segmentation.workload",
    "evaluate": "segmentation.evaluation",
    "segment": "segmentation.pipeline",
    "train": "segmentation.learning",
}
__all__ = ["GoalsegError", "InputError", "ModelError"]
__all__ += _HOMES


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'goalseg' has no attribute {name!r}")
    return getattr(import_module(f"goalseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
