"""From the stakes that models have earned to their tilts under the strategy's own covariance."""

import numpy as np

from blresearch.arrays import Array
from blresearch.views.confidence.market_model import MarketModel
from blresearch.views.confidence.mix import Mix
from blresearch.views.forecasts.views import ViewSet
from blresearch.views.picks import Picks
from blresearch.views.posterior import Trust, certain_tilt
from blresearch.views.priors.equilibrium import Prior

# Averaging two portfolios takes some risk away, which is put back. Σ is not believed beyond that, as it tends
# to understate the risk of a tilt.
_MOST_GROWTH = 1.1
_TINY = 1e-300


def earned_trust(
    mix: Mix, sets: dict[int, ViewSet], scales: Array, market: MarketModel, prior: Prior
) -> list[Trust]:
    """Each model's tilt and confidence. `scales` turn a tilt into a paper portfolio, for all models.

    A tilt is half the paper portfolio, which has the record, and half the tilt under Σ, which hedges what the
    market model does not know of. The first is right if the model forecasts what assets have in common, and
    the second if it forecasts what sets them apart. The second also levers any error in Σ.
    """
    sources = mix.models.tolist()
    views = [sets[source] for source in sources]
    paper, implied, certain = _tilts(views, market, prior)
    claimed = np.maximum(np.vecdot(certain, implied), _TINY)
    hedged = np.minimum(np.minimum(mix.volatilities, 1) * np.sqrt(np.vecdot(paper, implied) / claimed), 1)
    tilts = (mix.stakes / scales[mix.models] / 2)[:, None] * (paper + hedged[:, None] * certain)
    # The record's volatility is an average over years, so Σ has the last word when it sees more risk today.
    variance = float(prior.risk.quadratic(np.add.reduce(tilts)))
    tilts *= mix.size / max(variance, (mix.size / _MOST_GROWTH) ** 2) ** 0.5

    # The share of the way that the views move the prior, measured under Σ⁻¹. Views that are too timid for
    # their record go further than all the way, but cannot take more than all of the prior's uncertainty.
    shares = np.maximum(np.vecdot(tilts, implied), _TINY) / claimed
    shares /= max(np.add.reduce(shares), 1.0)
    picks = [each.picks for each in views]
    return list(map(Trust, sources, picks, tilts / shares[:, None], shares.tolist()))


def _tilts(views: list[ViewSet], market: MarketModel, prior: Prior) -> tuple[Array, Array, Array]:
    """Model by asset, were each certain: its tilt under S, the μ − Π that this implies, and its tilt under Σ.

    Models that cover most assets share one solve, with their gaps filled by what S implies.
    """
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
    implied, certain = market.times(paper), np.empty(shape)
    if len(narrow) < len(views):
        picks = Picks(prior.risk, np.logical_or.reduce(covered).nonzero()[0])
        certain[:] = certain_tilt(prior.cache, picks, picks.of(implied.T)).T
    for place, (picks, surprise) in narrow.items():
        certain[place] = certain_tilt(prior.cache, picks, surprise)
    return paper, implied, certain
