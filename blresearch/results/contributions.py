"""Each model's share of the active return, once the limits and the costs have had their say.

A model's part of the weights is found by solving past dates again, as if trading were free.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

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
from blresearch.results.strategy_tables import summary
from blresearch.risk.covariance import Covariance
from blresearch.strategies import Inputs
from blresearch.strategies.belief_model import DateBeliefs
from blresearch.strategies.optimized import Optimized
from blresearch.views.beliefs import Beliefs

_ROUNDING = 1e-12
# Sharing out takes about four times as long as the strategy's own run.
_ALL_UP_TO = 32
_LEADERS = 4
SAME = 1e-9
"""Weights that differ by less than this are the same."""
_PLAIN = (Constraints(), Constraints(long_only=False))
_KEPT_CELLS = 20_000_000  # Covariances of up to this many numbers in all are kept for the next strategy.


class Contributions(NamedTuple):
    """The annual active return, before costs, that is due to each model and each stated view."""

    models: Array
    """For each distinct model. They sum to the mean gross return, less that of the strategy with no views."""
    entries: Array
    """For each entry of the record of stated views. A model's entries sum to its own figure."""


def has_contributions(run: Run, name: str) -> bool:
    """Whether a strategy's scorecard has its models' shares."""
    return name not in run.once(_left_out, lambda: _left_out(run))


def _left_out(run: Run) -> set[str]:
    """Where many strategies blend several models: all of those but the best, which the report shows."""
    sizes = {
        name: len(models)
        for name in run.names
        if len(models := set(run.view_models(name))) > 1
        and not any(run.setup.stated[model] for model in models)
        and run.plan.jobs[name].strategy.optimizing().has_prior()
    }
    if len(sizes) <= _ALL_UP_TO:
        return set()
    rows = {
        name: summary(run, name, run.store.backtest(name))[0] for name in run.storage_order if name in sizes
    }
    kept: set[str] = set()
    for metric in ("sharpe", "information_ratio"):
        scores = np.array([rows[name][metric] for name in sizes], float)
        ranked = np.array(list(sizes))[np.argsort(-scores, kind="stable")].tolist()
        # The verdict speaks of the best of those with the most models.
        kept |= {*ranked[:_LEADERS], max(ranked, key=sizes.__getitem__)}
    return sizes.keys() - kept


def contributions(run: Run, name: str, backtest: BacktestRecord) -> Contributions:
    """The shares of a strategy's models, and of its stated views, in its active return."""
    return run.once((contributions, name), lambda: _contributions(run, name, backtest))


def _contributions(run: Run, name: str, backtest: BacktestRecord) -> Contributions:
    assert backtest.tilts is not None
    listed, models = run.view_models(name), run.distinct_models(name)
    tilts = run.by_model(name, backtest.tilts)
    if (record := backtest.views) is None:
        return Contributions(_earned(run, name, backtest, tilts, models).sum(axis=0), np.empty(0))
    # Each stated view is a source of its own, and is taken out of its model's tilt.
    views: dict[tuple[int, str | None, str], int] = {}
    labels = [(models.index(listed[call.source]), call.author, call.view) for call in record.calls]
    of_entry = np.array([views.setdefault(label, len(views)) for label in labels], np.intp)[record.call]
    owners, own = np.array([label[0] for label in views], np.intp), np.zeros((len(views), tilts.shape[1]))
    cells = backtest.universe.cumsum().reshape(backtest.universe.shape) - 1
    np.add.at(own, (of_entry[record.entry], cells[record.decision[record.entry], record.asset]), record.tilt)
    np.subtract.at(tilts, owners, own)
    whole = [None if at in owners else model for at, model in enumerate(models)] + [None] * len(own)
    earned = _earned(run, name, backtest, np.vstack([tilts * (np.abs(tilts) > _ROUNDING), own]), whole)
    by_model, by_view = earned[:, : len(models)].sum(axis=0), earned[:, len(models) :]
    # What a view's position earns while it is being unwound goes to its last entry.
    latest = np.full((len(backtest.universe), len(views)), -1)
    latest[record.decision, of_entry] = np.arange(len(of_entry))
    latest = np.maximum.accumulate(latest)[: len(earned)]
    return Contributions(
        by_model + np.bincount(owners, by_view.sum(axis=0), len(models)),
        np.bincount(latest[latest >= 0], by_view[latest >= 0], len(of_entry)).astype(float),
    )


def _earned(
    run: Run, name: str, backtest: BacktestRecord, tilts: Array, models: Sequence[int | None]
) -> Array:
    """Holding period by source: what it earned, over the years of the whole run. See `PastDecisions`."""
    bars, count = len(backtest.account.returns), run.periods_in(backtest)
    earned, used = np.zeros((count, len(tilts))), np.flatnonzero(tilts.any(axis=1))
    if not len(used):
        return earned
    past = PastDecisions(run, name, backtest, tilts[used], [models[at] for at in used.tolist()])
    bases, parts = past.parts(count)
    weights = backtest.weights[:count]
    if np.abs(weights - bases - parts.sum(axis=1)).max() > SAME:
        _add_inertia(parts, weights - bases)
    by_period = np.vecdot(parts, run.period_excess[:count, None])
    compounding = _summed_returns(run, np.stack([weights, bases], axis=1), bars) @ [1, -1] - by_period.sum(1)
    earned[:, used] = by_period + _size_shares(parts) * compounding[:, None]
    return earned * run.panel.periods_per_year / bars


def _add_inertia(parts: Array, actives: Array) -> None:
    """Make the parts sum to the active weights, where costs or limits on trading kept those from their aims.

    Each part moves towards its aim by the share of the way that the whole portfolio did.
    """
    held = np.zeros(parts.shape[1:])
    for at, (aim, active) in enumerate(zip(parts, actives, strict=True)):
        gaps = aim - held
        gap, trade = gaps.sum(axis=0), active - held.sum(axis=0)
        held = held + gaps * (min(max(trade @ gap / (gap @ gap), 0), 1) if gap.any() else 1)
        held = parts[at] = held + np.outer(_size_shares(held), active - held.sum(axis=0))
        if np.abs(active).max() <= SAME:
            held = parts[at] = 0 * held


def _size_shares(parts: Array) -> Array:
    """Each model's share of the gross weight in `parts`, whose last axes are model by asset."""
    sizes = np.abs(parts).sum(axis=-1)
    total = sizes.sum(axis=-1, keepdims=True)
    return sizes / np.where(total > SAME, total, np.inf)


def _summed_returns(run: Run, portfolios: Array, bars: int) -> Array:
    """Period by portfolio: the sum of its excess returns over the period's bars, as it drifts."""
    panel, count = run.panel, len(portfolios)
    if count == bars:
        return np.vecdot(portfolios, run.period_excess[:count, None])
    sums = np.empty(portfolios.shape[:2])
    ends = np.minimum(run.ends, run.trades[0] + bars).tolist()
    for at, (start, stop, weights) in enumerate(zip(run.trades.tolist(), ends, portfolios, strict=False)):
        path, proceeds = panel.growth(start, stop)
        cash = np.multiply.accumulate(panel.cash[start + 1 : stop + 1, None] + 1.0)
        if proceeds is not None:
            path = path + cash * (proceeds / cash).cumsum(axis=0)
        wealth = np.maximum(cash + (path - cash) @ weights.T, 0)
        before = np.vstack([np.ones(len(weights)), wealth[:-1]])
        sums[at] = ((wealth - before) / np.where(before > 0, before, np.inf)).sum(axis=0)
    return sums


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
                no_views = DateBeliefs(date.including(assets), solver.model.benchmarks(date), beliefs)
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
            blended = believe.on(date, left_out).beliefs.tilts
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
