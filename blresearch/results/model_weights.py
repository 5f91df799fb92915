"""Each model's part of a strategy's weights, had trading been free. Past dates are posed again to find it."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from blresearch.allocation import Constraints
from blresearch.allocation.problem import RiskRatios
from blresearch.allocation.sharing import TiltOf, shared_among
from blresearch.backtest.dates import contexts
from blresearch.backtest.record import BacktestRecord
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.components import key
from blresearch.core.errors import EstimationError, InfeasibleError
from blresearch.results.run import Run
from blresearch.risk.covariance import Covariance
from blresearch.strategies import Inputs
from blresearch.strategies.beliefs import Assessment
from blresearch.strategies.optimized import Optimized
from blresearch.views.beliefs import Beliefs

SAME = 1e-9
"""Weights that differ by less than this are the same."""
_PLAIN = (Constraints(), Constraints(long_only=False))
_KEPT_CELLS = 20_000_000  # Covariances of up to this many numbers in all are kept for the next strategy.


class PastDecisions:
    """One strategy's past decisions. `tilts` are source by cell, and `models` has each source's, or None."""

    def __init__(
        self, run: Run, name: str, backtest: BacktestRecord, tilts: Array, models: Sequence[int | None]
    ) -> None:
        self._run, self._name, self._backtest, self._tilts = run, name, backtest, tilts
        job = run.plan.jobs[name]
        strategy = job.strategy.optimizing()
        assert isinstance(strategy, Optimized)
        forecasts = {model: run.store.forecasts.get(model, {}) for model in job.all_models}
        shared = run.setup.run_context(run.panel, forecasts=forecasts)
        self._solver = strategy.start(shared, job.models)
        self._plain = strategy.constraints in _PLAIN and strategy.goal(shared).kind == "utility"
        # A past track record is not stored, so a rule that learns cannot be asked again.
        self._models = [None] * len(models) if strategy.learns() else models

    def parts(self, count: int) -> tuple[Array, Array]:
        """On `count` dates: the weights with no views, and the rest as date by source by asset."""
        backtest, tilts, solver = self._backtest, self._tilts, self._solver
        assert backtest.anchor is not None and backtest.mean is not None and backtest.prior is not None
        optimizer = solver.optimizer
        assert backtest.risk_aversion is not None
        weights, bases = backtest.weights[:count], backtest.dense(backtest.anchor)[:count]
        holds_its_prior = (
            self._plain and bases.min() >= 0 and np.abs((weights - bases).sum(axis=1)).max() <= SAME
        )
        if len(tilts) == 1 and holds_its_prior:
            return bases, (weights - bases)[:, None]
        parts = np.zeros((count, len(tilts), weights.shape[1]))
        ends = backtest.universe.sum(axis=1).cumsum().tolist()
        for at, date in enumerate(_dates(self._run, self._name, count)):
            cells, assets = slice(ends[at - 1] if at else 0, ends[at]), backtest.universe[at].nonzero()[0]
            own, anchor, prior = tilts[:, cells], backtest.anchor[cells], backtest.prior[cells]
            idle = not own.any()
            if not len(assets) or (idle and np.abs(weights[at, assets] - anchor).max() <= SAME):
                continue
            # On a date when the limits clash, the holdings are kept, and so are the models' parts of them.
            parts[at] = parts[at - 1] if at else 0.0
            with suppress(InfeasibleError, EstimationError):
                beliefs = Beliefs(
                    prior, date.including(assets).risk, backtest.risk_aversion[at], prior, ideal=anchor
                )
                ratios = RiskRatios(*() if backtest.risk_ratios is None else backtest.risk_ratios[at])
                no_views = Assessment(date.including(assets), solver.model.benchmarks(date), beliefs)
                problem = solver.maker.problem(no_views, Inputs(date, None, ratios))._replace(costs=None)
                base = anchor if holds_its_prior else optimizer.solve(problem).weights
                best = base if idle else weights[at, assets]
                if solver.needs_holdings and not idle:
                    viewed = problem._replace(mean=backtest.mean[cells], ideal=anchor + own.sum(axis=0))
                    best = optimizer.solve(viewed).weights
                found = shared_among(own, self._tilt_of(date, own), base, best, problem, optimizer)
                bases[at, assets], parts[at] = base, 0.0
                parts[at][:, assets] = found
        return bases, parts

    def _tilt_of(self, date: DecisionContext, tilts: Array) -> TiltOf:
        """Models are blended again without the others. Any other source keeps the tilt that it had."""

        @cache
        def tilt_of(sources: tuple[int, ...]) -> Array:
            tilt = tilts[[source for source in sources if self._models[source] is None]].sum(axis=0)
            if not (heard := {self._models[source] for source in sources} - {None}):
                return tilt
            believe = self._solver.model
            left_out = {source: None for source, model in enumerate(believe.models) if model not in heard}
            blended = believe(date, left_out).beliefs.tilts
            assert blended is not None
            return tilt + blended.sum(axis=0)

        return tilt_of


def _dates(run: Run, name: str, count: int) -> Iterator[DecisionContext]:
    """The first `count` decision dates. The last risk model's covariances are kept, if they are small."""
    estimator = run.plan.jobs[name].estimator
    kept: dict[Hashable, dict[int, Covariance | None]] = run.once(_dates, dict)
    if key(estimator) not in kept:
        kept.clear()
    known = kept.setdefault(key(estimator), {})
    small = count * len(run.panel.assets) ** 2 <= _KEPT_CELLS
    dates = contexts(run.panel, estimator, run.setup.decisions[:count], 0, run.setup.trading.costs)
    for at, date in enumerate(dates):
        date.estimate = known.get(at)
        yield date
        if small:
            known[at] = date.estimate
