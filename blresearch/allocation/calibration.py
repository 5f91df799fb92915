"""A strategy's own record of realised against claimed risk, by which its limits on risk are scaled.

An optimiser seeks out the portfolios whose risk the model understates, so even an unbiased model claims too
little for the optimal one. Each later bar's return on a decision's weights is divided by the volatility that
was claimed for them. The root mean square of those is the bias statistic of commercial risk models.

A long average lags a bias that grows, and a short one is noisy. Either error lets risk past a limit, so a
limit is divided by the higher of the two.
"""

from functools import lru_cache

import numpy as np

from blresearch.allocation.problem import Problem, RiskRatios
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.market.history import History

# In bars. The ratio has an error near 1 / √(2n), which a half-life of this many keeps well within a tenth.
_SHORT_HALF_LIFE = 36
_LONG_HALF_LIFE_YEARS = 1.0
_PRIOR_BARS = 6  # The weight of the belief that the model is right.
_FURTHEST = 3.0  # One bad tick must not close a mandate down, or one quiet spell throw it open.
_LARGEST_MOVE = 10.0  # In claimed volatilities, for the same reason.
_NO_RISK = 1e-12


class Calibration:
    """Call `ratios` before each decision, and `record` after it.

    With `both_ways` it also loosens a limit, and moves a target for volatility. Otherwise it only tightens.
    """

    def __init__(self, both_ways: bool) -> None:
        self._both_ways = both_ways
        # A row for the short and the long half-life, and a column for total and active risk.
        self._squares, self._counts = np.zeros((2, 2)), np.zeros((2, 2))
        self._last: tuple[int, Positions, Array, Mask] | None = None
        self._index: tuple[Array, Array] | None = None
        """An index's returns, and how much of it each of the two scaled portfolios is short."""

    def ratios(self, history: History) -> RiskRatios:
        """The ratios as of today, from the bars since each earlier decision."""
        if self._last is not None and history.row > self._last[0]:
            row, assets, scaled, risky = self._last
            returns = history.window(history.row - row).take(assets, 1).dot(scaled.T)
            if self._index is not None:
                index, short = self._index
                excess = index[row + 1 : history.row + 1] - history.recent(len(returns))[1]
                returns -= np.outer(excess, short)
            kept, added, count = _decay(len(returns), history.periods_per_year)
            squares = np.minimum(history.periods_per_year * returns**2, _LARGEST_MOVE**2)
            self._squares = kept * self._squares + added.dot(squares)
            self._counts = kept * self._counts + count * risky
            self._last = (history.row, assets, scaled, risky)
        ratios = np.sqrt((self._squares + _PRIOR_BARS) / (self._counts + _PRIOR_BARS))
        least = 1 / _FURTHEST if self._both_ways else 1.0
        short, long = np.minimum(np.maximum(ratios, least), _FURTHEST).tolist()
        total, active = map(max, short, long)
        return RiskRatios(total, active, target=long[0] if self._both_ways else 1.0)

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
        self._last = (problem.history.row, problem.assets, scales[:, None] * both, risky)


@lru_cache(maxsize=32)
def _decay(bars: int, periods_per_year: float) -> tuple[Array, Array, Array]:
    """By half-life: the weight of what came before some `bars`, their own weights, and the sum of those."""
    longer = max(_LONG_HALF_LIFE_YEARS * periods_per_year, _SHORT_HALF_LIFE)
    decay = 0.5 ** (np.arange(bars, -1, -1) / np.array([[_SHORT_HALF_LIFE], [longer]]))
    return decay[:, :1].copy(), decay[:, 1:].copy(), decay[:, 1:].sum(axis=1, keepdims=True)
