"""Benchmarks from users' own code: a `Benchmark`, or any estimator that fits weights to returns."""

import copy
from typing import Annotated, Any

import numpy as np
import pandas as pd

from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.components import component, role
from blresearch.core.components.users import (
    Adapter,
    final_estimator,
    implements,
    is_composite,
    reported_as,
    seeded_clone,
    stated_warmup,
)
from blresearch.core.errors import ConfigError, DataError, EstimationError, listing
from blresearch.core.spans import Span, default_window, to_bars
from blresearch.market import Panel
from blresearch.market.panel import first_with_age, row_after
from blresearch.risk.labelled import labelled
from blresearch.views.priors.base import BenchmarkRule, Portfolio, divisors


@component
class UsersBenchmark(Adapter, BenchmarkRule):
    """Calls `own.weights(history, covariance)` on each date."""

    @property
    def needs_covariance(self) -> bool:  # type: ignore[override]
        return bool(getattr(self.own, "needs_covariance", True))

    def first_row(self, panel: Panel) -> int:
        return row_after(panel, stated_warmup(self.own, panel.periods_per_year))

    def portfolio(self, context: DecisionContext) -> Portfolio:
        history, covariance = context.history, None
        if self.needs_covariance:
            if not len(context.assets):
                return Portfolio(context.assets, np.zeros(0), 0.0)
            covariance = labelled(context.risk, history.assets.index[context.assets])
        with reported_as(EstimationError, f"Benchmark {self.name} failed."):
            given = history.remember(self, self.fresh).weights(history.sealed(self), covariance)
            weights = history.assets.vector(given, "its weights", 0.0)
            weights = held_among_members(context, weights)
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


@component
class Fitted(BenchmarkRule):
    """A benchmark from any optimiser with `fit(returns)` and `weights_`, such as those of skfolio.

    On each date a fresh copy is fitted to a frame of the total returns per bar of the assets that have the
    whole window. Its weights are used as they are, and what they leave is cash.

    Parameters
    ----------
    estimator
        The optimiser, not yet fitted, or a pipeline or a search that ends in one. Assets that a pipeline
        drops get no weight. An open `random_state` is seeded.
    window
        How many returns it sees: a number of bars, or a span such as "3y". By default, 3 years of daily bars
        or 5 of coarser ones.

    Examples
    --------
    >>> import blresearch as bl
    >>> class InverseVariance:
    ...     def fit(self, returns):
    ...         self.weights_ = (1 / returns.var()) / (1 / returns.var()).sum()
    >>> baseline = bl.Hold(bl.Fitted(InverseVariance(), window="1y"))
    """

    estimator: Any
    window: Span | None = None

    def __post_init__(self) -> None:
        if not implements(self.estimator, "fit"):
            raise ConfigError(
                "estimator must have fit(returns) and weights_, as HierarchicalRiskParity() has."
            )

    def first_row(self, panel: Panel) -> int:
        return first_with_age(panel, self._bars(panel.periods_per_year), "the window of Fitted")

    def portfolio(self, context: DecisionContext) -> Portfolio:
        history, bars = context.history, self._bars(context.history.periods_per_year)
        assets = context.members[history.age[context.members] >= bars]
        if not len(assets):
            return Portfolio(assets, np.zeros(0), 0.0)
        names, past = history.assets.index[assets], history.past
        returns = history.window(bars)[:, assets] + past.cash[-bars:, None]
        with reported_as(EstimationError, f"{type(self.estimator).__name__} failed."):
            model = (seeded_clone if hasattr(self.estimator, "get_params") else copy.deepcopy)(self.estimator)
            weights = _fitted_weights(model, pd.DataFrame(returns, past.dates[-bars:].copy(deep=True), names))
            if not np.isfinite(weights).all():
                raise DataError("Its weights_ must hold a number for each column of the returns.")
        return Portfolio(assets, weights, float(weights.sum()))

    def _bars(self, periods_per_year: float) -> int:
        return to_bars(self.window or default_window(periods_per_year), periods_per_year)


def _fitted_weights(model: Any, returns: pd.DataFrame) -> Array:
    """Fit a model, and return its weight for each column."""
    names = returns.columns
    if not (hasattr(model, "get_params") and is_composite(model)):
        model.fit(returns)
        return pd.Series(model.weights_, names, float).to_numpy(copy=True)
    from sklearn import config_context

    returns = returns.rename(columns=str)  # scikit-learn follows only names that are text.
    with config_context(transform_output="pandas"):
        model.fit(returns.copy())
        model, seen = final_estimator(model, returns)
    if not seen.columns.isin(returns.columns).all():
        raise DataError("Its steps may drop assets, but must keep the names of the rest.")
    return (
        pd.Series(model.weights_, seen.columns, float)
        .reindex(returns.columns, fill_value=0.0)
        .to_numpy(copy=True)
    )


def is_benchmark(value: object) -> bool:
    """Whether `value` is one of our benchmarks or a user's."""
    return isinstance(value, BenchmarkRule) or implements(value, "weights")


def as_rule(benchmark: Any) -> BenchmarkRule:
    """A benchmark as the backtest uses it."""
    return benchmark if isinstance(benchmark, BenchmarkRule) else UsersBenchmark(benchmark)


AnyBenchmark = Annotated[
    Any,
    role(
        BenchmarkRule, "a benchmark, such as MarketCap(), RiskParity() or Fitted(optimiser)", method="weights"
    ),
]
