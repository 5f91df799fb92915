"""What the strategies that move a prior towards views have in common."""

from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.components import component, label
from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError, EstimationError, listing
from blresearch.strategies.base import Models, Strategy
from blresearch.strategies.optimized import ReturnSeeking
from blresearch.strategies.run_context import RunContext
from blresearch.views.confidence import EarlyPrior, Tau, tau_value
from blresearch.views.forecasts.calling import Forecasters, as_forecaster
from blresearch.views.priors import BenchmarkRule, Cash, Levered, MarketCap, as_rule, is_benchmark
from blresearch.views.priors.equilibrium import Prior, check_risk_aversion, reverse_optimise


def _as_prior(value: Any) -> Any:
    if is_benchmark(value):
        return value
    if not isinstance(value, type) and not hasattr(value, "forecast"):
        raise ConfigError(
            "expected a benchmark, such as MarketCap() or FixedWeights({...}), or a forecaster that covers "
            f"every asset, not {type(value).__name__}."
        )
    return as_forecaster(value)


@component
class WithPrior(ReturnSeeking):
    """A strategy that holds its prior's portfolio unless views say otherwise.

    Parameters
    ----------
    prior
        The benchmark that Π is reverse-optimised from; or a forecaster that covers every asset, which is Π.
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

    def forecasters(self) -> dict[str, tuple[Any, ...]]:
        return {"views": self.views, "prior": () if is_benchmark(self.prior) else (self.prior,)}

    def with_models(self, models: Sequence[Any]) -> Strategy:
        return replace(self, {"views": models})

    def prior_benchmark(self) -> BenchmarkRule | None:
        rule, target = as_rule(self.prior) if is_benchmark(self.prior) else None, self.target_volatility
        return Levered(rule, target) if rule is not None and rule.scale_free and target is not None else rule

    def has_prior(self) -> bool:
        return True

    def outline(self, stated: Sequence[bool]) -> dict[str, Any]:
        return super().outline(stated) | {"prior": label(self.prior)}

    def _prior_model(
        self, run: RunContext, models: Models, market_premium: float | None, tau: Tau
    ) -> "PriorModel":
        if len(models["prior"]) > 1:
            raise ConfigError("The prior holds several models. Choose one.")
        source = self.prior_benchmark() or models["prior"][0]
        return run.part(PriorModel, source, self.risk_aversion, market_premium, tau)


class PriorModel:
    """Π on each date: from a benchmark, or from the model with the number `source`."""

    def __init__(
        self,
        run: RunContext,
        source: BenchmarkRule | int,
        risk_aversion: float | None,
        market_premium: float | None,
        tau: Tau,
    ) -> None:
        self._run, self._source = run, source if isinstance(source, int) else run.benchmark(source)
        self._risk_aversion, self._market_premium, self._tau = risk_aversion, market_premium, tau
        self.is_forecast = isinstance(source, int)
        self._early = EarlyPrior(0.0 if isinstance(source, Cash) else risk_aversion or DEFAULT_RISK_AVERSION)

    def __call__(self, date: DecisionContext, context: DecisionContext) -> Prior:
        risk = context.risk
        if isinstance(self._source, int):
            mean, delta = self._forecast(context, self._source), self._risk_aversion or DEFAULT_RISK_AVERSION
            weights = risk.solve(mean) / delta
        else:
            weights = date.shared(self._source, date).over(context.assets)
            mean, delta = reverse_optimise(risk, weights, self._risk_aversion, self._market_premium)
        tau = tau_value(self._tau, lambda: len(date.window.data) / self._run.periods_per_year)
        return Prior(risk, mean, weights, delta, tau, context)

    def early(self, row: int) -> EarlyPrior:
        """What can be said of Π on a row that may have no covariance."""
        views = self._run.forecasts[self._source].get(row) if isinstance(self._source, int) else None
        if views is None or views.picks is not None or views.over_prior:
            return self._early
        return self._early._replace(forecast=views.values)

    def _forecast(self, context: DecisionContext, model: int) -> Array:
        mean = self._run.expectations(context, model)
        missing = np.isnan(mean)
        if (closed := context.closed_to_views) is not None:  # Their weights are fixed, whatever they return.
            mean[missing & closed], missing = 0.0, missing & ~closed
        if missing.any():
            raise EstimationError(
                f"The prior, {self._run.names[model]}, gives no expected return for "
                f"{listing(context.names(missing))}. It must cover every eligible asset: make its window no "
                "longer than the covariance's, or use it as a view."
            )
        return mean
