"""The Black-Litterman strategy."""

import weakref
from dataclasses import field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.arrays import Array
from blresearch.components import component
from blresearch.context import DecisionContext
from blresearch.errors import ConfigError, EstimationError, listing
from blresearch.risk.covariance import Covariance, DenseCovariance
from blresearch.strategies.base import Allocator, Beliefs, Decision, Holdings, Models
from blresearch.strategies.optimized import ReturnSeeking, Solver
from blresearch.strategies.run_context import RunContext
from blresearch.views.confidence import AnyConfidence, Basis, Blender, Tau, tau_value
from blresearch.views.confidence.blend import rules_for
from blresearch.views.forecasts.base import View
from blresearch.views.forecasts.calling import Forecasters, as_forecaster
from blresearch.views.forecasts.views import ViewSet
from blresearch.views.priors import Benchmark, MarketCap
from blresearch.views.priors.equilibrium import check_risk_aversion, reverse_optimise


def _as_prior(value: Any) -> Any:
    if isinstance(value, Benchmark):
        return value
    if not isinstance(value, type) and not hasattr(value, "forecast"):
        raise ConfigError(
            "expected a benchmark, such as MarketCap() or FixedWeights({...}), or a forecaster that covers "
            f"every asset, not {type(value).__name__}."
        )
    return as_forecaster(value)


@component
class BlackLitterman(ReturnSeeking):
    """Blends `views` into a `prior`, and optimises on the posterior.

    The prior is reverse-optimised from a benchmark, or is a forecaster that covers every asset. δ is
    `risk_aversion` (2.5 by default), or follows from the benchmark's annual `market_premium`. Without a
    `confidence` rule, models earn theirs by `TrackRecord`, and stated views get `HeLitterman`.
    `risk="predictive"` optimises on Σ + h·M, with h the holding period in years.
    """

    prior: Annotated[Any, PlainValidator(_as_prior)] = field(default_factory=MarketCap)
    views: Forecasters = ()
    confidence: AnyConfidence | None = None
    tau: Tau = 0.05
    market_premium: float | None = None
    risk: Literal["covariance", "predictive"] = "covariance"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_risk_aversion(self.risk_aversion, self.market_premium)
        if self.market_premium is not None and not isinstance(self.prior, Benchmark):
            raise ConfigError("market_premium needs a benchmark as the prior. Give risk_aversion instead.")

    def forecasters(self) -> dict[str, tuple[Any, ...]]:
        return {"views": self.views, "prior": () if isinstance(self.prior, Benchmark) else (self.prior,)}

    def benchmarks(self) -> list[Benchmark]:
        return [each for each in (self.benchmark, self.prior) if isinstance(each, Benchmark)]

    def learns(self) -> bool:
        stated = [isinstance(view, View) for view in self.views]
        return any(rule.learns for rule in rules_for(self.confidence, stated))

    def start(self, run: RunContext, models: Models) -> Allocator:
        return _Blended(self, run, models)


class _Blended(Solver):
    def __init__(self, strategy: BlackLitterman, run: RunContext, models: Models) -> None:
        super().__init__(strategy, run, attribution=True)
        self._settings, self._run = strategy, run
        self._models, self._prior_models = models["views"], models["prior"]
        if len(self._prior_models) > 1:
            raise ConfigError("The prior holds several models. Choose one.")
        source = self._prior_models or strategy.prior
        self._anchor_token = run.token(source)
        self._prior_token = run.token(source, strategy.risk_aversion, strategy.market_premium)
        self._token = run.token(
            self._prior_token, self._models, strategy.confidence, strategy.tau, strategy.risk
        )
        self._basis_token = run.token("basis", self._prior_token, self._models, strategy.tau)
        names = [run.names[model] for model in self._models]
        stated = [run.stated[model] for model in self._models]
        self._blender = run.once(
            self._token, lambda: Blender(strategy.confidence, names, stated, run.assets.names, run.trading)
        )

    def observe(self, context: DecisionContext) -> None:
        context.shared(self._token, self._posterior, context)

    def decide(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        beliefs, risk, ideal = context.shared(self._token, self._posterior, context)
        return self.solve(context, holdings, beliefs, risk, ideal)

    def _prior(self, context: DecisionContext) -> tuple[Array, Array, float]:
        """The prior, the portfolio that is optimal under it, and δ."""
        settings, risk = self._settings, context.risk
        if not self._prior_models:
            anchor = context.shared(self._anchor_token, settings.prior.portfolio, context)
            prior, risk_aversion = reverse_optimise(
                risk, anchor, settings.risk_aversion, settings.market_premium
            )
            return prior, anchor, risk_aversion
        prior = self._run.expectations(context, self._prior_models[0])
        missing = np.isnan(prior)
        if context.halted is not None:  # Their weights are fixed, so their returns change nothing.
            prior[missing & context.halted], missing = 0.0, missing & ~context.halted
        if missing.any():
            raise EstimationError(
                f"The prior, {self._run.names[self._prior_models[0]]}, gives no expected return for "
                f"{listing(context.names(missing))}. It must cover every eligible asset: make its window no "
                "longer than the covariance's, or use it as a view."
            )
        risk_aversion = settings.risk_aversion or DEFAULT_RISK_AVERSION
        return prior, risk.solve(prior) / risk_aversion, risk_aversion

    def _basis(self, context: DecisionContext) -> tuple[Basis, Array, list[ViewSet | None]]:
        """All that does not depend on the confidence rule."""
        prior, anchor, risk_aversion = context.shared(self._prior_token, self._prior, context)
        tau = tau_value(self._settings.tau, len(context.window.data) / self._run.periods_per_year)
        sets = [self._run.views(context, model) for model in self._models]
        # The moment keeps this, and a reference back to it would make a cycle that outlives the date.
        return Basis(context.risk, prior, tau, risk_aversion, weakref.proxy(context)), anchor, sets

    def _posterior(self, context: DecisionContext) -> tuple[Beliefs, Covariance, Array | None]:
        settings, run, risk = self._settings, self._run, context.risk
        basis, anchor, sets = context.shared(self._basis_token, self._basis, context)
        _, prior, tau, risk_aversion, _ = basis
        mean, update, confidence = self._blender(sets, basis)
        tilts, tilt = update.pulls / risk_aversion, update.pull / risk_aversion
        if settings.risk == "predictive":
            wider = DenseCovariance(
                risk.dense().matrix + run.trading.holding_years * tau * update.uncertainty()
            )
            parts = wider.solve(risk @ np.vstack([anchor, tilts]).T).T
            risk, anchor, tilts = wider, parts[0], parts[1:]
            tilt = tilts.sum(axis=0)
        # A forecast as the prior may lie outside the range of a singular Σ, and then has no optimum.
        known = not (self._prior_models and risk.singular)
        ideal = anchor + tilt if known else None
        return Beliefs(mean, risk_aversion, prior, anchor, tilts, confidence, tau), risk, ideal
