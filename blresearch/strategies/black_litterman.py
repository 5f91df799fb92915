"""The Black-Litterman strategy."""

import weakref
from dataclasses import field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator

from blresearch.benchmarks import Benchmark, MarketCap
from blresearch.components import component
from blresearch.confidence import AnyConfidence, Basis, Blender, Tau, tau_value
from blresearch.confidence.blend import rules_for
from blresearch.confidence.prior import DEFAULT_RISK_AVERSION, check_risk_aversion, reverse_optimise
from blresearch.errors import ConfigError, EstimationError, listing
from blresearch.forecasts.base import View
from blresearch.forecasts.evaluate import Forecasters, as_forecaster
from blresearch.forecasts.views import ViewSet
from blresearch.market import Moment
from blresearch.numerics import Array
from blresearch.numerics.risk import Risk
from blresearch.strategies.base import Allocator, Decision, Holdings, Models, Outlook
from blresearch.strategies.desk import Desk
from blresearch.strategies.optimized import ReturnSeeking, Solver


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

    def start(self, desk: Desk, models: Models) -> Allocator:
        return _Blended(self, desk, models)


class _Blended(Solver):
    def __init__(self, strategy: BlackLitterman, desk: Desk, models: Models) -> None:
        super().__init__(strategy, desk, attribution=True)
        self._settings, self._desk = strategy, desk
        self._models, self._prior_models = models["views"], models["prior"]
        if len(self._prior_models) > 1:
            raise ConfigError("The prior holds several models. Choose one.")
        source = self._prior_models or strategy.prior
        self._anchor_token = desk.token(source)
        self._prior_token = desk.token(source, strategy.risk_aversion, strategy.market_premium)
        self._token = desk.token(
            self._prior_token, self._models, strategy.confidence, strategy.tau, strategy.risk
        )
        self._basis_token = desk.token("basis", self._prior_token, self._models, strategy.tau)
        names = [desk.names[model] for model in self._models]
        stated = [desk.stated[model] for model in self._models]
        self._blender = desk.once(
            self._token, lambda: Blender(strategy.confidence, names, stated, desk.assets.names, desk.trading)
        )

    def observe(self, moment: Moment) -> None:
        moment.shared(self._token, self._posterior, moment)

    def decide(self, moment: Moment, holdings: Holdings | None) -> Decision:
        outlook, risk, ideal = moment.shared(self._token, self._posterior, moment)
        return self.solve(moment, holdings, outlook, risk, ideal)

    def _prior(self, moment: Moment) -> tuple[Array, Array, float]:
        """The prior, the portfolio that is optimal under it, and δ."""
        settings, risk = self._settings, moment.risk
        if not self._prior_models:
            anchor = moment.shared(self._anchor_token, settings.prior.portfolio, moment)
            prior, risk_aversion = reverse_optimise(
                risk, anchor, settings.risk_aversion, settings.market_premium
            )
            return prior, anchor, risk_aversion
        prior = self._desk.expectations(moment, self._prior_models[0])
        missing = np.isnan(prior)
        if moment.halted is not None:  # Their weights are fixed, so their returns change nothing.
            prior[missing & moment.halted], missing = 0.0, missing & ~moment.halted
        if missing.any():
            raise EstimationError(
                f"The prior, {self._desk.names[self._prior_models[0]]}, gives no expected return for "
                f"{listing(moment.names(missing))}. It must cover every eligible asset: make its window no "
                "longer than the covariance's, or use it as a view."
            )
        risk_aversion = settings.risk_aversion or DEFAULT_RISK_AVERSION
        return prior, risk.factor.solve(prior) / risk_aversion, risk_aversion

    def _basis(self, moment: Moment) -> tuple[Basis, Array, list[ViewSet | None]]:
        """All that does not depend on the confidence rule."""
        prior, anchor, risk_aversion = moment.shared(self._prior_token, self._prior, moment)
        tau = tau_value(self._settings.tau, len(moment.window.data) / self._desk.periods_per_year)
        sets = [self._desk.views(moment, model) for model in self._models]
        # The moment keeps this, and a reference back to it would make a cycle that outlives the date.
        return Basis(moment.risk, prior, tau, risk_aversion, weakref.proxy(moment)), anchor, sets

    def _posterior(self, moment: Moment) -> tuple[Outlook, Risk, Array | None]:
        settings, desk, risk = self._settings, self._desk, moment.risk
        basis, anchor, sets = moment.shared(self._basis_token, self._basis, moment)
        _, prior, tau, risk_aversion, _ = basis
        mean, update, confidence = self._blender(sets, basis)
        tilts, tilt = update.pulls / risk_aversion, update.pull / risk_aversion
        if settings.risk == "predictive":
            wider = Risk(risk.matrix + desk.trading.holding_years * tau * update.uncertainty())
            parts = wider.factor.solve(risk.matrix @ np.vstack([anchor, tilts]).T).T
            risk, anchor, tilts = wider, parts[0], parts[1:]
            tilt = tilts.sum(axis=0)
        # A forecast as the prior may lie outside the range of a singular Σ, and then has no optimum.
        known = not (self._prior_models and risk.factor.singular)
        ideal = anchor + tilt if known else None
        return Outlook(mean, risk_aversion, prior, anchor, tilts, confidence, tau), risk, ideal
