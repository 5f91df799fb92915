"""A plain risk model for judging forecasts, which exists from a market's first returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.market import History
from blresearch.risk.linalg import Cholesky
from blresearch.views.confidence.skill import PRIOR_OBSERVATIONS

# The half-life is a year, or this many bars if that is longer: fewer give betas that are mostly noise.
_HALF_LIFE_BARS = 48
# A lone asset is the market, and would otherwise have no specific variance to divide by.
_LEAST_SPECIFIC_SHARE = 1e-4
_TINY = 1e-16


class MarketModel(NamedTuple):
    """S = σ²ββ' + diag(specific): one market factor, and independent specific returns. All are annual.

    Its methods take a row for each model, and cost O(N) a row.
    """

    betas: Array
    specific: Array
    market_variance: float

    def subset(self, assets: Positions) -> "MarketModel":
        """The model of some of the assets."""
        if len(assets) == len(self.betas):
            return self
        return MarketModel(self.betas[assets], self.specific[assets], self.market_variance)

    def times(self, weights: Array) -> Array:
        """S times each row."""
        return (
            weights * self.specific + (self.market_variance * weights.dot(self.betas))[:, None] * self.betas
        )

    def solve(self, values: Array, covered: Mask) -> Array:
        """S⁻¹ times each row, using only the assets that the row `covered`. The others get zero."""
        precisions = covered / self.specific
        loadings = precisions * self.betas
        market = np.vecdot(loadings, values) / (1 / self.market_variance + loadings.dot(self.betas))
        return precisions * values - market[..., None] * loadings

    def basket_tilt(self, baskets: Array, surprises: Array) -> Array:
        """P'(PSP')⁻¹ times the `surprises` of views on the rows of P, the `baskets`."""
        covariance = self.times(baskets) @ baskets.T
        if len(baskets) == 1:
            return baskets[0] * (surprises[0] / (covariance[0, 0] + _TINY))
        return Cholesky(covariance).solve(surprises) @ baskets

    def whiten(self, weights: Array) -> Array:
        """Each row as bets on independent risks of unit variance, so that dot products are covariances."""
        market = self.market_variance**0.5 * weights.dot(self.betas)
        return np.concatenate([weights * np.sqrt(self.specific), market[:, None]], axis=1)


@dataclass(frozen=True, eq=False)
class MarketModelFit:
    """A `MarketModel` of the exponentially weighted returns up to `row`. The market is the average asset."""

    row: int = -1
    sums: Array | float = 0.0
    model: MarketModel | None = None
    """None while there have been no returns."""

    def updated(self, history: History) -> "MarketModelFit":
        """The fit with the bars since `row` taken in."""
        half_life = max(history.periods_per_year, _HALF_LIFE_BARS)
        returns = history.window(min(history.row - self.row, int(5 * half_life)))
        ages = np.arange(len(returns), 0, -1)
        known = ages[:, None] <= history.age
        returns = np.where(known, returns, 0.0)
        market = np.add.reduce(returns, 1) / np.maximum(np.add.reduce(known, 1), 1)
        weights = 0.5 ** ((ages - 1) / half_life)
        fresh = [
            weights @ known,
            weights * market**2 @ known,
            weights * market @ returns,
            weights @ returns**2,
        ]
        sums = 0.5 ** ((history.row - self.row) / half_life) * self.sums + np.array(fresh)

        bars, market_squares, products, squares = sums
        total = np.add.reduce(bars)
        if np.add.reduce(market_squares) <= _TINY * total:
            return MarketModelFit(history.row, sums, self.model)
        variance = np.add.reduce(market_squares) / total
        # Each asset starts as an average one.
        betas = (products + PRIOR_OBSERVATIONS * variance) / (market_squares + PRIOR_OBSERVATIONS * variance)
        residuals = squares - betas * (2 * products - betas * market_squares)
        usual = max(np.add.reduce(residuals) / total, _LEAST_SPECIFIC_SHARE * variance)
        specific = (residuals + PRIOR_OBSERVATIONS * usual) / (bars + PRIOR_OBSERVATIONS)
        model = MarketModel(betas, history.periods_per_year * specific, history.periods_per_year * variance)
        return MarketModelFit(history.row, sums, model)


UNFITTED = MarketModelFit()
"""Records all start from this one, so those that review on the same dates can share each later fit."""
