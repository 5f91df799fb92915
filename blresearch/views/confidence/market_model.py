"""A plain risk model for judging forecasts, which exists from a market's first returns."""

from dataclasses import dataclass
from functools import cached_property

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


class MarketModel:
    """S = σ²ββ' + diag(specific): one market factor, and independent specific returns. All are annual.

    Its methods take a row for each model, and cost O(N) a row.
    """

    def __init__(self, betas: Array, specific: Array, market_variance: float) -> None:
        self.betas, self.specific, self.market_variance = betas, specific, market_variance
        self._loadings, self._deviations = (market_variance**0.5 * betas)[:, None], np.sqrt(specific)
        self._inverses: dict[tuple[int, ...], tuple[bytes, Inverse]] = {}  # The latest of each shape.

    def subset(self, assets: Positions) -> "MarketModel":
        """The model of some of the assets."""
        if len(assets) == len(self.betas):
            return self
        return MarketModel(self.betas[assets], self.specific[assets], self.market_variance)

    def times(self, weights: Array) -> Array:
        """S times each row."""
        return weights * self.specific + weights.dot(self._loadings).dot(self._loadings.T)

    def variance(self, weights: Array) -> Array:
        """w'Sw, for a vector or for each row."""
        return (weights * weights).dot(self.specific) + self.market_variance * weights.dot(self.betas) ** 2

    @cached_property
    def whole_inverse(self) -> "Inverse":
        """S⁻¹."""
        return Inverse(self, np.ones(len(self.betas), bool))

    def inverse(self, covered: Mask) -> "Inverse":
        """S⁻¹ among the `covered` assets. It is kept, as those seldom change before the model does."""
        known, cells = self._inverses.get(covered.shape), covered.tobytes()
        if known is None or known[0] != cells:
            inverse = (
                self.whole_inverse if np.count_nonzero(covered) == covered.size else Inverse(self, covered)
            )
            known = self._inverses[covered.shape] = cells, inverse
        return known[1]

    def basket_tilt(self, baskets: Array, surprises: Array) -> Array:
        """P'(PSP')⁻¹ times the `surprises` of views on the rows of P, the `baskets`."""
        covariance = self.times(baskets) @ baskets.T
        if len(baskets) == 1:
            return baskets[0] * (surprises[0] / (covariance[0, 0] + _TINY))
        return Cholesky(covariance).solve(surprises) @ baskets

    def whiten(self, weights: Array) -> Array:
        """Each row as bets on independent risks of unit variance, so that dot products are covariances."""
        return np.concatenate([weights * self._deviations, weights.dot(self._loadings)], axis=1)


class Inverse:
    """S⁻¹ by the Sherman-Morrison formula, among the assets that are `covered`, for all rows or for each."""

    def __init__(self, model: MarketModel, covered: Mask) -> None:
        self._precisions = covered / model.specific
        self._loadings = self._precisions * model.betas
        self._hedges = (
            self._loadings / (1 / model.market_variance + self._loadings.dot(model.betas))[..., None]
        )

    def times(self, values: Array) -> Array:
        """S⁻¹ times a vector, or each row. Assets that are not covered get zero."""
        return self._precisions * values - np.vecdot(self._loadings, values)[..., None] * self._hedges

    @cached_property
    def least_variance(self) -> Array:
        """The portfolio of least variance, where one mask covers all rows."""
        return summing_to_one(self.times(np.ones(len(self._precisions))))


def summing_to_one(weights: Array) -> Array:
    """The weights scaled to sum to 1, unless they sum to nothing."""
    return weights / (np.add.reduce(weights) or 1)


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
        known = (ages[:, None] <= history.age).astype(float)
        returns, ones = returns * known, np.ones(known.shape[1])
        market = returns.dot(ones) / np.maximum(known.dot(ones), 1)
        weights = 0.5 ** ((ages - 1) / half_life)
        weighted = weights * market
        fresh = [
            weights.dot(known),
            (weighted * market).dot(known),
            weighted.dot(returns),
            weights.dot(returns**2),
        ]
        sums = 0.5 ** ((history.row - self.row) / half_life) * self.sums + np.array(fresh)

        bars, market_squares, products, squares = sums
        total, total_squares = np.add.reduce(sums[:2], 1).tolist()
        if total_squares <= _TINY * total:
            return MarketModelFit(history.row, sums, self.model)
        variance = total_squares / total
        # Each asset starts as an average one.
        betas = (products + PRIOR_OBSERVATIONS * variance) / (market_squares + PRIOR_OBSERVATIONS * variance)
        residuals = squares - betas * (2 * products - betas * market_squares)
        usual = max(np.add.reduce(residuals) / total, _LEAST_SPECIFIC_SHARE * variance)
        specific = (residuals + PRIOR_OBSERVATIONS * usual) / (bars + PRIOR_OBSERVATIONS)
        model = MarketModel(betas, history.periods_per_year * specific, history.periods_per_year * variance)
        return MarketModelFit(history.row, sums, model)


UNFITTED = MarketModelFit()
"""Records all start from this one, so those that review on the same dates can share each later fit."""
