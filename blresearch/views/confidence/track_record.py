"""Confidence that each model earns from what its past forecasts would have paid."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.context import DecisionContext, Trading
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, listing
from blresearch.core.spans import Span, to_bars
from blresearch.costs import CostRates
from blresearch.market import History
from blresearch.views.confidence.base import Confidence, EarlyPrior, Learner, Periods
from blresearch.views.confidence.market_model import UNFITTED, MarketModel
from blresearch.views.confidence.paper import PaperPortfolios, PaperTrade, Tilts, tilts_of
from blresearch.views.confidence.skill import SkillFilter, best_mix, model_shares
from blresearch.views.forecasts.views import Views
from blresearch.views.posterior import Trust
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ViewSet

# A quarter, even a short one. Evidence grows over years, so more frequent reviews only add work and trades.
_REVIEW_YEARS = 0.23
# No blend is sized for a higher Sharpe ratio than this, which is 36% of active risk at the default δ. The
# loss from a wrong estimate grows with the square of the size, and the highest are the least likely to last.
_LARGEST_SIZE = 0.9
_PRIOR_YEARS = 10.0
_CANCELLED = 1e-7  # Less conviction than this is what rounding leaves of views that cancel.
_TINY = 1e-300

_Sharpe = Annotated[float, Field(ge=0, le=3)]


@component
class TrackRecord(Confidence):
    """Each model earns its confidence from what its past forecasts would have paid. It needs a study.

    From its first forecast, each model runs a paper portfolio. Every quarter, Bayes's rule turns the payoffs
    into the Sharpe ratio to count on, allowing for how many models were tried and for skill that ends. Those
    ratios set the models' proportions, in which copies count once. The blend's own record, out of sample,
    sets its size, which starts small. Skill is measured before costs: the strategy pays them once, in its
    objective, spread over the time that the blend lasts. The scale of a forecast does not matter.

    Parameters
    ----------
    min_record
        How long a model must have had views before it gets any confidence: a span such as "2y", or bars.
    min_periods
        How many of its holding periods must have ended by then.
    half_life
        The age at which a result counts half, such as "5y". By default a result counts until later ones show
        that the skill has changed. Evidence never exceeds about 1.44 half-lives, so use several years.
    prior_sharpe
        What you believe of some models before their record starts, by name: the annual Sharpe ratio, before
        costs and limits, of a portfolio that follows the model. The record then updates it.
    prior_years
        How sure you are of those: the length of a record that would say as much. It is 10 by default.
        A belief does not age, so keep this well below any `half_life`.

    References
    ----------
    Gârleanu and Pedersen (2013), "Dynamic Trading with Predictable Returns and Transaction Costs".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=10, years=8, frequency="monthly")
    >>> rule = bl.TrackRecord(prior_sharpe={"Momentum": 0.4})
    >>> result = bl.Study({"bl": bl.BlackLitterman(views=[bl.Momentum()], confidence=rule)}).run(market)
    >>> bool(result.confidence["confidence"].between(0, 1).all())
    True
    """

    learns: ClassVar[bool] = True
    spreads_costs: ClassVar[bool] = True
    min_record: Span | None = None
    min_periods: Annotated[int, Field(ge=0)] = 0
    half_life: Span | None = None
    prior_sharpe: dict[str, _Sharpe] | None = None
    prior_years: Annotated[float, Field(ge=1, le=50)] | None = None

    def __post_init__(self) -> None:
        if self.prior_years is not None and not self.prior_sharpe:
            raise ConfigError('prior_years needs a belief, such as prior_sharpe={"Momentum": 0.4}.')

    def without(self, names: Collection[str]) -> "TrackRecord":
        if not self.prior_sharpe:
            return self
        kept = {name: sharpe for name, sharpe in self.prior_sharpe.items() if name not in names}
        return dataclasses.replace(
            self, prior_sharpe=kept or None, prior_years=self.prior_years if kept else None
        )

    def start(self, names: Sequence[str], stated: Sequence[bool], trading: Trading | None) -> Learner:
        assert trading is not None
        beliefs = self.prior_sharpe or {}
        if unknown := [name for name in beliefs if name not in names]:
            raise ConfigError(
                f"prior_sharpe names {listing(unknown)}, but the strategy's models are {listing(names)}."
            )
        return _Record(self, np.array([beliefs.get(name, np.nan) for name in names]), trading)


class _Mix(NamedTuple):
    """The models that are in the blend, and what is expected of it."""

    models: Positions
    stakes: Array
    """The multiple of each one's paper portfolio. Together they usually have a volatility of about 1."""
    sharpe: float
    persistence: float
    """The blend's correlation from one decision to the next."""


class _Today(NamedTuple):
    """The latest date that went on record."""

    trade: PaperTrade
    ready: Mask
    """Which models have views, and as long a record as the rule asks for."""
    costs: CostRates


class _Ended(NamedTuple):
    """A holding period: the models' portfolios, the blend's, and the assets' surprises."""

    weights: Array
    blends: Array
    surprises: Array
    years: float


# The portfolios of the blend that have records: the whole, and its halves under the market model and under Σ.
# They are counted from the end, as they follow the models' in the filter.
_WHOLE, _BLENDS = -3, 3


class _Record(Learner):
    """The models' paper portfolios, the beliefs about their skill and their blend's, and the resulting tilts.

    `prior_sharpes` holds the Sharpe ratio that the user expects of each model, or NaN.
    """

    def __init__(self, rule: TrackRecord, prior_sharpes: Array, trading: Trading) -> None:
        self._rule, self._has_prior, self._trading = rule, ~np.isnan(prior_sharpes), trading
        count, per_year = len(prior_sharpes), trading.periods_per_year
        half_life = np.inf if rule.half_life is None else to_bars(rule.half_life, per_year) / per_year
        self._least_bars = 0 if rule.min_record is None else to_bars(rule.min_record, per_year)
        self._has_minimum = bool(self._least_bars or rule.min_periods)
        self._skill = SkillFilter(prior_sharpes, rule.prior_years or _PRIOR_YEARS, half_life, _BLENDS)
        self._market = UNFITTED
        self._paper = PaperPortfolios(count, trading.holding_years, trading.fully_invested)
        self._periods: Periods[tuple[PaperTrade, Array]] = Periods(trading.lag)
        self._waiting: tuple[dict[int, Views], EarlyPrior, History, CostRates] | None = None
        self._today: _Today | None = None
        self._unreviewed: list[_Ended] = []
        self._unreviewed_years = 0.0
        self._bars, self._ended = np.zeros((2, count))  # Each model's record, in bars and in periods.
        # The sum of the blend's squared convictions, and their count.
        self._claimed = self._blend_dates = _TINY
        self._mixes: dict[tuple[bool, ...], _Mix | None] = {}  # By who is ready, until the next review.

    def learn(self, forecasts: dict[int, Views], prior: EarlyPrior, context: DecisionContext) -> None:
        history = context.history
        self._open_period(None)  # The last date's, if it had no prior.
        for (trade, blends), (returns, bars) in self._periods.ended(context):
            years = len(bars) / history.periods_per_year
            self._unreviewed.append(_Ended(trade.weights, blends, trade.surprises(returns, years), years))
            self._unreviewed_years += years
            if self._has_minimum:
                self._bars += len(bars) * trade.held
                self._ended += trade.held
        due = self._unreviewed_years >= _REVIEW_YEARS
        if due:
            self._review()
        if due or (forecasts and self._market.model is None):
            self._market = context.shared(self._market.updated, history)
        if self._market.model is not None:
            self._waiting = forecasts, prior, history, context.market_costs

    def __call__(self, sets: dict[int, ViewSet], prior: Prior) -> list[Trust]:
        on_record = self._open_period(prior)
        mix, market, self.cost_multiple = self._mix(sets), self._market.model, None
        if mix is None or market is None:
            return []
        assets, sources = prior.context.assets, mix.models.tolist()
        views, market = [sets[source] for source in sources], market.subset(assets)
        tilts = tilts_of(views, market, prior, self._trading.fully_invested)
        multiples = mix.stakes / self._paper.scales[mix.models]
        halves = np.array([multiples.dot(tilts.paper), multiples.dot(tilts.hedged)])
        conviction = float(market.variance(halves[0])) ** 0.5  # Today's risk, where 1 is usual.
        if conviction < _CANCELLED:
            return []

        # The paper portfolio is right if the models forecast what assets have in common, and the tilt under Σ
        # if they forecast what sets assets apart. Each gets the same risk, by what it has really had.
        (paper_variance, covariance), (_, hedged_variance) = halves.dot(prior.risk @ halves.T).tolist()
        *_, volatility, paper_volatility, hedged_volatility = self._skill.volatilities.tolist()
        units = conviction / (paper_variance + _TINY) ** 0.5, conviction / (hedged_variance + _TINY) ** 0.5
        paper, hedged = units[0] / paper_volatility, units[1] / hedged_volatility
        variance = paper**2 * paper_variance + 2 * paper * hedged * covariance + hedged**2 * hedged_variance
        scale = conviction / (max(variance, 0.0) + _TINY) ** 0.5
        paper, hedged = scale * paper, scale * hedged
        if on_record is not None:  # The whole and its halves replace the paper blend.
            blends = np.array([paper, hedged, units[0], 0.0, 0.0, units[1]]).reshape(_BLENDS, 2).dot(halves)
            on_record.fill(0.0)
            on_record[:, slice(None) if len(assets) == on_record.shape[1] else assets] = blends
        if mix.sharpe <= 0:
            return []

        # A portfolio's best stake is its Sharpe ratio over its volatility. Realised returns would regress on
        # its alphas with a slope of 1 at a stake of its mean payoff over the variance that Σ claimed for it.
        stake = min(min(mix.sharpe, _LARGEST_SIZE) / volatility, _LARGEST_SIZE / conviction)
        true_stake = mix.sharpe * volatility * self._blend_dates / self._claimed
        # Alphas that are a fraction of the true ones are set against that fraction of the costs. A forecast
        # and the trade made on it both fade by φ, so it pays for 1 / (1 − φ²) periods.
        self.cost_multiple = min(stake / true_stake, 1) * (1 - mix.persistence**2)
        staked = multiples[:, None] * (stake * paper * tilts.paper + stake * hedged * tilts.hedged)
        confidences = _confidences(staked, tilts)
        picks = [each.picks for each in views]
        return list(map(Trust, sources, picks, staked / np.array(confidences)[:, None], confidences))

    def _review(self) -> None:
        weights, blends, surprises, years = map(np.array, zip(*self._unreviewed, strict=True))
        portfolios = np.concatenate([weights, blends], axis=1)
        self._skill.add(np.vecdot(portfolios, surprises[:, None]), np.logical_or.reduce(portfolios, 2), years)
        self._unreviewed, self._unreviewed_years, self._mixes = [], 0.0, {}

    def _open_period(self, prior: Prior | None) -> Array | None:
        """Put the waiting forecasts on record, if there are any, and give the blends that went with them.

        Those are rows over the whole market. Until there is a Σ, the paper blend stands in for the real one.
        """
        market = self._market.model
        if self._waiting is None or market is None:
            return None
        (forecasts, early, history, costs), self._waiting = self._waiting, None
        trade = self._paper.trade(forecasts, _whole_prior(prior, early, market), market, history.tradable)
        ready = trade.held
        if self._has_minimum:
            ready = ready & (self._bars >= self._least_bars) & (self._ended >= self._rule.min_periods)
        self._today, blends = _Today(trade, ready, costs), np.zeros((_BLENDS, len(trade.prior)))
        if (mix := self._mix(forecasts)) is not None:
            blends[_WHOLE] = blend = mix.stakes.dot(trade.weights.take(mix.models, 0))
            self._claimed += float(market.variance(blend))
            self._blend_dates += 1
        self._periods.open(history.row, (trade, blends))
        return blends

    def _mix(self, present: Collection[int]) -> _Mix | None:
        """The blend of those of the `present` models that are ready, if any of them is expected to pay."""
        if self._today is None:
            return None
        ready = tuple([own and model in present for model, own in enumerate(self._today.ready.tolist())])
        if ready not in self._mixes:
            self._mixes[ready] = self._best_mix(np.array(ready), self._today)
        return self._mixes[ready]

    def _best_mix(self, ready: Mask, today: _Today) -> _Mix | None:
        correlations = self._paper.correlations
        every = self._skill.sharpes(model_shares(correlations))
        models = (ready & (every[:-_BLENDS] > 0)).nonzero()[0]
        if not len(models):
            return None
        sharpes, correlations = every[models], correlations.take(models, 0).take(models, 1)
        volatilities, persistence = self._skill.volatilities[models], self._paper.persistence[models]
        # When a trade takes several periods to pay for itself, a forecast that fades sooner counts for less
        # (Gârleanu and Pedersen, 2013). This sets the proportions only: the optimiser pays the costs.
        size = 1 / DEFAULT_RISK_AVERSION
        costs = np.add.reduce(today.costs.of_trades(size * today.trade.unit_trades(models)), 1) / size
        payback = costs / (volatilities * sharpes.max() * self._trading.holding_years)
        risks = best_mix(sharpes / (1 + payback * (1 - persistence)), correlations)
        variance_shares, believed = risks * correlations.dot(risks), self._has_prior[models]
        # The best of many records flatters, so the blend is sized by its own. A stated belief needs no such
        # check, as it was not picked for its record.
        learnt = variance_shares.dot(~believed) * every[_WHOLE]
        stakes, kept = risks / volatilities, risks > 0
        stakes /= np.sqrt(stakes.dot(correlations).dot(stakes))
        sharpe, lasting = risks.dot(sharpes * believed) + learnt, variance_shares.dot(persistence)
        return _Mix(models[kept], stakes[kept], float(sharpe), float(lasting))


def _confidences(staked: Array, tilts: Tilts) -> list[float]:
    """The share of the way that each model's `staked` tilt moves the prior to its views, measured under Σ⁻¹.

    Views that are too timid for their record go further than all the way, but cannot take more than all of
    the prior's uncertainty.
    """
    moved, claimed = (
        np.vecdot(staked, tilts.implied).tolist(),
        np.vecdot(tilts.hedged, tilts.implied).tolist(),
    )
    shares = [max(part, _TINY) / max(whole, _TINY) for part, whole in zip(moved, claimed, strict=True)]
    total = max(sum(shares), 1.0)
    return [share / total for share in shares]


def _whole_prior(prior: Prior | None, early: EarlyPrior, market: MarketModel) -> Array:
    """Π over the whole market. Where the strategy has none, its forecaster or the market model gives it."""
    if prior is not None and len(prior.mean) == len(market.betas):
        return prior.mean
    mean = early.risk_aversion * market.market_variance * market.betas
    if early.forecast is not None:
        mean = np.where(np.isnan(early.forecast), mean, early.forecast)
    if prior is not None:
        mean[prior.context.assets] = prior.mean
    return mean
