"""Confidence that each model earns from what its past forecasts would have paid."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from blresearch.arrays import Array
from blresearch.components import component
from blresearch.context import DecisionContext, Trading
from blresearch.data.market import History
from blresearch.spans import Span
from blresearch.views.confidence.base import Confidence, EarlyPrior, Learner
from blresearch.views.confidence.earned import earned_trust
from blresearch.views.confidence.market_model import UNFITTED
from blresearch.views.confidence.mix import Mix, Skill, best_mix
from blresearch.views.confidence.paper import Holdings, PaperPortfolios, Payoffs, payoffs
from blresearch.views.confidence.periods import Periods
from blresearch.views.confidence.skill import SkillFilter
from blresearch.views.forecasts.views import Views, ViewSet
from blresearch.views.posterior import Trust
from blresearch.views.priors.equilibrium import Prior

# A quarter, even a short one. Evidence grows over years, so more frequent reviews only add work and trades.
_REVIEW_YEARS = 0.23
# Even a forecast that never changes is retraded within about a year, as weights and risks drift.
_LONGEST_HOLD_YEARS = 1.0


@component
class TrackRecord(Confidence):
    """Each model earns its confidence from what its past forecasts would have paid. It needs a study.

    From its first forecast, each model runs a paper portfolio. Every quarter, Bayes's rule turns the payoffs
    into the Sharpe ratio to count on, allowing for how many models were tried and for skill that comes and
    goes. The models with skill are blended, and copies count once. Skill is measured before costs: the
    strategy pays them once, in its objective, spread over the time that the blend lasts. While no model has
    shown skill, the strategy holds its prior. The scale of a forecast does not matter.

    Parameters
    ----------
    min_record
        How long a model must have had views before it gets any confidence: a span such as "2y", or bars.
    min_periods
        How many of its holding periods must have ended by then.
    half_life
        The age at which a result counts half, such as "5y". By default the rule learns how long skill lasts.
        Evidence never exceeds about 1.44 half-lives, so a short one also keeps weak models out.

    References
    ----------
    Gârleanu and Pedersen (2013), "Dynamic Trading with Predictable Returns and Transaction Costs".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=10, years=8, frequency="monthly")
    >>> rule = bl.TrackRecord(min_record="2y")
    >>> result = bl.Study({"bl": bl.BlackLitterman(views=[bl.Momentum()], confidence=rule)}).run(market)
    >>> bool(result.confidence["confidence"].between(0, 1).all())
    True
    """

    learns: ClassVar[bool] = True
    spreads_costs: ClassVar[bool] = True
    min_record: Span = "6m"
    min_periods: Annotated[int, Field(ge=1)] = 6
    half_life: Span | None = None

    def start(self, stated: Sequence[bool], trading: Trading | None) -> Learner:
        assert trading is not None
        return _Record(self, len(stated), trading)


class _Record(Learner):
    """The models' paper portfolios, the belief about their skill, and the blend that follows from it."""

    def __init__(self, rule: TrackRecord, models: int, trading: Trading) -> None:
        self._rule, self._models, self._trading = rule, models, trading
        self._market = UNFITTED
        self._paper = PaperPortfolios(models, trading.holding_years)
        self._periods: Periods[Holdings] = Periods(trading.lag)
        self._waiting: tuple[dict[int, Views], EarlyPrior, History] | None = None
        self._held: Holdings | None = None
        self._unreviewed: list[tuple[Array, Array, Array, float]] = []
        self._unreviewed_years = 0.0
        self._filter: SkillFilter | None = None
        self._skill: Skill | None = None
        self._mixes: dict[tuple[int, ...], Mix | None] = {}  # By which of the skilled models have views.

    def learn(self, forecasts: dict[int, Views], prior: EarlyPrior, context: DecisionContext) -> None:
        history = context.history
        self._open_period(None)  # The last date's, if it had no prior.
        for holdings, (returns, bars) in self._periods.ended(context):
            years = len(bars) / history.periods_per_year
            self._unreviewed.append(payoffs(holdings, returns, years))
            self._unreviewed_years += years
        if self._unreviewed_years >= _REVIEW_YEARS:
            self._review(history)
            self._market = context.shared(self._market.updated, history)
        elif forecasts and self._market.model is None:
            self._market = context.shared(self._market.updated, history)
        if self._market.model is not None:
            self._waiting = forecasts, prior, history

    def __call__(self, sets: dict[int, ViewSet], prior: Prior) -> list[Trust]:
        self._open_period(prior)
        mix, market = self._mix(sets, prior), self._market.model
        if mix is None or market is None:
            self.cost_multiple = None
            return []
        persistence = max(min(mix.persistence, 1 - self._trading.holding_years / _LONGEST_HOLD_YEARS), 0)
        # A forecast and the trade made on it both fade by φ, so it pays for 1 / (1 − φ²) periods. A blend
        # that is held at a fraction of its best size weighs costs at the same fraction.
        self.cost_multiple = mix.fraction * (1 - persistence**2)
        return earned_trust(mix, sets, self._paper.scales, market.subset(prior.context.assets), prior)

    def _open_period(self, prior: Prior | None) -> None:
        """Put the waiting forecasts on paper. Where there is no prior yet, the market model's stands in."""
        market = self._market.model
        if self._waiting is None or market is None:
            return
        (forecasts, early, history), self._waiting = self._waiting, None
        if prior is not None and len(prior.mean) == len(market.betas):
            mean = prior.mean
        else:
            mean = early.risk_aversion * market.market_variance * market.betas
            if early.forecast is not None:
                mean = np.where(np.isnan(early.forecast), mean, early.forecast)
            if prior is not None:
                mean[prior.context.assets] = prior.mean
        self._held = self._paper.hold(forecasts, mean, market, history.tradable)
        self._periods.open(history.row, self._held)

    def _review(self, history: History) -> None:
        rule, per_year = self._rule, history.periods_per_year
        if self._filter is None:
            half_life = np.inf if rule.half_life is None else history.bars(rule.half_life) / per_year
            self._filter = SkillFilter(self._models, half_life)
        self._filter.add(Payoffs(*map(np.array, zip(*self._unreviewed, strict=True))), self._paper.breadth)
        min_years = (history.bars(rule.min_record) - 0.5) / per_year
        self._skill = self._filter.judge(self._paper.correlations, min_years, rule.min_periods)
        self._paper.age(self._unreviewed_years)
        self._unreviewed, self._unreviewed_years, self._mixes = [], 0.0, {}

    def _mix(self, sets: dict[int, ViewSet], prior: Prior) -> Mix | None:
        skill, held = self._skill, self._held
        if skill is None or held is None:
            return None
        active = (held.variances > 0).tolist()
        present = tuple(
            place for place, model in enumerate(skill.models.tolist()) if active[model] and model in sets
        )
        if present not in self._mixes:
            costs = _trading_costs(held, prior) / self._trading.holding_years
            self._mixes[present] = best_mix(skill, np.array(present, np.intp), self._paper.persistence, costs)
        return self._mixes[present]


def _trading_costs(held: Holdings, prior: Prior) -> Array:
    """The cost of trading into each paper portfolio at unit risk. Impact is that of a stake of 1."""
    rates = prior.context.costs
    trades = np.abs(held.weights[:, prior.context.assets]) / np.sqrt(held.variances[:, None] + 1e-300)
    if rates.impact is None:
        return trades @ rates.linear
    return np.vecdot(trades, rates.linear + rates.impact * np.sqrt(trades / prior.risk_aversion))
