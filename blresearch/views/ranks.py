"""Ranks and standard scores across the assets of a date. Tables are date by asset, with NaN for no value."""

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions

FEWEST_ASSETS = 3
"""A date with fewer values than this has no cross-section to rank."""
_LARGEST_Z = 3.0


class Ordering:
    """A table sorted once, so that any part of each row can then be ranked without sorting again."""

    def __init__(self, values: Array) -> None:
        self.known = ~np.isnan(values)
        # NumPy's fast sort gives way to a slow one on meeting a NaN.
        filled = np.where(self.known, values, np.inf)
        self._order = (filled.argsort(axis=1) + np.arange(len(values))[:, None] * values.shape[1]).ravel()
        ordered = filled.ravel()[self._order].reshape(values.shape)
        starts = np.ones(values.shape, bool)
        starts[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) | (ordered[:, 1:] == np.inf)
        self._ties = None if starts.all() else starts.ravel().nonzero()[0]

    def ranks(self, among: Mask | None = None) -> Array:
        """Each value's rank less its row's mean rank. Ties share theirs, and a cell left out gets zero."""
        kept = self.known if among is None else self.known & among
        counted = kept.ravel()[self._order].reshape(kept.shape)
        running = counted.cumsum(axis=1, dtype=float)
        ranks = running - (running[:, -1:] + 1) / 2
        if self._ties is not None:
            lengths = np.diff(self._ties, append=ranks.size)
            sizes = np.add.reduceat(counted.ravel(), self._ties, dtype=np.intp)
            ranks = np.repeat(ranks.ravel()[self._ties + lengths - 1] - (sizes - 1) / 2, lengths)
        placed = np.empty(kept.size)
        placed[self._order] = ranks.ravel() * counted.ravel()
        return placed.reshape(kept.shape)

    def levels(self) -> Positions:
        """Each value's place among the distinct values of its row, from 1. A cell with none gets zero."""
        starts = np.full(self.known.size, self._ties is None)
        if self._ties is not None:
            starts[self._ties] = True
        placed = np.empty(self.known.size, np.intp)
        placed[self._order] = starts.reshape(self.known.shape).cumsum(axis=1).ravel()
        return placed.reshape(self.known.shape) * self.known


def cosines(first: Array, second: Array) -> Array:
    """The correlation of each pair of centred rows; NaN if either is all zeros."""
    scale = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
    return np.vecdot(first, second) / np.where(scale > 0, scale, np.nan)


def rank_correlations(first: Array, second: Array) -> Array:
    """Spearman's correlation on each date, over the assets that have both values."""
    both = ~np.isnan(first) & ~np.isnan(second)
    found = cosines(Ordering(first).ranks(both), Ordering(second).ranks(both))
    return np.where(both.sum(axis=1) >= FEWEST_ASSETS, found, np.nan)


def standardised(values: Array, method: str) -> Array:
    """Ranks, or the values cut off at three deviations, with mean 0 and deviation 1. Equal values give 0."""
    if len(values) < 2 or values.min() == values.max():
        return np.zeros(len(values))
    if method == "rank":
        ordered = np.sort(values)
        values = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
    scores = ((values - values.mean()) / values.std()).clip(-_LARGEST_Z, _LARGEST_Z)
    return scores - scores.mean()
