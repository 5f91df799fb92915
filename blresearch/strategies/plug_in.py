"""Strategies that take their estimates at face value."""

from dataclasses import field
from typing import Any

import numpy as np

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.arrays import Array
from blresearch.components import component
from blresearch.context import DecisionContext
from blresearch.risk import AnyCovariance, Sample
from blresearch.strategies.base import Allocator, Beliefs, Decision, Holdings, Models
from blresearch.strategies.optimized import Optimized, ReturnSeeking, Solver
from blresearch.strategies.run_context import RunContext
from blresearch.views.forecasts.calling import Forecasters


@component
class MinimumVariance(Optimized):
    """The portfolio of least variance."""

    def start(self, run: RunContext, models: Models) -> Allocator:
        return _LeastVariance(self, run)


class _LeastVariance(Solver):
    def decide(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        return self.solve(context, holdings, None, context.risk)


@component
class MeanVariance(ReturnSeeking):
    """Plug-in mean-variance, on the mean over the covariance window or the average of `forecasts`.

    Each asset takes the average of the models that cover it, and its window mean if none does. A view on
    a portfolio is plugged in as the smallest change to the window means that makes it hold.
    """

    covariance: AnyCovariance = field(default_factory=Sample)
    forecasts: Forecasters = ()

    def forecasters(self) -> dict[str, tuple[Any, ...]]:
        return {"views": self.forecasts}

    def start(self, run: RunContext, models: Models) -> Allocator:
        return _PlugIn(self, run, models["views"])


class _PlugIn(Solver):
    def __init__(self, strategy: MeanVariance, run: RunContext, models: tuple[int, ...]) -> None:
        super().__init__(strategy, run)
        self._run, self._models = run, models
        self._token = run.token("plug-in mean", models)
        self._risk_aversion = strategy.risk_aversion or DEFAULT_RISK_AVERSION

    def decide(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        mean = context.shared(self._token, self._mean, context)
        return self.solve(context, holdings, Beliefs(mean, self._risk_aversion), context.risk)

    def _mean(self, context: DecisionContext) -> Array:
        window, periods = context.window, context.history.periods_per_year
        # Weighted windows serve the covariance alone; their mean would be a short-term momentum signal.
        base = periods * (window.mean if window.decay == 1 else window.data.mean(axis=0))
        if not self._models:
            return base
        total, count = np.zeros((2, len(base)))
        for model in self._models:
            views = self._run.views(context, model)
            if views is None:
                continue
            picks, surprise = views.picks, views.surprise(base)
            if picks.weights is None:
                total += picks.spread(surprise)
                count += picks.spread(np.ones(len(surprise)))
            else:
                total += np.linalg.lstsq(picks.weights, surprise)[0]
                count += picks.weights.any(axis=0)
        return base + total / np.maximum(count, 1)
