"""The contract of a benchmark, how its numbers become weights, and the adapter for users' own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from blresearch.adapter import Adapter, implements
from blresearch.allocation.problem import IndexResidual
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Positions
from blresearch.core.components import component, role
from blresearch.core.errors import DataError, listing
from blresearch.core.units import may_be_percent_with_cash
from blresearch.market import Panel
from blresearch.risk.labelled import labelled

_ROUNDING = 0.005  # Three thirds, typed as 0.333, are fully invested.
_LEVERED = (1.05, 3.0)


class Portfolio(NamedTuple):
    """Weights on some of the market's assets, whose positions increase."""

    assets: Positions
    weights: Array
    invested: float = 1.0
    """The sum of the weights. The rest of wealth is cash. An index counts as fully invested."""
    residual: IndexResidual | None = None
    """Given if the weights only stand for an index, which cannot be held."""

    @property
    def untracked(self) -> float:
        """The variance of the benchmark that no portfolio shares."""
        return 0.0 if self.residual is None else self.residual.variance

    def over(self, assets: Positions) -> Array:
        """The weights of `assets`, which include all that it holds."""
        if assets is self.assets:
            return self.weights
        everywhere = np.zeros(max(assets.max(initial=0), self.assets.max(initial=0)) + 1)
        everywhere[self.assets] = self.weights
        return everywhere[assets]


PortfolioRule = Callable[[DecisionContext], Portfolio]


class BenchmarkRule(ABC):
    """The settings of a benchmark."""

    needs_covariance: ClassVar[bool] = False
    scale_free: ClassVar[bool] = False
    """It says how to divide risk and not how much to take, so a target for volatility levers it."""

    @abstractmethod
    def portfolio(self, context: DecisionContext) -> Portfolio:
        """What it holds on one date, among the context's members."""

    def on(self, context: DecisionContext) -> Portfolio:
        """`portfolio`, worked out once a date for equal rules."""
        return context.shared(type(self).portfolio, self, context)

    def own_returns(self, panel: Panel) -> Array | None:
        """Its total return on each bar, NaN before it begins, if that is not its portfolio's."""
        return None

    def keeps_state(self) -> bool:
        """Whether its portfolio may depend on the dates on which it was called before."""
        return False

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the rule has its data."""
        return 0

    def default_start(self, panel: Panel) -> int:
        """The bar that a study with no `start` waits for, if the rule is incomplete before it."""
        return 0

    def fully_invested(self, assets: Positions, sizes: Array) -> Portfolio:
        """Weights in proportion to `sizes`."""
        total = np.add.reduce(sizes)
        if not total > 0:
            raise DataError(
                f"{type(self).__name__} puts no weight on the eligible assets. Give some, or start later."
            )
        return Portfolio(assets, sizes / total)


def covering(context: DecisionContext, *portfolios: Portfolio) -> DecisionContext:
    """`context`, widened to any ineligible assets that `portfolios` hold."""
    assets = context.assets
    for portfolio in portfolios:
        if portfolio.assets is not context.assets:
            assets = np.union1d(assets, portfolio.assets[portfolio.weights != 0])
    return context if assets is context.assets else context.including(assets)


def divisors(rows: Array, normalize: bool | None, typed: bool) -> Array:
    """What to divide each row of numbers by: its sum, or 1.

    Unless `normalize` decides, a sum below 1 leaves cash and any other is scaled to 1. Of numbers that were
    `typed`, those that could as well be levered weights, or percent that leave cash, are refused.
    """
    totals = rows.sum(axis=1)
    if normalize is False:
        return np.ones(len(rows))
    if normalize is None and typed:
        for total in totals[may_be_percent_with_cash(rows)][:1]:
            raise DataError(
                f"The weights add up to {total:g}. If they are percent that leave cash, write decimals, "
                "such as 0.55 for 55%. If they are sizes, set normalize=True."
            )
        counts = (rows == np.round(rows)).all(axis=1)
        for total in totals[~counts & (totals > _LEVERED[0]) & (totals < _LEVERED[1])][:1]:
            raise DataError(
                f"The weights add up to {total:.0%}. Set normalize=False to hold them with borrowed money, "
                "or normalize=True to scale them to 100%."
            )
    if normalize and (totals <= 0).any():
        raise DataError("Weights are scaled to sum to 1, so their sum must be above zero on every date.")
    return totals if normalize else np.where(totals < 1 - _ROUNDING, 1.0, totals)


@component
class UsersBenchmark(Adapter, BenchmarkRule):
    """Calls `own.weights(history, covariance)` on each date."""

    method: ClassVar[str] = "weights"
    failed: ClassVar[str] = "Benchmark {name} failed."

    @property
    def needs_covariance(self) -> bool:  # type: ignore[override]
        return bool(getattr(self.own, "needs_covariance", True))

    def portfolio(self, context: DecisionContext) -> Portfolio:
        history, covariance = context.history, None
        if self.needs_covariance:
            if not len(context.assets):
                return Portfolio(context.assets, np.zeros(0), 0.0)
            covariance = labelled(context.risk, history.assets.index[context.assets])
        with history.remember(self, self.fresh).answer(history, covariance) as given:
            weights = held_among_members(context, history.assets.vector(given, "its weights", 0.0))
            weights /= divisors(weights[None], getattr(self.own, "normalize", None), typed=False)
        return Portfolio(context.members, weights, float(weights.sum()))


def held_among_members(context: DecisionContext, weights: Array) -> Array:
    """The members' part of weights over the whole market. No other asset may have any."""
    outside = np.setdiff1d(np.flatnonzero(weights), context.members)
    if len(outside):
        raise DataError(
            f"It puts weight on {listing(context.history.assets.index[outside])}, which cannot be held on "
            "this date. Choose among history.universe."
        )
    return weights[context.members]


def is_benchmark(value: object) -> bool:
    """Whether `value` is one of our benchmarks or a user's."""
    return isinstance(value, BenchmarkRule) or implements(value, "weights")


def as_rule(benchmark: object) -> BenchmarkRule:
    """A benchmark as the backtest uses it."""
    return benchmark if isinstance(benchmark, BenchmarkRule) else UsersBenchmark(benchmark)


AnyBenchmark = Annotated[
    Any,
    role(
        BenchmarkRule, "a benchmark, such as MarketCap(), RiskParity() or Fitted(optimiser)", method="weights"
    ),
]
