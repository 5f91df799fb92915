"""Information coefficients (ICs): ranks, their correlation with later returns, and its standard error.

Tables are date by asset, with NaN for no value.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask, Positions

FEWEST_ASSETS = 3
"""A date with fewer values than this has no cross-section to rank."""
_LARGEST_Z = 3.0
_FEWEST_DATES = 3
_NORMAL_QUANTILE = 1.959964
# Good equity signals have ICs of 0.02 to 0.1 with the next month's returns. By horizon in years:
_IMPLAUSIBLE = {1 / 12: 0.25, 0.25: 0.375, 1.0: 0.5}
_STANDARD_ERRORS = 2.5
_FEWEST_TO_ACCUSE = 6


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
        order = values.argsort()
        ordered, values = values[order], np.empty(len(values))
        # Searching for the values in order is several times quicker.
        values[order] = (ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right")) / 2
    scores = ((values - values.mean()) / values.std()).clip(-_LARGEST_Z, _LARGEST_Z)
    return scores - scores.mean()


class Mean(NamedTuple):
    """The mean of a series of dates, with its standard error. Either may be NaN."""

    value: float
    error: float
    dates: int

    @property
    def t_statistic(self) -> float:
        return self.value / self.error if self.error > 0 else np.nan

    def too_good(self, years: float, breadth: float = 1.0) -> bool:
        """Whether, as an IC over a horizon of `years`, it is clearly beyond what honest forecasts reach.

        A basket averages away the noise of `breadth` separate bets, and its IC may be that much higher.
        """
        limit = np.sqrt(breadth) * np.interp(years, list(_IMPLAUSIBLE), list(_IMPLAUSIBLE.values()))
        beyond = abs(self.value) - _STANDARD_ERRORS * self.error > limit
        return bool(beyond and self.dates >= _FEWEST_TO_ACCUSE)


def newey_west(series: Array, overlap: int = 0) -> Mean:
    """The mean of the values that are not NaN. Each shares its returns with the `overlap` that follow it.

    Autocovariances count in full through the overlap, and then fade over Newey and West's (1994) number of
    lags. The error is widened by Student's correction for the degrees of freedom that this leaves, so that
    a t-statistic of 2 keeps its meaning in a short sample.
    """
    values = series[~np.isnan(series)]
    count = len(values)
    if count < _FEWEST_DATES * (overlap + 1):
        return Mean(float(values.mean()) if count else np.nan, np.nan, count)
    fading = min(int(4 * (count / 100) ** (2 / 9)), count // 8)
    weights = np.append(np.ones(overlap), 1 - np.arange(1, fading + 1) / (fading + 1))
    gaps = values - values.mean()
    products = np.correlate(np.append(gaps, 0 * weights), gaps)
    # Chance can make the autocovariances cancel the variance, which overlapping returns never truly do.
    total = max(products[0] + 2 * weights @ products[1:], products[0] * (1.0 if overlap else 0.5))
    variance = total / (count - 1 - 2 * weights.sum()) / count
    widening = student_quantile(count / float(1 + 2 * weights @ weights)) / _NORMAL_QUANTILE
    return Mean(float(values.mean()), float(np.sqrt(variance) * widening), count)


def student_quantile(freedom: float) -> float:
    """The 97.5% point of Student's t, by Fisher's expansion: within 1% from two degrees of freedom.

    Every saved run needs it, and importing SciPy's would add to the start of each one.
    """
    z = _NORMAL_QUANTILE
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def timing_scores(bets: Array) -> Array:
    """Date by view: where each bet stands among that view's bets so far, from −1 to 1.

    Centring on the whole sample would use later bets. Those of a slow signal, such as a valuation ratio,
    depend on the returns being forecast, and it would show skill on a random walk (Stambaugh, 1999).
    """
    so_far = pd.DataFrame(bets).expanding()
    counts = so_far.count().to_numpy()
    return (2 * so_far.rank().to_numpy() - 1) / np.where(counts > 0, counts, np.nan) - 1


def timing_correlations(scores: Array, outcomes: Array) -> Array:
    """Each date's part in the uncentred correlation of two tables. Their mean is that correlation."""
    both = ~np.isnan(scores) & ~np.isnan(outcomes)
    scores, outcomes, dated = np.where(both, scores, 0.0), np.where(both, outcomes, 0.0), both.any(axis=1)
    scale = np.linalg.norm(scores) * np.linalg.norm(outcomes)
    return np.where(dated, np.vecdot(scores, outcomes) * dated.sum() / (scale or np.nan), np.nan)


def shared_date_correlations(bets: Array) -> Array:
    """Model by model, from `bets` of model by date by asset. Each pair is compared on shared dates."""
    flat, squares = bets.reshape(len(bets), -1), np.vecdot(bets, bets).astype(float)
    shared = squares @ (squares > 0).T
    scale = np.sqrt(shared * shared.T)
    return (flat @ flat.T / np.where(scale > 0, scale, np.nan)).clip(-1, 1)
