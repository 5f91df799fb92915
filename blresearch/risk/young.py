"""The risk of assets that have a short history, or that a risk model does not cover.

`with_young_assets` adds them to a covariance. `backfill` completes a window instead, after Stambaugh (1997).
A young asset is regressed on older ones. Its missing rows are the fitted values plus its own residuals,
recycled, and its column is then set to the mean and variance of the rows that it really has. Any estimator
applied to the result sees a complete sample, and so stays positive definite.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.spans import is_daily
from blresearch.market import History
from blresearch.risk.covariance import Covariance
from blresearch.risk.linalg import Cholesky
from blresearch.risk.moments import Moments, RollingMoments
from blresearch.risk.sampling import closest_regressors, recent_returns

# An asset with no returns is taken for a typical one. That guess weighs as much as this many of its own.
_GUESS_BARS = 5


def with_young_assets(risk: Covariance, history: History, assets: Positions, young: Mask) -> Covariance:
    """The covariance of `assets`, from `risk`, which is that of those that are not `young`.

    Each young asset gets a beta to the average of the others and a specific variance, from the returns that
    it has. They are shrunk towards 1 and towards a typical variance, after Vasicek (1973).
    """
    per_year, average = history.periods_per_year, np.full(len(risk), 1 / len(risk))
    ages = history.age[assets[young]]
    longest = history.bars("6m" if is_daily(per_year) else "5y")
    window = recent_returns(history, max(min(int(ages.max()), longest), 1))
    everywhere = np.zeros(window.shape[1])
    everywhere[assets[~young]] = average
    known = np.arange(len(window))[::-1, None] < ages
    market, returns = (window @ everywhere)[:, None] * known, window[:, assets[young]] * known
    guess = _GUESS_BARS * max(float(risk.quadratic(average)), 1e-12) / per_year
    betas = (np.vecdot(market.T, returns.T) + guess) / (np.vecdot(market.T, market.T) + guess)
    residuals = returns - market * betas
    # About half of a typical asset's variance is its own.
    squares = per_year * np.vecdot(residuals.T, residuals.T) + _GUESS_BARS * risk.variances.mean() / 2
    extended = risk.extended(average, betas, squares / (known.sum(axis=0) + _GUESS_BARS))
    return extended.subset(np.argsort(np.argsort(young, kind="stable")))


def padded_window(history: History, assets: Positions, bars: int) -> Moments:
    """The last `bars` excess returns, with the average of the others in each young asset's missing rows."""
    returns = recent_returns(history, bars).take(assets, axis=1)
    known = np.arange(len(returns))[::-1, None] < history.age[assets]
    average = (returns * known).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    return Moments(np.where(known, returns, average[:, None]))


def backfill(window: Array, ages: NDArray[np.int32]) -> Array:
    """`window` with the rows from before each column's age filled in, from the oldest to the youngest."""
    count, order = len(window), np.argsort(-ages, kind="stable")
    series, ages = window.T[order], ages[order]
    first = int(np.count_nonzero(ages >= count))
    likeness = _likeness(series, ages[first:])
    older, total = 0, np.zeros(count)
    for young in range(first, len(series)):
        age = ages[young]
        # Assets of one age do not explain each other, so their order cannot matter.
        if age < ages[young - 1]:
            older, total = young, total + series[older:young].sum(axis=0)
        closest = closest_regressors(likeness[young - first, :older], age)
        factors = series[:older] if closest is None else np.vstack([total / older, series[closest]])
        series[young] = _completed(series[young, -age:], factors)
    return np.ascontiguousarray(series[np.argsort(order)].T)


class ExpandingBackfill:
    """Completes a window that only grows, at a cost for each date that barely grows with it.

    An asset's regression is fitted on its first `shortest` bars, against the older assets of that time, and
    again whenever its history has doubled, up to `longest` bars. In between, and ever after, its missing
    rows do not change, so the window's sums carry over from date to date.
    """

    def __init__(self, shortest: int, longest: int, decay: float) -> None:
        self._shortest, self._longest = shortest, max(longest, shortest)
        self._rolling = RollingMoments(decay)
        self._missing: dict[tuple[int, int, int], Array] = {}
        """The stand-in returns by asset, its first row, and the number of bars fitted."""
        self._shown: dict[int, Array] = {}
        self._panel: Array = np.empty((0, 0))
        self._rows = 0

    def moments(self, history: History, assets: Positions) -> Moments:
        """The moments of `assets` since the oldest of them began. Dates must come in order."""
        stop, ages = history.row + 1, history.age[assets]
        real, bars = history.window(stop), int(ages.max())
        self._extend(real)
        rewritten = np.zeros(len(assets), bool)
        young = np.flatnonzero(ages < bars)
        for column, asset, age in zip(young, assets[young].tolist(), ages[young].tolist(), strict=True):
            missing = self._before(history, asset, stop - age)
            if self._shown.get(asset) is not missing:
                self._panel[: stop - age, asset] = self._shown[asset] = missing
                rewritten[column] = True
        whole = self._rolling.advance(self._panel[stop - bars : stop], stop, assets, rewritten)
        return _Rescaled(whole, ages) if len(young) else whole

    def _extend(self, real: Array) -> None:
        if len(self._panel) < len(real):
            grown = np.empty((2 * len(real), real.shape[1]))
            if self._rows:
                grown[: self._rows] = self._panel[: self._rows]
            self._panel = grown
        self._panel[self._rows : len(real)] = real[self._rows :]
        self._rows = len(real)

    def _before(self, history: History, asset: int, start: int) -> Array:
        """The stand-ins for an asset's returns before its first, which is on row `start`."""
        age = history.row + 1 - start
        doubled = self._shortest << (age // self._shortest).bit_length() - 1
        fit = (asset, start, self._longest if age >= self._longest else doubled)
        if fit not in self._missing:
            self._missing[fit] = self._fit(history, *fit)
        return self._missing[fit]

    def _fit(self, history: History, asset: int, start: int, age: int) -> Array:
        then, stop = history.at(start + age - 1), start + age
        real, older = then.window(stop), np.flatnonzero(then.age > age)
        own = real[start:, asset]
        if not len(older):
            return np.resize(own[::-1], start)[::-1]
        recent = real[start:].take(older, axis=1)
        likeness = ((own - own.mean()) @ recent) ** 2 / (np.vecdot(recent.T, recent.T) + 1e-300)
        closest = closest_regressors(likeness, age)
        factors = [] if closest is None else [_average(then, then.age > age)]
        for other in (older if closest is None else older[closest]).tolist():
            begins = stop - int(then.age[other])
            factors.append(np.concatenate([self._before(then, other, begins), real[begins:, other]]))
        return _completed(own, np.array(factors))[:start]


def _average(history: History, chosen: Mask) -> Array:
    """On each row, the average excess return of those of the `chosen` assets that had one."""
    past = history.past
    return past.excess @ chosen.astype(float) / np.maximum((past.observed & chosen).sum(axis=1), 1)


class _Rescaled(Moments):
    """A completed window, with each column moved to the mean and variance of its last `ages` rows."""

    def __init__(self, whole: Moments, ages: NDArray[np.int32]) -> None:
        self._whole = whole
        self.count, self.decay, self.weights, self.total = (
            whole.count,
            whole.decay,
            whole.weights,
            whole.total,
        )
        # Sums over the real rows of each column, and over all of its rows, with one pass over the window.
        cuts = np.unique(self.count - ages)
        blocks = np.split(whole.data, cuts[1:])
        sums = np.array([[block.sum(axis=0), np.einsum("ti,ti->i", block, block)] for block in blocks])
        sums = sums[::-1].cumsum(axis=0)[::-1]
        own = sums[np.searchsorted(cuts, self.count - ages), :, np.arange(len(ages))].T
        (mean, spread), (filled_mean, filled_spread) = (
            _spread(own[0], own[1], ages),
            _spread(sums[0, 0], sums[0, 1], self.count),
        )
        self._stretch = np.divide(spread, filled_spread, out=np.ones(len(ages)), where=filled_spread > 0)
        self._shift = mean - self._stretch * filled_mean
        self.mean = whole.mean * self._stretch + self._shift

    @cached_property
    def data(self) -> Array:  # type: ignore[override]
        return self._whole.data * self._stretch + self._shift

    @cached_property
    def scatter(self) -> Array:
        return self._whole.scatter * np.outer(self._stretch, self._stretch)


def _spread(total: Array, squares: Array, count: NDArray[np.int32] | int) -> tuple[Array, Array]:
    return total / count, np.sqrt(np.maximum(squares - total**2 / count, 0.0) / (count - 1))


def _likeness(series: Array, ages: NDArray[np.int32]) -> Array:
    """For each of the last series, which have `ages`: how much of it each series explains over those rows."""
    alive = (np.arange(series.shape[1])[::-1] < ages[:, None]).astype(float)
    young = series[len(series) - len(ages) :] * alive
    young -= alive * (young.sum(axis=1) / ages)[:, None]
    return (young @ series.T) ** 2 / (alive @ (series * series).T + 1e-300)


def _completed(own: Array, factors: Array) -> Array:
    """A whole column for the returns `own`, which match the last rows of `factors`, one in each row."""
    age, count, mean = len(own), factors.shape[1], own.mean()
    factors = factors - factors[:, -age:].mean(axis=1, keepdims=True)
    recent, centred = factors[:, -age:], own - mean
    fitted = Cholesky(recent @ recent.T).solve(recent @ centred) @ factors
    column = fitted + np.resize((centred - fitted[-age:])[::-1], count)[::-1]
    column -= column.mean()
    spread = np.sqrt(column @ column / (count - 1))
    return mean + column * (np.sqrt(centred @ centred / (age - 1)) / (spread or 1.0))
