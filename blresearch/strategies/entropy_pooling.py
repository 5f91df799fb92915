"""The entropy-pooling strategy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blresearch.allocation.scenarios import Scenarios
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Mask
from blresearch.core.components import Positive, Share, component
from blresearch.core.errors import ConfigError, EstimationError
from blresearch.risk import AnyCovariance, Sample
from blresearch.risk.moments import Moments
from blresearch.strategies.base import Models, RunContext
from blresearch.strategies.belief_model import BeliefModel, Replaced
from blresearch.strategies.black_litterman import PriorModel, WithPrior
from blresearch.views.beliefs import Beliefs
from blresearch.views.reweighting import UnreachableViewError, pool, with_covariance

_FEW = 0.1  # Of the scenarios. Below this many effective ones, a handful of bars set the covariance.


@component
class EntropyPooling(WithPrior):
    """Reweights the window's bars so that stated views hold, and optimises on what they then say.

    The bars are recentred on the prior, and get the probabilities of least relative entropy that meet the
    views. Those may be on volatilities and correlations as well as means, and limits on CVaR see the same
    probabilities. With no views, and constraints that allow it, the portfolio is the benchmark.

    Parameters
    ----------
    covariance
        The risk model, whose window gives the scenarios. By default it is the sample covariance, and they
        are the bars themselves. Under any other, they are changed as little as gives them its covariance.
    views
        Stated views and sheets of them: one, or a list.
    confidence
        For views that state none, from 0 to 1. By default they hold exactly.
    tau
        The uncertainty of the prior means, as a share of Σ, against which ranges and errors are weighed.
    market_premium
        The benchmark's annual excess return, as a decimal. It sets δ, in place of `risk_aversion`.

    References
    ----------
    Meucci (2008), "Fully Flexible Views: Theory and Practice".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.EntropyPooling(prior=bl.EqualWeight(), views=[bl.VolatilityView("S1", 0.3)])
    >>> bl.Study({"pooled": strategy}).run(bl.Simulated(assets=4, years=4)).strategies
    ['pooled']
    """

    covariance: AnyCovariance = field(default_factory=Sample)
    confidence: Share = 1.0
    tau: Positive = 0.05
    market_premium: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_prior(self.market_premium)

    def uses_window(self) -> bool:
        return True

    def manifest_entry(self, stated: Sequence[bool]) -> dict[str, Any]:
        return super().manifest_entry(stated) | {
            "confidence": [f"{self.confidence:g}, unless a view states its own"]
        }

    def belief_model(self, run: RunContext, models: Models) -> BeliefModel:
        for model in (model for model in models["views"] if not run.stated[model]):
            raise ConfigError(
                f"EntropyPooling takes stated views, and {run.names[model]} is a model. Use it in "
                "BlackLitterman or, if it is a sheet, give it stated=True."
            )
        prior = self._prior_model(run, models, self.market_premium, self.tau)
        return run.shared(_Pooled(run, self.references(), models["views"], prior, self.confidence))


@dataclass(eq=False, repr=False)
class _Pooled(BeliefModel):
    prior: PriorModel
    confidence: float

    def beliefs(self, date: DecisionContext, context: DecisionContext, replaced: Replaced) -> Beliefs:
        run, prior = self.run, date.shared(self.prior, date, context)
        sources = []
        for model, views in zip(
            self.models, self.views(date, context, replaced, prior.mean, True), strict=True
        ):
            if views is not None and not views.stated_views:
                raise ConfigError(f"{run.names[model]} is read as a model's table. Give it stated=True.")
            sources.append(views)
        scenarios, unexplained = date.shared(_scenarios, date, context)
        try:
            beliefs = pool(prior, scenarios, run.periods_per_year, sources, self.confidence, unexplained)
        except UnreachableViewError as error:
            unmoved = pool(prior, scenarios, run.periods_per_year, [None] * len(sources), self.confidence)
            return unmoved._replace(unmet=error)
        assert beliefs.scenarios is not None
        if (number := beliefs.scenarios.effective_number) < _FEW * date.window.total:
            detail = (
                f"The views leave {number:.0f} effective scenarios of {len(scenarios.returns):,}, so a few "
                "bars decide the risk. Soften the views, or lengthen the window."
            )
            context.note("few_scenarios", None, detail)
        return beliefs._replace(ideal=None) if beliefs.views and beliefs.risk.singular else beliefs


def _scenarios(date: DecisionContext, context: DecisionContext) -> tuple[Scenarios, Array | None]:
    """The window's deviations from its mean, with the risk model's covariance, and any that they lack.

    A young member of the benchmark has no window, and under a factor model a new listing may have too few
    returns in it. Each moves as its covariance with the others implies, which leaves out its own risk.
    """
    window, risk, periods = date.window, date.risk, date.history.periods_per_year
    probabilities, seasoned = window.weights / window.total, np.ones(len(risk), bool)
    try:
        deviations = with_covariance(window, periods, risk)
    except EstimationError:
        seasoned = _has_own_returns(date.history.age[date.assets], window.count)
        risk = risk.subset(np.flatnonzero(seasoned))
        deviations = with_covariance(Moments(window.data[:, seasoned], window.decay), periods, risk)
    if len(risk) == len(context.assets):
        return Scenarios(deviations, probabilities), None
    matrix = context.risk.dense().matrix
    covariances = matrix[context.assets.searchsorted(date.assets[seasoned])]
    betas = risk.solve(covariances)
    explained = covariances.T @ betas
    return Scenarios(deviations @ betas, probabilities), matrix - (explained + explained.T) / 2


def _has_own_returns(ages: NDArray[np.integer], bars: int) -> Mask:
    """Which assets have enough returns to differ from the others in a window. The k youngest need over k."""
    young = np.sort(ages[ages < min(bars, ages.max())])
    return ages > young[young <= np.arange(1, len(young) + 1)].max(initial=-1)
