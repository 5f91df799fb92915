"""The built-in benchmarks. Those that need no covariance hold every member that they name, however young."""

import copy
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.adapter import implements, reported_as
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Positions
from blresearch.core.components import AssetValues, Positive, component
from blresearch.core.errors import ConfigError, DataError, EstimationError, listing
from blresearch.core.estimators import final_estimator, is_composite, seeded_clone
from blresearch.core.spans import Span, default_window, to_bars
from blresearch.core.units import check_decimal
from blresearch.io import TableInput, load_table
from blresearch.io.file import kept_until_changed
from blresearch.market import Panel
from blresearch.market.as_of import as_of
from blresearch.market.panel import first_with_age
from blresearch.risk.parity import risk_parity
from blresearch.views.picks import Picks
from blresearch.views.priors.base import AnyBenchmark, BenchmarkRule, Portfolio, as_rule, covering, divisors
from blresearch.views.priors.index import check_can_be_held

# A study waits until this share of fixed weights can be bought. One small, late listing does not hold it up.
_NEARLY_WHOLE = 0.95


@component
class EqualWeight(BenchmarkRule):
    """The same weight for each member of the universe.

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(prior=bl.EqualWeight())
    """

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return Portfolio(context.members, np.full(len(context.members), 1 / len(context.members)))


@component
class Cash(BenchmarkRule):
    """Holds nothing. As a prior it gives Π = 0, so that a long-short book holds its views and no more.

    The default budget is then zero: longs and shorts balance, and the book is measured against cash.

    Examples
    --------
    >>> import blresearch as bl
    >>> mandate = bl.Constraints(long_only=False, max_leverage=2)
    >>> neutral = bl.BlackLitterman(prior=bl.Cash(), views=[bl.Score(bl.Momentum())], constraints=mandate)
    """

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return Portfolio(context.assets, np.zeros(len(context.assets)), 0.0)


@component
class MarketCap(BenchmarkRule):
    """Weights in proportion to the caps known on each date. A member with no cap yet gets none.

    Examples
    --------
    >>> import blresearch as bl
    >>> index = bl.Hold(bl.MarketCap())
    """

    def first_row(self, panel: Panel) -> int:
        if panel.caps is not None:
            for row, (caps, tradable) in enumerate(zip(panel.caps, panel.tradable, strict=True)):
                if 2 * np.count_nonzero(caps[tradable] > 0) > np.count_nonzero(tradable):
                    return row
        raise DataError(
            "MarketCap needs dated market caps for most assets, and this market lacks them. "
            "Give the market caps=, or use RiskParity() or FixedWeights({...}) in its place."
        )

    def portfolio(self, context: DecisionContext) -> Portfolio:
        latest, members = context.history.latest_caps, context.members
        assert latest is not None
        caps = latest[members].astype(float, copy=False)
        unknown = caps != caps
        if np.count_nonzero(unknown):
            caps[unknown] = 0.0
            for asset in members[unknown]:
                name = context.history.assets.names[asset]
                context.note("no_cap", name, "No cap is known yet, so its benchmark weight is zero.")
        return self.fully_invested(members, caps)


class _DatedWeights(NamedTuple):
    weights: Array
    """Each stated row, over the market's assets."""
    rows: Positions
    """For each bar, the row that holds; -1 before the first."""


@component
class FixedWeights(BenchmarkRule):
    """Stated weights, such as a policy portfolio or an index's.

    Weights that add up to less than 1 leave the rest in cash, which may also be named as "Cash". Numbers that
    add up to more, such as 60 and 40 or market caps, are scaled to 1. The weight of an asset that cannot be
    held on a date stays in cash, and a study with no `start` waits until the assets have listed.

    Parameters
    ----------
    weights
        A dict or Series by asset; or a table of date by asset, as a frame or a file, whose latest row holds
        on each date. Assets that are left out get none.
    normalize
        True always scales the weights to 1, over the assets that can be held on each date. False never scales
        them, so they may borrow.

    Examples
    --------
    >>> import blresearch as bl
    >>> policy = bl.Hold(bl.FixedWeights({"S1": 0.55, "S2": 0.35}))
    >>> bl.Study({"policy": policy}).run(bl.Simulated(assets=2, years=1)).weights["policy"].iloc[0].tolist()
    [0.55, 0.35]
    """

    weights: Annotated[AssetValues | TableInput, Field(union_mode="left_to_right")]
    normalize: bool | None = None

    def _read(self) -> pd.DataFrame:
        if isinstance(self.weights, dict):
            return pd.DataFrame([self.weights], index=pd.DatetimeIndex(["1000-01-01"]))
        return load_table(self.weights, "the fixed weights").dropna(how="all")

    def first_row(self, panel: Panel) -> int:
        row = self._first_with(panel, 1e-12)
        if row is None:
            raise DataError("No asset with a fixed weight can ever be held. Check the weights' dates.")
        return row

    def default_start(self, panel: Panel) -> int:
        return 0 if self.normalize else self._first_with(panel, _NEARLY_WHOLE) or 0

    def portfolio(self, context: DecisionContext) -> Portfolio:
        history, members = context.history, context.members
        schedule = history.prepared(self, self._schedule)
        stated = schedule.weights[schedule.rows[history.row]]
        weights = stated[members]
        if self.normalize:
            return self.fully_invested(members, _legs_made_whole(weights, stated))
        if np.count_nonzero(weights) < np.count_nonzero(stated):
            names = history.assets.index[np.setdiff1d(np.flatnonzero(stated), members)]
            detail = f"The benchmark cannot hold {listing(names)} today, so their weight is in cash."
            context.note("benchmark_in_cash", str(names[0]) if len(names) == 1 else None, detail)
        return Portfolio(members, weights, float(np.add.reduce(weights)))

    def _first_with(self, panel: Panel, share: float) -> int | None:
        """The first bar on which `share` of the stated weights can be held."""
        weights, rows = self._schedule(panel)
        sizes = np.maximum(weights, 0) if self.normalize else np.abs(weights)
        for row in np.flatnonzero(rows >= 0).tolist():
            if sizes[rows[row]] @ panel.tradable[row] >= share * sizes[rows[row]].sum() > 0:
                return row
        return None

    def _schedule(self, panel: Panel) -> _DatedWeights:
        table = kept_until_changed(self, [self.weights], self._read).fillna(0.0)
        values = table.to_numpy(float)
        values = values / divisors(values, self.normalize, typed=True)[:, None]
        held = [name in panel.assets or str(name).strip().casefold() != "cash" for name in table.columns]
        weights = np.zeros((len(table), len(panel.assets)))
        weights[:, panel.assets.locate(table.columns[held], "the fixed weights")] = values[:, held]
        return _DatedWeights(weights, as_of(table.index, panel).rows)


def _legs_made_whole(present: Array, stated: Array) -> Array:
    """Each leg is scaled on its own: scaling what is left of a long-short portfolio would lever it."""
    for leg, whole in ((present > 0, stated[stated > 0]), (present < 0, stated[stated < 0])):
        if leg.any():
            present[leg] *= whole.sum() / present[leg].sum()
    return present


@component
class InverseVolatility(BenchmarkRule):
    """Weights in proportion to 1 / volatility, over the assets that the strategy's risk model covers.

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.Hold(bl.InverseVolatility(), covariance=bl.Sample("1y"))
    """

    needs_covariance: ClassVar[bool] = True
    scale_free: ClassVar[bool] = True

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return self.fully_invested(context.assets, context.risk.variances**-0.5)


@component
class RiskParity(BenchmarkRule):
    """Long-only weights under which each asset contributes equally to risk, or as its `budgets` say.

    An asset's contribution is w_i(Σw)_i, under the strategy's own risk model and over the assets it covers.

    Parameters
    ----------
    budgets
        Each asset's share of the risk, in any scale. They must name every asset, and zero means not held.

    References
    ----------
    Maillard, Roncalli and Teïletche (2010), "The Properties of Equally Weighted Risk Contribution
    Portfolios".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(prior=bl.RiskParity({"Equities": 2, "Bonds": 1}))
    """

    needs_covariance: ClassVar[bool] = True
    scale_free: ClassVar[bool] = True
    budgets: AssetValues | None = None

    def __post_init__(self) -> None:
        if self.budgets is not None and min(self.budgets.values(), default=-1) < 0:
            raise ConfigError("budgets must be zero or more for each asset.")

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return self.fully_invested(context.assets, self._sizes(context))

    def _sizes(self, context: DecisionContext) -> Array:
        risk, history = context.risk, context.history
        try:
            if self.budgets is None:
                return risk_parity(risk, np.ones(len(context.assets)))
            budgets = history.remember(self, lambda: history.assets.vector(self.budgets, "the risk budgets"))
            budgets = budgets[context.assets]
            held = Picks(risk, np.flatnonzero(budgets))
            return held.spread(risk_parity(held.covariance, held.of(budgets))) if budgets.any() else budgets
        except np.linalg.LinAlgError as error:
            raise EstimationError(
                f"Risk parity does not exist, as {error} under this covariance. "
                "Use a shrinkage estimator or a longer window."
            ) from None


@component
class Levered(BenchmarkRule):
    """A benchmark scaled, with cash or borrowing, to a target volatility under the strategy's risk model.

    The leverage is part of the benchmark, so a strategy that holds it shows no tracking error.

    Parameters
    ----------
    benchmark
        The portfolio to scale, such as `RiskParity()`.
    target_volatility
        Annual, as a decimal.
    max_leverage
        The largest multiple of the benchmark that is held. By default there is no limit.

    Examples
    --------
    >>> import blresearch as bl
    >>> prior = bl.Levered(bl.RiskParity(), target_volatility=0.1, max_leverage=2)
    >>> strategy = bl.BlackLitterman(prior=prior, views=[bl.Momentum()])
    """

    needs_covariance: ClassVar[bool] = True
    benchmark: AnyBenchmark
    target_volatility: Positive
    max_leverage: Positive | None = None

    def __post_init__(self) -> None:
        check_decimal("target_volatility", self.target_volatility)
        check_can_be_held(self.benchmark)

    def keeps_state(self) -> bool:
        return as_rule(self.benchmark).keeps_state()

    def first_row(self, panel: Panel) -> int:
        return as_rule(self.benchmark).first_row(panel)

    def default_start(self, panel: Panel) -> int:
        return as_rule(self.benchmark).default_start(panel)

    def portfolio(self, context: DecisionContext) -> Portfolio:
        plain = as_rule(self.benchmark).on(context)
        wider = covering(context, plain)
        variance = float(wider.risk.quadratic(plain.over(wider.assets)))
        if not variance > 0:
            raise EstimationError("The benchmark has no risk, so no leverage brings it to target_volatility.")
        scale = min(self.target_volatility / variance**0.5, self.max_leverage or float("inf"))
        return Portfolio(plain.assets, scale * plain.weights, scale * plain.invested)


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
