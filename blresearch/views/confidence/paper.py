"""From models' views to portfolios: the paper ones that earn their records, and the tilts that are held."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.risk.covariance import Covariance
from blresearch.views.confidence.market_model import MarketModel, summing_to_one
from blresearch.views.confidence.skill import PRIOR_OBSERVATIONS
from blresearch.views.forecasts.views import Views
from blresearch.views.picks import Picks
from blresearch.views.posterior import certain_tilt
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ViewSet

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
        return np.abs(weights) / np.sqrt(self.risk.variance(weights))[:, None]

    def surprises(self, returns: Array, years: float) -> Array:
        """The assets' excess `returns` over a period, less the prior's, over the turbulence of the period.

        So one wild month does not drown years of record. A paper portfolio's payoff on these is close to
        √(N·years) times the information coefficient of its N forecasts.
        """
        surprises = returns - self.prior * years
        spread = float(self.risk.inverse(self.tradable).times(surprises).dot(surprises)) / years
        turbulence = (spread + PRIOR_OBSERVATIONS) / (np.count_nonzero(self.tradable) + PRIOR_OBSERVATIONS)
        return surprises / turbulence**0.5


class _Date(NamedTuple):
    """One date's paper portfolios, until their statistics are summed."""

    bets: Array
    """See `MarketModel.whiten`."""
    held: Mask
    dates: tuple[int, ...]
    """On how many dates each has been held."""


class PaperPortfolios:
    """Turns each date's forecasts into portfolios of like risk, and keeps statistics of them.

    With `fully_invested`, their longs and shorts balance, as those of the strategy's own bets must.
    """

    def __init__(self, models: int, holding_years: float, fully_invested: bool) -> None:
        self._fully_invested = fully_invested
        self._memory = max(_MEMORY_YEARS / holding_years, PRIOR_OBSERVATIONS)  # In dates.
        self._most_persistent = max(1 - holding_years / _MEMORY_YEARS, 0)
        self._dates, self._usual = [0] * models, [0.0] * models
        self._bets: Array | float = 0.0  # The last that were summed.
        self._unsummed: list[_Date] = []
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
            tilts = _balanced(tilts, risk.inverse(tradable).least_variance)
        bets = risk.whiten(tilts)
        self.scales = np.array([self._scale(*each) for each in enumerate(np.vecdot(bets, bets).tolist())])
        held, scales = self.scales < np.inf, self.scales[:, None]
        bets /= scales
        self._unsummed.append(_Date(bets, held, tuple(self._dates)))
        return PaperTrade(tilts / scales, held, prior, risk, tradable)

    def _scale(self, model: int, variance: float) -> float:
        """What to divide a tilt by. A large one comes down to unit risk, and a small one stays small."""
        size, usual = variance**0.5, self._usual[model]
        if not size > _NO_TILT:
            return np.inf
        self._dates[model] += 1
        counted = min(size, _WILD * usual) if usual else size
        self._usual[model] += (counted - usual) / min(self._dates[model], self._memory)
        return max(size, self._usual[model])

    def _sum_up(self) -> None:
        """Bring the fading sums up to date. They are read far less often than the portfolios trade."""
        if not self._unsummed:
            return
        bets, held, dates = map(np.array, zip(*self._unsummed, strict=True))
        before = np.empty(bets.shape)
        before[0], before[1:] = self._bets, bets[:-1]
        covariances, lagged = bets @ bets.mT, np.vecdot(bets, before)
        decay = 0.5 ** (np.arange(len(held), -1, -1) / self._memory)
        kept, added = decay[0], decay[1:]
        variances = np.concatenate([self._variances[None], covariances.diagonal(0, 1, 2)])
        both_dates = (variances[1:] + variances[:-1]) / 2 * (dates > 1)
        self._products = kept * self._products + covariances.T.dot(added)
        self._squares = kept * self._squares + (variances[1:].T * added).dot(held)
        self._lagged = kept * self._lagged + (added.dot(lagged), added.dot(both_dates))
        self._bets, self._variances, self._unsummed = bets[-1], variances[-1], []

    @property
    def correlations(self) -> Array:
        """The correlations of the models' portfolios under the market model, and zero for negative ones.

        Each pair is compared on the dates that both have, so a late start does not hide a likeness.
        """
        self._sum_up()
        correlations = self._products / np.sqrt(self._squares * self._squares.T + _TINY)
        correlations.flat[:: len(correlations) + 1] = 1.0
        return np.minimum(np.maximum(correlations, 0), 1)

    @property
    def persistence(self) -> Array:
        """The correlation of each model's portfolio with its own previous one, and at least zero.

        Even a forecast that never changes is retraded as weights and risks drift, which sets a ceiling.
        """
        self._sum_up()
        return np.minimum(np.maximum(self._lagged[0] / (self._lagged[1] + _TINY), 0), self._most_persistent)


class Tilts(NamedTuple):
    """Some models' views on the eligible assets, were each certain. The arrays are model by asset."""

    paper: Array
    """Their tilts under the market model S."""
    implied: Array
    """S times those: the μ − Π that the views imply for every asset."""
    hedged: Array
    """Their tilts under the strategy's Σ."""


def tilts_of(views: Sequence[ViewSet], market: MarketModel, prior: Prior, fully_invested: bool) -> Tilts:
    """Each model's tilts."""
    if all(each.picks.everything for each in views):  # With P = I, they are S⁻¹(Q − Π) and Σ⁻¹(Q − Π).
        implied = np.array([each.surprise(prior.mean) for each in views])
        paper, hedged = market.whole_inverse.times(implied), prior.risk.solve(implied.T).T
    else:
        paper, implied, hedged = _tilts_with_gaps(views, market, prior)
    if fully_invested:
        paper = _balanced(paper, market.whole_inverse.least_variance)
        hedged = _balanced(hedged, prior.cache.shared(_least_variance, prior.risk))
    return Tilts(paper, implied, hedged)


def _tilts_with_gaps(views: Sequence[ViewSet], market: MarketModel, prior: Prior) -> Tilts:
    """Models that cover most assets share one solve, with their gaps filled from S."""
    shape = len(views), len(prior.mean)
    surprises, covered, narrow = np.zeros(shape), np.zeros(shape, bool), {}
    for place, each in enumerate(views):
        picks, surprise = each.picks, each.surprise(prior.mean)
        if picks.weights is None:
            cells = place if picks.rows is None else (place, picks.rows)
            surprises[cells], covered[cells] = surprise, True
        if picks.weights is not None or 2 * len(surprise) <= shape[1]:
            narrow[place] = picks, surprise
    paper = market.inverse(covered).times(surprises)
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
    return Tilts(paper, implied, hedged)


def _least_variance(risk: Covariance) -> Array:
    return summing_to_one(risk.solve(np.ones(len(risk))))


def _balanced(tilts: Array, least_variance: Array) -> Array:
    """Each tilt less its net weight in the portfolio of least variance: the best way to sum to zero."""
    return tilts - np.add.reduce(tilts, 1, keepdims=True).dot(least_variance[None])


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
    tilts = risk.inverse(covered).times(np.where(covered, surprises, 0.0))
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
