"""Information coefficients (ICs): how forecasts correlate with the returns that followed, and how surely."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array

_FEWEST_DATES = 3
_NORMAL_QUANTILE = 1.959964
# Good equity signals have ICs of 0.02 to 0.1 with the next month's returns. By horizon in years:
_IMPLAUSIBLE = {1 / 12: 0.25, 0.25: 0.375, 1.0: 0.5}
_STANDARD_ERRORS = 2.5
_FEWEST_TO_ACCUSE = 6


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
