"""The Black-Litterman strategy."""

from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any, Literal

from blresearch.context import DecisionContext
from blresearch.core.components import component, key, label
from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError
from blresearch.strategies.base import Models, Strategy
from blresearch.strategies.beliefs import BeliefModel, Replaced
from blresearch.strategies.run_context import RunContext
from blresearch.strategies.with_prior import PriorModel, WithPrior
from blresearch.views.beliefs import Beliefs, posterior
from blresearch.views.confidence import AnyConfidence, Blender, Confidence, Tau
from blresearch.views.confidence.blend import rules_for
from blresearch.views.forecasts.calling import is_stated, model_names, name_of
from blresearch.views.forecasts.stated import StatedView
from blresearch.views.forecasts.statements import needs_entropy_pooling
from blresearch.views.priors import BenchmarkRule


@component
class BlackLitterman(WithPrior):
    """Blends views into an equilibrium prior, and optimises on the posterior.

    Π = δΣw makes the benchmark w optimal, and μ = Π + τΣP'(τPΣP' + Ω)⁻¹(Q − PΠ) adds the views. With no
    views, and constraints that allow it, the portfolio is the benchmark.

    Parameters
    ----------
    views
        Forecasters and stated views: one, or a list.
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

    def with_models(self, models: Sequence[Any]) -> Strategy:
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
        return self.trading_costs is None and any(rule.spreads_costs for rule in self._rules())

    def _rules(self) -> list[Confidence]:
        return rules_for(self.confidence, list(map(is_stated, self.views)))

    def outline(self, stated: Sequence[bool]) -> dict[str, Any]:
        rules = [label(rule) for rule in dict.fromkeys(rules_for(self.confidence, stated))]
        return super().outline(stated) | {"confidence": rules}

    def belief_model(self, run: RunContext, models: Models) -> BeliefModel:
        prior = self._prior_model(run, models, self.market_premium, self.tau)
        years = run.trading.holding_years if self.risk == "predictive" else None
        least, most = self.constraints.invested()
        balanced = least == most and self.learns()
        references = self.references()
        return run.part(_PosteriorModel, prior, models["views"], self.confidence, years, balanced, references)


class _PosteriorModel(BeliefModel):
    """The posterior on each date. It holds what the confidence rules have learnt."""

    def __init__(
        self,
        run: RunContext,
        prior: PriorModel,
        models: Sequence[int],
        confidence: Confidence | None,
        predictive_years: float | None,
        fully_invested: bool,
        references: Sequence[BenchmarkRule],
    ) -> None:
        super().__init__(run, references, models)
        self._prior, self._predictive_years = prior, predictive_years
        names, stated = [run.names[model] for model in models], [run.stated[model] for model in models]
        trading = run.trading._replace(fully_invested=fully_invested)
        self._blender = Blender(confidence, names, stated, run.assets.names, trading)
        self.learns = bool(self._blender.learners)

    def beliefs(self, date: DecisionContext, context: DecisionContext, replaced: Replaced) -> Beliefs:
        prior = date.shared(self._prior, date, context)
        views = self.views(date, context, replaced, prior.mean)
        beliefs = posterior(prior, views, self._blender, self._predictive_years)
        # A forecast as the prior may lie outside the range of a singular Σ, and then has no optimum.
        return beliefs._replace(ideal=None) if self._prior.is_forecast and prior.risk.singular else beliefs

    def learn(self, date: DecisionContext) -> None:
        row = date.history.row
        forecasts = [self.run.forecasts[model].get(row) for model in self.models]
        self._blender.learn(forecasts, self._prior.early(row), date)

    def frozen(self) -> BeliefModel:
        twin = copy(self)
        twin._blender = deepcopy(self._blender)
        return twin
