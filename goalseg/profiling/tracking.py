"""Following clusters from pane to pane: their ids, what characterises them, and what became of them."""

from collections.abc import Sequence
from heapq import nlargest
from itertools import repeat

import msgspec
import numpy as np

from goalseg.compiled import Array
from goalseg.profiling.kmeans import Partition, centroid_distances
from goalseg.profiling.panes import Change

Shares = dict[str, float]

_AKIN = 0.75  # centroids further apart than this are not one cluster at two times, nor parent and child
_SLID = 0.3  # how far a centroid moves before that is news
_CHANCE = 0.5  # the centroid of n schemas strays by up to about this over the root of n
_MOVED = 0.25  # the change in an attribute's share that counts as gaining or losing it
_MOST_ATTRIBUTES = 12


class Track(msgspec.Struct):
    """A cluster as the last pane left it."""

    id: int
    size: int
    centroid: Shares
    attributes: list[str]
    anchor: Shares  # the centroid when a change was last reported
    anchor_size: int


class Tracker(msgspec.Struct):
    tracks: list[Track] = []
    next_id: int = 0

    def follow(self, found: Partition, names: list[str], inherited: Array) -> list[Change]:
        """Replace the tracks by one for each cluster found, in its order.

        `inherited[i, j]` is how many schemas of cluster j were in track i after the last pane.
        """
        before, centroids = self.tracks, found.centroids
        apart = _distances([track.centroid for track in before], centroids, names)
        heirs = _pair_off(apart)
        self.tracks = []
        for number, attributes in enumerate(_characteristics(found, names)):
            present = np.flatnonzero(centroids[:, number])
            shares = dict(zip([names[at] for at in present.tolist()], centroids[present, number].tolist(), strict=True))
            size = round(found.sizes[number])
            track = Track(self.next_id, size, shares, attributes, shares, size)
            if number in heirs:
                past = before[heirs[number]]
                track.id, track.anchor, track.anchor_size = past.id, past.anchor, past.anchor_size
            else:
                self.next_id += 1
            self.tracks.append(track)
        if not before:
            return []
        # The first few of a new kind wait in some far cluster, which does not make it their parent.
        kin = np.where(apart < _AKIN, inherited, 0)
        changes = [
            _arrival(track, before, kin[:, number]) for number, track in enumerate(self.tracks) if number not in heirs
        ]
        changes += [
            _departure(track, self.tracks, inherited[number])
            for number, track in enumerate(before)
            if number not in heirs.values()
        ]
        return changes + self._slides({change.other for change in changes}, centroids, names)

    def _slides(self, reshaped: set[int | None], centroids: Array, names: list[str]) -> list[Change]:
        """A cluster that gave or took a part has moved for that reason, which is not reported twice."""
        slides = []
        moves = _distances([track.anchor for track in self.tracks], centroids, names).diagonal()
        for track, move in zip(self.tracks, moves, strict=True):
            slid = move > _SLID + _CHANCE / min(track.size, track.anchor_size) ** 0.5
            if slid and track.id not in reshaped:
                gained, lost = _risen(track.anchor, track.centroid), _risen(track.centroid, track.anchor)
                slides.append(Change("slid", track.id, track.attributes, gained=gained, lost=lost))
            if slid or track.id in reshaped or (track.size >= 2 * track.anchor_size and move < _SLID):
                track.anchor, track.anchor_size = track.centroid, track.size
        return slides


def as_columns(centroids: Sequence[Shares], names: list[str]) -> Array:
    """Attribute by centroid. One more row pools the attributes that are not among `names`."""
    row_of = dict(zip(names, range(len(names)), strict=True))
    columns = np.zeros((len(names) + 1, len(centroids)))
    for number, shares in enumerate(centroids):
        rows = np.fromiter(map(row_of.get, shares, repeat(len(names))), np.int64, len(shares))
        columns[:, number] = np.bincount(rows, np.fromiter(shares.values(), float, len(shares)), len(names) + 1)
    return columns


def _distances(earlier: Sequence[Shares], centroids: Array, names: list[str]) -> Array:
    return centroid_distances(as_columns(earlier, names), np.vstack([centroids, np.zeros(centroids.shape[1])]))


def _pair_off(apart: Array) -> dict[int, int]:
    """From new clusters to the old ones whose ids they take, nearest first."""
    heirs: dict[int, int] = {}
    olds, news = np.nonzero(apart < _AKIN)
    for _, old, new in sorted(zip(apart[olds, news].tolist(), olds.tolist(), news.tolist(), strict=True)):
        if new not in heirs and old not in heirs.values():
            heirs[new] = old
    return heirs


def _arrival(track: Track, before: list[Track], inherited: Array) -> Change:
    if 2 * inherited.sum() >= track.size:
        return Change("split", track.id, track.attributes, before[inherited.argmax()].id)
    return Change("appeared", track.id, track.attributes)


def _departure(track: Track, after: list[Track], bequeathed: Array) -> Change:
    if 2 * bequeathed.sum() >= track.size:
        return Change("merged", track.id, track.attributes, after[bequeathed.argmax()].id)
    return Change("faded", track.id, track.attributes)


def _characteristics(found: Partition, names: list[str]) -> list[list[str]]:
    """By cluster: its common attributes, those that the other clusters lack first."""
    inside = found.centroids
    outside = (inside.sum(axis=1, keepdims=True) - inside) / max(len(found.sizes) - 1, 1)
    common = (inside > 0) & (inside >= inside.max(axis=0, initial=0) / 3)
    telling = (inside * (1.01 - outside)).round(6)
    ranked = []
    for number in range(len(found.sizes)):
        rows = np.flatnonzero(common[:, number])
        ranked.append(
            [names[row] for row in rows[np.argsort(-telling[rows, number], kind="stable")[:_MOST_ATTRIBUTES]]]
        )
    return ranked


def _risen(before: Shares, after: Shares) -> list[str]:
    rises = {name: share - before.get(name, 0) for name, share in after.items()}
    return [name for name in nlargest(_MOST_ATTRIBUTES, rises, key=rises.__getitem__) if rises[name] >= _MOVED]
