"""Users whose goals send their queries all at once, as a dashboard does for its panels."""

import numpy as np

from goalseg.compiled import Array
from goalseg.segmentation.untangling.bundles import NONE, VALUES

_LEAST_SHARE = 0.2  # of the bundles. Requests that send their queries in turn stay under half of this.


def fans_out(bundles: Array) -> bool:
    """Whether neighbours on different connections often share a value, and come in either order."""
    values = np.where(np.arange(VALUES) < bundles["value_count"][:, None], bundles["values"], 0)
    earlier, later = bundles[:-1], bundles[1:]
    share = ((values[1:, :, None] == values[:-1, None, :]) & (values[1:, :, None] != 0)).any(axis=(1, 2))
    apart = share & (earlier["connection"] != later["connection"]) & (earlier["shape"] != later["shape"])
    first, second = earlier["shape"][apart], later["shape"][apart]
    return bool(np.isin(3 * first + second, 3 * second + first).sum() > _LEAST_SHARE * len(bundles))


def parents_within_bursts(bundles: Array) -> Array:
    """Link each bundle to the one before, except across a silence. Otsu's threshold says which gaps are silences."""
    gaps = np.maximum(bundles["start"][1:] - np.maximum.accumulate(bundles["end"])[:-1], 0)
    ordered = np.sort(np.minimum(np.sqrt(gaps), np.sqrt(np.quantile(gaps, 0.9)) * 3))
    below, sizes = np.cumsum(ordered)[:-1], np.arange(1, len(ordered))
    separation = sizes * sizes[::-1] * (below / sizes - (ordered.sum() - below) / sizes[::-1]) ** 2
    is_silence = np.sqrt(gaps) > ordered[np.argmax(separation)]
    return np.concatenate([[NONE], np.where(is_silence, NONE, np.arange(len(gaps)))])
