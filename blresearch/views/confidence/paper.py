"""Paper portfolios: what each model's forecasts would have earned before costs, and how they behave."""

from typing import NamedTuple

import numpy as np

from blresearch.arrays import Array, Mask
from blresearch.views.confidence.market_model import MarketModel
from blresearch.views.forecasts.views import Views

# Views that claim a Sharpe ratio this small are the prior itself, but for rounding.
_NO_TILT = 1e-7
# With few assets a period says little about its own turbulence, so the usual level counts as this many more.
_PRIOR_ASSETS = 4
# The half-life, in years, of what is known about the forecasts themselves. They have little noise to average.
_MEMORY_YEARS = 2.0
_TINY = 1e-300


class Holdings(NamedTuple):
    """One date's paper portfolios."""

    weights: Array
    """Model by asset. Each row has an annual volatility of at most 1 under `risk`."""
    variances: Array
    """That volatility, squared. It is zero for a model without views."""
    prior: Array
    risk: MarketModel
    tradable: Mask


class Payoffs(NamedTuple):
    """What the paper portfolios earned beyond the prior, before costs. Arrays are period by model."""

    raw: Array
    steadied: Array
    """`raw` over the turbulence of its period, so that one wild month does not drown years of record."""
    exposures: Array
    """The variance that each payoff was expected to have."""
    years: Array
    """The length of each period."""


def payoffs(holdings: Holdings, returns: Array, years: float) -> tuple[Array, Array, Array, float]:
    """One row of `Payoffs`, from the assets' excess `returns` over a period.

    A steadied payoff is close to √(N·years) times the period's information coefficient: the correlation of
    N assets' forecasts with their returns, both net of the market and in units of specific risk.
    """
    surprises = returns - holdings.prior * years
    spread = holdings.risk.solve(surprises, holdings.tradable).dot(surprises) / years
    turbulence = (spread + _PRIOR_ASSETS) / (np.count_nonzero(holdings.tradable) + _PRIOR_ASSETS)
    raw = holdings.weights.dot(surprises)
    return raw, raw / turbulence**0.5, holdings.variances * years, years


def overlapping_correlations(products: Array, squares: Array) -> Array:
    """Correlations from sums of x·y, and of x² over the dates on which y also existed.

    Each pair is compared on the dates that both have, so a late start does not hide a likeness.
    """
    correlations = products / np.sqrt(squares * squares.T + _TINY)
    correlations.flat[:: len(products) + 1] = 1.0
    return correlations


class PaperPortfolios:
    """Turns each date's forecasts into portfolios of like risk, and keeps statistics of them."""

    def __init__(self, models: int, holding_years: float) -> None:
        self._holding_years = holding_years
        self._dates, self._root_sizes = np.zeros((2, models))
        self._bets: Array | float = 0.0
        self._variances: Array | float = 0.0
        self._products, self._squares = np.zeros((2, models, models))
        # Sums of: each portfolio's covariance with the one before, their mean variance, assets held, dates.
        self._sums = np.zeros((4, models))
        self.scales = np.ones(models)
        """What each model's latest tilt was divided by."""

    def hold(self, forecasts: dict[int, Views], prior: Array, risk: MarketModel, tradable: Mask) -> Holdings:
        """Today's portfolios. All arrays cover the whole market."""
        tilts = _tilts(len(self.scales), forecasts, prior, risk, tradable)
        bets = risk.whiten(tilts)
        sizes = np.sqrt(np.vecdot(bets, bets))
        active = sizes > _NO_TILT
        # A large tilt comes down to unit risk, and a small one stays small. The usual size is an average
        # over about a year, of square roots so that a wild one counts less.
        self._dates += active
        step = active / np.minimum(np.maximum(self._dates, 1), max(1 / self._holding_years, 4))
        self._root_sizes += step * (np.sqrt(sizes) - self._root_sizes)
        self.scales = np.where(active, np.maximum(sizes, self._root_sizes**2), np.inf)
        tilts /= self.scales[:, None]
        bets /= self.scales[:, None]
        variances = (sizes / self.scales) ** 2

        self._products += bets.dot(bets.T)
        self._squares += variances[:, None] * active
        lagged, held = np.add.reduce(bets * self._bets, 1), np.add.reduce(tilts != 0, 1)
        self._sums += (lagged, (variances + self._variances) / 2, held, active)
        self._bets, self._variances = bets, variances
        return Holdings(tilts, variances, prior, risk, tradable)

    def age(self, years: float) -> None:
        """Let the statistics fade."""
        kept = 0.5 ** (years / _MEMORY_YEARS)
        self._products *= kept
        self._squares *= kept
        self._sums *= kept

    @property
    def correlations(self) -> Array:
        """The correlations of the models' portfolios, under the market model."""
        return overlapping_correlations(self._products, self._squares)

    @property
    def persistence(self) -> Array:
        """The correlation of each model's portfolio with its own previous one."""
        return self._sums[0] / (self._sums[1] + _TINY)

    @property
    def breadth(self) -> Array:
        """How many assets each model's portfolio usually holds."""
        return np.maximum(self._sums[2] / (self._sums[3] + _TINY), 1)


def _tilts(
    models: int, forecasts: dict[int, Views], prior: Array, risk: MarketModel, tradable: Mask
) -> Array:
    """Model by asset: P'(PSP')⁻¹(Q − PΠ), the portfolio with the best Sharpe ratio if the views are right."""
    surprises, baskets = np.full((models, len(prior)), np.nan), {}
    for source, views in forecasts.items():
        if views.picks is None:
            surprises[source] = _ruled(views) if views.over_prior else _ruled(views) - prior
        else:
            baskets[source] = views
    covered = (surprises == surprises) & tradable
    tilts = risk.solve(np.where(covered, surprises, 0.0), covered)
    if baskets:
        assets = tradable.nonzero()[0]
        risk, prior = risk.subset(assets), prior[assets]
        for source, views in baskets.items():
            rows, weights = views.portfolios(assets)
            values = _ruled(views)[rows] - (0 if views.over_prior else weights @ prior)
            if (ruled := values == values).any():
                tilts[source, assets] = risk.basket_tilt(weights[ruled], values[ruled])
    return tilts


def _ruled(views: Views) -> Array:
    """The values of the views that are left to the rule: NaN for one that states its own uncertainty."""
    values = views.values
    for own in (views.variances, views.confidences):
        if own is not None:
            values = np.where(np.isnan(own), values, np.nan)
    return values
