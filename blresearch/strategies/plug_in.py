"""Strategies that take their estimates at face value."""

from dataclasses import field
from typing import Any

import numpy as np

from blresearch.components import component
from blresearch.confidence.prior import DEFAULT_RISK_AVERSION
from blresearch.covariance import AnyEstimator, Sample
from blresearch.forecasts.evaluate import Forecasters
from blresearch.market import Moment
from blresearch.numerics import Array
from blresearch.strategies.base import Allocator, Decision, Holdings, Models, Outlook
from blresearch.strategies.desk import Desk
from blresearch.strategies.optimized import Optimized, ReturnSeeking, Solver


@component
class MinimumVariance(Optimized):
    """The portfolio of least variance."""

    def start(self, desk: Desk, models: Models) -> Allocator:
        return _LeastVariance(self, desk)


class _LeastVariance(Solver):
    def decide(self, moment: Moment, holdings: Holdings | None) -> Decision:
        return self.solve(moment, holdings, None, moment.risk)


@component
class MeanVariance(ReturnSeeking):
    """Plug-in mean-variance, on the mean over the covariance window or the average of `forecasts`.

    Each asset takes the average of the models that cover it, and its window mean if none does. A view on
    a portfolio is plugged in as the smallest change to the window means that makes it hold.
    """

    covariance: AnyEstimator = field(default_factory=Sample)
    forecasts: Forecasters = ()

    def forecasters(self) -> dict[str, tuple[Any, ...]]:
        return {"views": self.forecasts}

    def start(self, desk: Desk, models: Models) -> Allocator:
        return _PlugIn(self, desk, models["views"])


class _PlugIn(Solver):
    def __init__(self, strategy: MeanVariance, desk: Desk, models: tuple[int, ...]) -> None:
        super().__init__(strategy, desk)
        self._desk, self._models = desk, models
        self._token = desk.token("plug-in mean", models)
        self._risk_aversion = strategy.risk_aversion or DEFAULT_RISK_AVERSION

    def decide(self, moment: Moment, holdings: Holdings | None) -> Decision:
        mean = moment.shared(self._token, self._mean, moment)
        return self.solve(moment, holdings, Outlook(mean, self._risk_aversion), moment.risk)

    def _mean(self, moment: Moment) -> Array:
        window, periods = moment.window, moment.history.periods_per_year
        # Weighted windows serve the covariance alone; their mean would be a short-term momentum signal.
        base = periods * (window.mean if window.decay == 1 else window.data.mean(axis=0))
        if not self._models:
            return base
        total, count = np.zeros((2, len(base)))
        for model in self._models:
            views = self._desk.views(moment, model)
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
