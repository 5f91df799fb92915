"""A strategy's own record of realised against claimed risk, by which its limits on risk are scaled.

An optimiser seeks out the portfolios whose risk the model understates, so even an unbiased model claims too
little for the optimal one. Each later bar's return on a decision's weights is divided by the volatility that
was claimed for them. The root mean square of those is the bias statistic of commercial risk models.

A long average lags a bias that grows, and a short one is noisy. Either error lets risk past a limit, so a
limit is divided by the higher of the two.

Betas have a like fault. The assets that a forecast favours may have other betas ahead than they had over the
window, as last year's winners do. So each beta moves by a multiple of the asset's alpha, which is the slope
that the strategy's own past errors in beta show. It turns with the market, so it has the short memory.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from blresearch.allocation.problem import Problem, RiskRatios
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import DataError
from blresearch.market.clocks import moving_sums, redundancy
from blresearch.market.history import History
from blresearch.risk.sampling import recent_returns

# In bars. The ratio has an error near 1 / √(2n), which a half-life of this many keeps well within a tenth.
_SHORT_HALF_LIFE = 36
_LONG_HALF_LIFE_YEARS = 1.0
_PRIOR_BARS = 6  # The weight of the belief that the model is right.
_FURTHEST = 3.0  # One bad tick must not close a mandate down, or one quiet spell throw it open.
_LARGEST_MOVE = 10.0  # In claimed volatilities, for the same reason.
_NO_RISK = 1e-12
_ROUNDING = 1e-7  # Of a sum of weights, or of an alpha.


class MarketBetas(NamedTuple):
    """The assets' betas under the risk model, and the direction in which those may be biased."""

    market: Array
    """The benchmark. If that is cash or missing, the weights by caps, or else equal ones."""
    variance: float
    betas: Array
    alphas: Array
    """The means less the betas times the market's, with a root mean square of 1 unless they are all zero."""

    @classmethod
    def of(cls, problem: Problem) -> "MarketBetas":
        market = problem.benchmark
        if market is None or not (problem.residual or market.sum() > _ROUNDING):
            caps = None if problem.history is None else problem.history.latest_caps
            market = np.zeros(len(problem.assets)) if caps is None else np.nan_to_num(caps[problem.assets])
            market = market / market.sum() if market.any() else np.full(len(market), 1 / len(market))
        covariances = problem.risk @ market
        if not (variance := float(covariances @ market)) > 0:
            raise DataError("The benchmark has no risk, so no asset has a beta to it. Use another exposure.")
        alphas = problem.mean - covariances * (market @ problem.mean / variance)
        size = np.sqrt(np.mean(alphas**2))
        return cls(market, variance, covariances / variance, alphas / (size if size > _ROUNDING else np.inf))


def calibrated_betas(problem: Problem) -> Array:
    """The betas that a limit holds to. The market's own stays as it is, whatever the correction."""
    _, variance, betas, alphas = MarketBetas.of(problem)
    return (betas + problem.risk_ratios.beta * alphas) * (variance / (variance + problem.untracked))


class Calibration:
    """Call `ratios` before each decision, and `record` after it.

    With `both_ways` it also loosens a limit, and moves a target for volatility. Otherwise it only tightens.
    With `betas` it also follows the errors in beta.
    """

    def __init__(self, both_ways: bool, betas: bool = False) -> None:
        self._both_ways, self._betas = both_ways, betas
        # A row for the short and the long half-life, and a column for total and active risk.
        self._squares, self._counts = np.zeros((2, 2)), np.zeros((2, 2))
        self._regression = np.zeros(3)
        """For the slope of the errors in beta: the sums of x², of xy and of (xy)²."""
        self._last: tuple[int, Positions, Array, Mask] | None = None
        self._index: tuple[Array, Array] | None = None
        """An index's returns, and how much of it each of the two scaled portfolios is short."""

    def ratios(self, history: History) -> RiskRatios:
        """The ratios as of today, from the bars since each earlier decision."""
        if self._last is not None and history.row > self._last[0]:
            row, assets, portfolios, risky = self._last
            self._learn(
                history, recent_returns(history, history.row - row).take(assets, 1), portfolios, risky
            )
            self._last = (history.row, assets, portfolios, risky)
        ratios = np.sqrt((self._squares + _PRIOR_BARS) / (self._counts + _PRIOR_BARS))
        least = 1 / _FURTHEST if self._both_ways else 1.0
        short, long = np.minimum(np.maximum(ratios, least), _FURTHEST).tolist()
        total, active = map(max, short, long)
        # The slope keeps only the share of its square that is not sampling error (James and Stein, 1961).
        squares, products, noise = self._regression.tolist()
        slope = (products - noise / products) / squares if products**2 > noise + _NO_RISK else 0.0
        return RiskRatios(total, active, long[0] if self._both_ways else 1.0, slope)

    def _learn(self, history: History, bars: Array, portfolios: Array, risky: Mask) -> None:
        returns, overlap = np.sqrt(history.periods_per_year) * bars.dot(portfolios.T), history.overlap
        if self._index is not None:
            (index, short), cash = self._index, history.recent(len(bars) + overlap - 1)[1]
            excess = moving_sums(index[history.row + 1 - len(cash) : history.row + 1] - cash, overlap)
            returns[:, :2] -= np.outer(np.sqrt(history.periods_per_year) * excess[-len(bars) :], short)
        returns = np.minimum(np.maximum(returns, -_LARGEST_MOVE), _LARGEST_MOVE)
        kept, added, count = _decay(len(bars), history.periods_per_year, redundancy(overlap))
        self._squares = kept * self._squares + added.dot(returns[:, :2] ** 2)
        self._counts = kept * self._counts + count * risky
        if self._betas:
            x, y = returns[:, 2:].T
            terms = added[0] * x * y
            sums = [added[0] @ x**2, terms.sum(), redundancy(overlap) * terms @ terms]
            self._regression = kept[0] ** [1, 1, 2] * self._regression + sums

    def record(self, problem: Problem, weights: Array) -> None:
        """Keep the weights and the active weights, each scaled to a claimed volatility of 1."""
        assert problem.history is not None
        both = np.array([weights, 0 * weights if problem.benchmark is None else weights - problem.benchmark])
        variances = problem.risk.quadratic(both)
        variances[1] += problem.untracked
        risky = variances > _NO_RISK
        scales = risky / np.sqrt(np.maximum(variances, _NO_RISK))
        if problem.residual is not None:
            both[1], self._index = weights, (problem.residual.returns, scales * [0, 1])
        portfolios = scales[:, None] * both
        if self._betas:
            portfolios = np.vstack([portfolios, _beta_regression(problem, weights)])
        self._last = (problem.history.row, problem.assets, portfolios, risky)


def _beta_regression(problem: Problem, weights: Array) -> Array:
    """Two portfolios, x and y: the market times the weights' alpha, and the weights hedged by their beta.

    Both are over y's claimed volatility, so that each bar's error has the same variance.
    """
    market, _, betas, alphas = MarketBetas.of(problem)
    hedged = weights - (betas @ weights) * market
    variance = float(problem.risk.quadratic(hedged))
    return np.array([(alphas @ weights) * market, hedged]) / (
        variance**0.5 if variance > _NO_RISK else np.inf
    )


@lru_cache(maxsize=32)
def _decay(bars: int, periods_per_year: float, alike: float) -> tuple[Array, Array, Array]:
    """By half-life: the weight of what came before some `bars`, their own weights, and the sum of those.

    So many bars are `alike` that together they count as one.
    """
    short = _SHORT_HALF_LIFE * alike
    longer = max(_LONG_HALF_LIFE_YEARS * periods_per_year, short)
    decay = 0.5 ** (np.arange(bars, -1, -1) / np.array([[short], [longer]]))
    added = decay[:, 1:] / alike
    return decay[:, :1].copy(), added, added.sum(axis=1, keepdims=True)
