"""A log like SkyServer's: boxes on the sky, with planted hot spots, sliding-window robots, a flood and noise."""

import numpy as np
import polars as pl

from goalseg.compiled import Array

NOISE, ROBOT, FLOOD = -1, -2, -3  # in the column `spot`; hot spots count from 0, the most popular first
TABLES = ("photoprimary", "photoobjall", "specobj", "apogeestar")
_SHARES = {ROBOT: 0.05, FLOOD: 0.02}
_HOT_SHARE = 0.25
_ROBOT_RUN = 250
_USERS = 4000
_FORM_DEFAULT = 0, 180.0, 2.0, 0.2, 0.2
_SPELLINGS = (
    "SELECT objid, ra, dec FROM {} WHERE ra BETWEEN {} AND {} AND dec BETWEEN {} AND {}",
    "SELECT TOP 1000 * FROM {} p WHERE p.ra >= {} AND p.ra <= {} AND p.dec >= {} AND p.dec <= {}",
    "SELECT count(*) FROM {} WHERE {} < ra AND ra < {} AND {} < dec AND dec < {}",
)


def generate_sky_log(size: int = 1_370_000, *, hot_spots: int = 40, seed: int = 0) -> pl.DataFrame:
    """`sql`, `dialect`, `user` and the truth, `spot`. A quarter of the queries are in hot spots, by Zipf's law."""
    rng = np.random.default_rng(seed)
    popularity = 1 / np.arange(1, hot_spots + 1)
    hot = rng.choice(hot_spots, round(_HOT_SHARE * size), p=popularity / popularity.sum())
    flood, robots = round(_SHARES[FLOOD] * size), round(_SHARES[ROBOT] * size / _ROBOT_RUN)
    noise = size - len(hot) - flood - robots * _ROBOT_RUN

    around = _anywhere(hot_spots, rng)[hot]
    around[:, 1:3] += around[:, 3:] * rng.normal(0, 0.15, (len(hot), 2))
    around[:, 3:] *= rng.lognormal(0, 0.2, (len(hot), 2))
    windows = np.repeat(_anywhere(robots, rng), _ROBOT_RUN, axis=0)
    windows[:, 3] = 0.05
    windows[:, 1] = windows[:, 1].round(1) * 0.9 + 0.05 * np.tile(np.arange(_ROBOT_RUN), robots)
    boxes = np.vstack([around, np.tile(_FORM_DEFAULT, (flood, 1)), _anywhere(noise, rng), windows])

    people = size - len(windows)
    spots = np.concatenate([hot, np.repeat([FLOOD, NOISE, ROBOT], [flood, noise, len(windows)])])
    users = np.concatenate([rng.integers(_USERS, size=people), _USERS + np.arange(len(windows)) // _ROBOT_RUN])
    spellings = np.where(np.isin(spots, (FLOOD, ROBOT)), 0, rng.integers(len(_SPELLINGS), size=size))
    moments = rng.random(size)
    moments[people:].sort()  # a robot's windows come in order, among everyone else's queries
    log = pl.DataFrame({"sql": _sql(boxes, spellings), "dialect": "tsql", "user": users, "spot": spots})
    return log.with_columns(user=pl.format("user{}", "user"))[moments.argsort()]


def _anywhere(count: int, rng: np.random.Generator) -> Array:
    """Rows of table, middle (ra, dec) and size (ra, dec). Sizes run from 0.02 to 5 degrees."""
    sizes = np.exp(rng.uniform(np.log(0.02), np.log(5), (count, 1))) * rng.lognormal(0, 0.2, (count, 2))
    tables = rng.choice(len(TABLES), count, p=(0.55, 0.25, 0.15, 0.05))
    return np.column_stack([tables, rng.uniform(5, 355, count), rng.uniform(-60, 80, count), sizes])


def _sql(boxes: Array, spellings: Array) -> pl.Series:
    edges = [(boxes[:, axis] + side * boxes[:, axis + 2] / 2).round(4) for axis in (1, 2) for side in (-1, 1)]
    parts = pl.DataFrame(
        [
            pl.Series(TABLES).gather(boxes[:, 0].astype(int)).alias("table"),
            *(pl.Series(str(at), edge) for at, edge in enumerate(edges)),
        ]
    )
    texts = [
        pl.when(pl.Series(spellings == at)).then(pl.format(text, *parts.columns)) for at, text in enumerate(_SPELLINGS)
    ]
    return parts.select(pl.coalesce(texts)).to_series()
