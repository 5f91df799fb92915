"""From models' views to portfolios: the paper ones that earn their records, and the tilts that are held."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.views.confidence.market_model import MarketModel
from blresearch.views.confidence.skill import PRIOR_OBSERVATIONS
from blresearch.views.forecasts.views import Views, ViewSet
from blresearch.views.picks import Picks
from blresearch.views.posterior import certain_tilt
from blresearch.views.priors.equilibrium import Prior

# Views that claim a Sharpe ratio this small are the prior itself, but for rounding.
_NO_TILT = 1e-7
# How long what is known about the forecasts themselves is kept. They have little noise to average.
_MEMORY_YEARS = 1.0
_WILD = 10.0  # One date counts as at most this many usual sizes, or it could silence its model for years.
_TINY = 1e-300


class PaperTrade(NamedTuple):
    """One date's paper portfolios, over the whole market."""

    weights: Array
    """Model by asset. Each row has an annual volatility of at most 1 under `risk`; zero without views."""
    held: Mask
    """Which models have views."""
    prior: Array
    risk: MarketModel
    tradable: Mask

    def unit_trades(self, models: Positions) -> Array:
        """The size of each trade that would buy these models' portfolios at a volatility of 1."""
        weights = self.weights[models]
        return np.abs(weights) / np.linalg.norm(self.risk.whiten(weights), axis=1, keepdims=True)

    def surprises(self, returns: Array, years: float) -> Array:
        """The assets' excess `returns` over a period, less the prior's, over the turbulence of the period.

        So one wild month does not drown years of record. A paper portfolio's payoff on these is close to
        √(N·years) times the information coefficient of its N forecasts.
        """
        surprises = returns - self.prior * years
        spread = self.risk.solve(surprises, self.tradable).dot(surprises) / years
        turbulence = (spread + PRIOR_OBSERVATIONS) / (np.count_nonzero(self.tradable) + PRIOR_OBSERVATIONS)
        return surprises / turbulence**0.5


class PaperPortfolios:
    """Turns each date's forecasts into portfolios of like risk, and keeps statistics of them.

    With `fully_invested`, their longs and shorts balance, as those of the strategy's own bets must.
    """

    def __init__(self, models: int, holding_years: float, fully_invested: bool) -> None:
        self._fully_invested = fully_invested
        self._memory = max(_MEMORY_YEARS / holding_years, PRIOR_OBSERVATIONS)  # In dates.
        self._most_persistent = max(1 - holding_years / _MEMORY_YEARS, 0)
        self._dates, self._usual = np.zeros((2, models))
        self._bets: Array | float = 0.0
        self._variances = np.zeros(models)
        self._products, self._squares = np.zeros((2, models, models))
        self._lagged = np.zeros((2, models))  # Covariances with the last portfolio, and mean variances.
        self.scales = np.ones(models)
        """What each model's latest tilt was divided by."""

    def trade(
        self, forecasts: dict[int, Views], prior: Array, risk: MarketModel, tradable: Mask
    ) -> PaperTrade:
        """Today's portfolios. All arrays cover the whole market."""
        tilts = _paper_tilts(len(self.scales), forecasts, prior, risk, tradable)
        if self._fully_invested:
            tilts = _balanced(tilts, risk.solve(np.ones(len(prior)), tradable))
        bets = risk.whiten(tilts)
        sizes = np.sqrt(np.vecdot(bets, bets))
        held = sizes > _NO_TILT
        # A large tilt comes down to unit risk, and one that is smaller than usual stays small.
        self._dates += held
        counted = np.where(self._usual > 0, np.minimum(sizes, _WILD * self._usual), sizes)
        self._usual += held * (counted - self._usual) / self._dates.clip(1, self._memory)
        self.scales = np.where(held, np.maximum(sizes, self._usual), np.inf)
        bets /= self.scales[:, None]
        variances = (sizes / self.scales) ** 2

        kept = 0.5 ** (1 / self._memory)
        self._products = kept * self._products + bets.dot(bets.T)
        self._squares = kept * self._squares + variances[:, None] * held
        lagged = np.add.reduce(bets * self._bets, 1), (variances + self._variances) / 2 * (self._dates > 1)
        self._lagged = kept * self._lagged + lagged
        self._bets, self._variances = bets, variances
        return PaperTrade(tilts / self.scales[:, None], held, prior, risk, tradable)

    @property
    def correlations(self) -> Array:
        """The correlations of the models' portfolios under the market model, and zero for negative ones.

        Each pair is compared on the dates that both have, so a late start does not hide a likeness.
        """
        correlations = self._products / np.sqrt(self._squares * self._squares.T + _TINY)
        correlations.flat[:: len(correlations) + 1] = 1.0
        return correlations.clip(0, 1)

    @property
    def persistence(self) -> Array:
        """The correlation of each model's portfolio with its own previous one, and at least zero.

        Even a forecast that never changes is retraded as weights and risks drift, which sets a ceiling.
        """
        return (self._lagged[0] / (self._lagged[1] + _TINY)).clip(0, self._most_persistent)


class Tilts(NamedTuple):
    """Some models' views on the eligible assets, were each certain. The arrays are model by asset."""

    paper: Array
    """Their tilts under the market model S."""
    implied: Array
    """S times those: the μ − Π that the views imply for every asset."""
    hedged: Array
    """Their tilts under the strategy's Σ."""


def tilts_of(views: Sequence[ViewSet], market: MarketModel, prior: Prior, fully_invested: bool) -> Tilts:
    """Each model's tilts. Those that cover most assets share one solve, with their gaps filled from S."""
    shape = len(views), len(prior.mean)
    surprises, covered, narrow = np.zeros(shape), np.zeros(shape, bool), {}
    for place, each in enumerate(views):
        picks, surprise = each.picks, each.surprise(prior.mean)
        if picks.weights is None:
            cells = place if picks.rows is None else (place, picks.rows)
            surprises[cells], covered[cells] = surprise, True
        if picks.weights is not None or 2 * len(surprise) <= shape[1]:
            narrow[place] = picks, surprise
    paper = market.solve(surprises, covered)
    for place, (picks, surprise) in narrow.items():
        if picks.weights is not None:
            paper[place] = market.basket_tilt(picks.weights, surprise)
        covered[place] = False
    implied, hedged = market.times(paper), np.empty(shape)
    if len(narrow) < len(views):
        picks = Picks(prior.risk, np.logical_or.reduce(covered).nonzero()[0])
        hedged[:] = certain_tilt(prior.cache, picks, picks.of(implied.T)).T
    for place, (picks, surprise) in narrow.items():
        hedged[place] = certain_tilt(prior.cache, picks, surprise)
    if fully_invested:
        ones = np.ones(shape[1])
        paper = _balanced(paper, market.solve(ones, ones > 0))
        hedged = _balanced(hedged, certain_tilt(prior.cache, Picks(prior.risk), ones))
    return Tilts(paper, implied, hedged)


def _balanced(tilts: Array, least_variance: Array) -> Array:
    """Each tilt less its net weight in the portfolio of least variance: the best way to sum to zero."""
    return tilts - np.add.reduce(tilts, 1, keepdims=True) * (least_variance / (least_variance.sum() or 1))


def _paper_tilts(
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
