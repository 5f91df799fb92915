"""The Black-Litterman strategy, and the prior that it shares with `EntropyPooling`.

On each date `OptimizingAllocator.decide` asks `_PosteriorModel.beliefs` for the posterior. That takes Π from
`PriorModel` and each model's views from the run, and blends them in `views.beliefs.posterior`. The formula
itself is `views.posterior.Update`.

Each base class of `BlackLitterman` adds settings that it shares with other strategies: `Banded` the band,
`Optimized` the risk model and the mandate, `ReturnSeeking` the objective, and `WithPrior` prior and views.
"""

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import PlainValidator

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.components import component, key, label
from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError, EstimationError, listing
from blresearch.protocols import Forecaster
from blresearch.strategies.base import Models, Part, RunContext, Strategy
from blresearch.strategies.belief_model import BeliefModel, Replaced
from blresearch.strategies.optimized import ReturnSeeking
from blresearch.views.beliefs import Beliefs, posterior
from blresearch.views.confidence import AnyConfidence, Blender, Confidence, EarlyPrior, Tau, tau_value
from blresearch.views.confidence.blend import rules_for
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.calling import as_forecaster, as_model, model_names, name_of
from blresearch.views.forecasts.signal import Forecasters
from blresearch.views.forecasts.subjective import Assumptions, StatedView
from blresearch.views.forecasts.views import needs_entropy_pooling
from blresearch.views.priors.base import BenchmarkRule, as_rule, is_benchmark
from blresearch.views.priors.benchmarks import Cash, Levered, MarketCap
from blresearch.views.priors.equilibrium import Prior, check_risk_aversion, form_prior


def _as_prior(value: object) -> object:
    if is_benchmark(value):
        return value
    if isinstance(value, pd.Series) and isinstance(value.index, pd.DatetimeIndex):
        raise ConfigError("a Series by date is not a prior. For an index's returns, give Index(returns).")
    if isinstance(value, Mapping | pd.Series):
        return Assumptions(value)  # type: ignore[arg-type]
    if not isinstance(value, type) and not hasattr(value, "forecast"):
        raise ConfigError(
            "expected a benchmark, such as MarketCap() or FixedWeights({...}); or expected returns or a "
            f"forecaster that cover every asset; not {type(value).__name__}."
        )
    return as_forecaster(value)


@component
class WithPrior(ReturnSeeking):
    """A strategy that holds its prior's portfolio unless views say otherwise.

    Parameters
    ----------
    prior
        The benchmark that Π is reverse-optimised from. Or Π itself, for every asset: a Series or dict of
        annual excess returns, or a forecaster, such as a `ForecastTable` of capital market assumptions.
    """

    prior: Annotated[Any, PlainValidator(_as_prior)] = field(default_factory=MarketCap)
    views: Forecasters = ()

    def _check_prior(self, market_premium: float | None) -> None:
        check_risk_aversion(self.risk_aversion, market_premium)
        if market_premium is not None and not is_benchmark(self.prior):
            raise ConfigError("market_premium needs a benchmark as the prior. Give risk_aversion instead.")
        limits = self.constraints
        fully_invested = limits.fully_invested and limits.min_cash is None and limits.max_cash is None
        if isinstance(self.prior, Cash) and limits.long_only and fully_invested:
            raise ConfigError(
                "with prior=Cash() longs and shorts balance, so a long-only book could hold nothing. Give it "
                "Constraints(long_only=False), or let it choose how much to invest with min_cash=0."
            )

    def forecasters(self) -> dict[str, tuple[Forecaster, ...]]:
        return {"views": self.views, "prior": () if is_benchmark(self.prior) else (self.prior,)}

    def with_models(self, models: Sequence[ForecastModel]) -> Strategy:
        return replace(self, {"views": models})

    def prior_benchmark(self) -> BenchmarkRule | None:
        rule, target = as_rule(self.prior) if is_benchmark(self.prior) else None, self.target_volatility
        return Levered(rule, target) if rule is not None and rule.scale_free and target is not None else rule

    def has_prior(self) -> bool:
        return True

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        return super().manifest_entry(stated) | {"prior": label(self.prior)}

    def _prior_model(
        self, run: RunContext, models: Models, market_premium: float | None, tau: Tau
    ) -> "PriorModel":
        if len(models["prior"]) > 1:
            raise ConfigError("The prior holds several models. Choose one.")
        source = self.prior_benchmark() or models["prior"][0]
        return run.shared(PriorModel(run, source, self.risk_aversion, market_premium, tau))


@dataclass(eq=False, repr=False)
class PriorModel(Part):
    """Π on each date: from a benchmark, or from the model with the number `source`."""

    source: BenchmarkRule | int
    risk_aversion: float | None
    market_premium: float | None
    tau: Tau

    def __post_init__(self) -> None:
        source = self.source
        self._source = source if isinstance(source, int) else self.run.benchmark(source)
        self.is_forecast = isinstance(source, int)
        delta = self.risk_aversion or DEFAULT_RISK_AVERSION
        self._early = EarlyPrior(0.0 if isinstance(source, Cash) else delta)

    def __call__(self, date: DecisionContext, context: DecisionContext) -> Prior:
        if isinstance(self._source, int):
            weights, mean, untracked = None, self._forecast(context, self._source), 0.0
        else:
            benchmark = date.shared(self._source, date)
            weights, mean, untracked = benchmark.over(context.assets), None, benchmark.untracked
        tau = tau_value(self.tau, lambda: len(date.window.data) / self.run.periods_per_year)
        return form_prior(
            context.risk, weights, mean, self.risk_aversion, self.market_premium, tau, context, untracked
        )

    def early(self, row: int) -> EarlyPrior:
        """The prior's risk aversion and any forecast, which are known even on a row with no covariance."""
        views = self.run.forecasts[self._source].get(row) if isinstance(self._source, int) else None
        if views is None or views.picks is not None or views.over_prior:
            return self._early
        return self._early._replace(forecast=views.values)

    def _forecast(self, context: DecisionContext, model: int) -> Array:
        mean = self.run.expectations(context, model)
        missing = np.isnan(mean)
        if (closed := context.closed_to_views) is not None:  # Their weights are fixed, whatever they return.
            mean[missing & closed], missing = 0.0, missing & ~closed
        if missing.any():
            raise EstimationError(
                f"The prior, {self.run.names[model]}, gives no expected return for "
                f"{listing(context.names(missing))}. It must cover every eligible asset: make its window no "
                "longer than the covariance's, or use it as a view."
            )
        return mean


@component
class BlackLitterman(WithPrior):
    """Blends views into an equilibrium prior, and optimises on the posterior.

    Π = δΣw makes the benchmark w optimal, and μ = Π + τΣP'(τPΣP' + Ω)⁻¹(Q − PΠ) adds the views. With no
    views, and constraints that allow it, the portfolio is the benchmark.

    Parameters
    ----------
    views
        Forecasters and stated views: one, or a list. A name is a `Signal`, and a frame a `ForecastTable`.
    confidence
        The rule for Ω. By default, models earn theirs by `TrackRecord`, and stated views get `HeLitterman`.
    tau
        The prior's uncertainty as a share of Σ: a number, "sampling" (1 / years in the window), or a
        `RiskyShare`. Under most confidence rules it cancels out of the mean.
    market_premium
        The benchmark's annual excess return, as a decimal. It sets δ on each date, in place of
        `risk_aversion`.
    risk
        "covariance" optimises on Σ. "predictive" adds the posterior's uncertainty over the holding period.

    References
    ----------
    Black and Litterman (1992), "Global Portfolio Optimization"; He and Litterman (1999), "The Intuition
    Behind Black-Litterman Model Portfolios".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(prior=bl.MarketCap(), views=[bl.Momentum()], confidence=bl.Idzorek(0.1))
    >>> bl.Study({"bl": strategy}).run(bl.Simulated(assets=5, years=4)).strategies
    ['bl']
    """

    confidence: AnyConfidence | None = None
    tau: Tau = 0.05
    market_premium: float | None = None
    risk: Literal["covariance", "predictive"] = "covariance"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_prior(self.market_premium)
        for view in self.views:
            if isinstance(view, StatedView) and view.statement().about_risk:
                raise ConfigError(needs_entropy_pooling(view.statement()))

    def with_models(self, models: Sequence[ForecastModel]) -> Strategy:
        every = self.view_models()
        gone = {
            name
            for model, short in zip(every, model_names(every), strict=True)
            if key(model) not in map(key, models)
            for name in (short, name_of(model))
        }
        return replace(
            self, {"views": models, "confidence": self.confidence and self.confidence.without(gone)}
        )

    def learns(self) -> bool:
        return any(rule.learns for rule in self._rules())

    def uses_window(self) -> bool:
        return self.tau == "sampling" or super().uses_window()

    def spreads_costs(self) -> bool:
        samples_prior = self.constraints.selects and not self.views
        return self.trading_costs is None and (
            samples_prior or any(rule.spreads_costs for rule in self._rules())
        )

    def _rules(self) -> list[Confidence]:
        return rules_for(self.confidence, [as_model(each).is_stated() for each in self.views])

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        rules = [label(rule) for rule in dict.fromkeys(rules_for(self.confidence, stated))]
        return super().manifest_entry(stated) | {"confidence": rules}

    def belief_model(self, run: RunContext, models: Models) -> BeliefModel:
        prior = self._prior_model(run, models, self.market_premium, self.tau)
        years = run.trading.holding_years if self.risk == "predictive" else None
        least, most = self.constraints.invested()
        balanced = least == most and self.learns()
        return run.shared(
            _PosteriorModel(run, self.references(), models["views"], prior, self.confidence, years, balanced)
        )


@dataclass(eq=False, repr=False)
class _PosteriorModel(BeliefModel):
    """The posterior on each date. It holds what the confidence rules have learnt."""

    prior: PriorModel
    confidence: Confidence | None
    predictive_years: float | None
    fully_invested: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        run, models = self.run, self.models
        names, stated = [run.names[model] for model in models], [run.stated[model] for model in models]
        trading = run.trading._replace(fully_invested=self.fully_invested)
        self._blender = Blender(self.confidence, names, stated, run.assets.names, trading)
        self.learns = bool(self._blender.learners)

    def beliefs(self, date: DecisionContext, context: DecisionContext, replaced: Replaced) -> Beliefs:
        prior = date.shared(self.prior, date, context)
        views = self.views(date, context, replaced, prior.mean)
        beliefs = posterior(prior, views, self._blender, self.predictive_years)
        # A forecast as the prior may lie outside the range of a singular Σ, and then has no optimum.
        return beliefs._replace(ideal=None) if self.prior.is_forecast and prior.risk.singular else beliefs

    def learn(self, date: DecisionContext) -> None:
        row = date.history.row
        forecasts = [self.run.forecasts[model].get(row) for model in self.models]
        self._blender.learn(forecasts, self.prior.early(row), date)

    def snapshot(self) -> BeliefModel:
        twin = copy(self)
        twin._blender = deepcopy(self._blender)
        return twin
