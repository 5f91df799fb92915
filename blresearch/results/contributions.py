"""Each model's share of the active return, once the limits and the costs have had their say.

docs/attribution.md has the method. It needs each date's covariance and limits again, so it waits until the
scorecard is read or saved.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.backtest.record import BacktestRecord
from blresearch.core.arrays import Array
from blresearch.results.model_weights import SAME, PastDecisions
from blresearch.results.performance import summary
from blresearch.results.run import Run

_DUST = 1e-12
# Sharing out takes about four times as long as the strategy's own run.
_ALL_UP_TO = 32
_LEADERS = 4


class Contributions(NamedTuple):
    """Returns a year, before costs."""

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
        name: summary(run, name, run.store.backtest(name)).to_pylist()[0]
        for name in run.storage_order
        if name in sizes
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
    listed = np.array(run.view_models(name))
    models = list(dict.fromkeys(listed.tolist()))
    tilts = np.array([backtest.tilts[listed == model].sum(axis=0) for model in models])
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
    earned = _earned(run, name, backtest, np.vstack([tilts * (np.abs(tilts) > _DUST), own]), whole)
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
    bars = len(backtest.account.returns)
    count = int(np.count_nonzero(run.trades - run.trades[0] < bars))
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
