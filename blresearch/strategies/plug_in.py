"""Strategies that take their estimates at face value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from blresearch.context import DecisionContext
from blresearch.core.components import component
from blresearch.core.components.grids import replace
from blresearch.protocols import Forecaster
from blresearch.risk import AnyCovariance, Sample
from blresearch.strategies.base import Models, RunContext, Strategy
from blresearch.strategies.belief_model import BeliefModel, Replaced
from blresearch.strategies.optimized import Optimized, ReturnSeeking
from blresearch.views.beliefs import Beliefs
from blresearch.views.effects import plugged_in
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.signal import Forecasters


@component
class MinimumVariance(Optimized):
    """The portfolio of least variance under the constraints. It needs no expected returns.

    Parameters
    ----------

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.MinimumVariance(bl.LedoitWolf("1y"), constraints=bl.Constraints(max_weight=0.1))
    """

    def belief_model(self, run: RunContext, models: Models) -> BeliefModel:
        return run.shared(_RiskAlone(run, self.references(), ()))


class _RiskAlone(BeliefModel):
    def beliefs(self, date: DecisionContext, context: DecisionContext, replaced: Replaced) -> Beliefs:
        return Beliefs(np.zeros(len(context.assets)), context.risk, 1.0)


@component
class MeanVariance(ReturnSeeking):
    """Plug-in mean-variance: Markowitz's optimiser on estimates that are taken to be true.

    Parameters
    ----------
    covariance
        The risk model. It is the sample covariance by default.
    forecasts
        Forecasters and stated views. Each asset takes the average of the models that cover it, and its mean
        over the covariance's window if none does. A view on a portfolio is plugged in as the smallest change
        to the window means that makes it hold. Once any model gives alphas, as a `Score` does, the average of
        the window means takes the place of each asset's own, and the alphas are added to that.

    References
    ----------
    Markowitz (1952), "Portfolio Selection".

    Examples
    --------
    >>> import blresearch as bl
    >>> baseline = bl.MeanVariance(forecasts=[bl.Momentum()], risk_aversion=4)
    """

    baseline_rank: ClassVar[int] = 0
    covariance: AnyCovariance = field(default_factory=Sample)
    forecasts: Forecasters = ()

    def forecasters(self) -> dict[str, tuple[Forecaster, ...]]:
        return {"views": self.forecasts}

    def uses_window(self) -> bool:
        return True

    def with_models(self, models: Sequence[ForecastModel]) -> Strategy:
        return replace(self, {"forecasts": models})

    def belief_model(self, run: RunContext, models: Models) -> BeliefModel:
        return run.shared(_PlugIn(run, self.references(), models["views"], self.preferred_risk_aversion()))


@dataclass(eq=False, repr=False)
class _PlugIn(BeliefModel):
    risk_aversion: float

    def __post_init__(self) -> None:
        super().__post_init__()
        made = (each for model in self.models for each in self.run.forecasts.get(model, {}).items())
        self._first_alpha = min((row for row, views in made if views and views.over_prior), default=np.inf)

    def beliefs(self, date: DecisionContext, context: DecisionContext, replaced: Replaced) -> Beliefs:
        risk, window = context.risk, context.window
        # Weighted windows serve the covariance alone; their mean would be a short-term momentum signal.
        base = self.run.periods_per_year * (window.mean if window.decay == 1 else window.data.mean(axis=0))
        if context.history.row >= self._first_alpha:  # The noise in each asset's own mean would drown them.
            base = np.full(len(base), base.mean())
        total, count = np.zeros((2, len(base)))
        for views in self.views(date, context, replaced, base):
            if views is not None:
                shift, covered = plugged_in(views, base, risk)
                total, count = total + shift, count + covered
        return Beliefs(base + total / np.maximum(count, 1), risk, self.risk_aversion)
