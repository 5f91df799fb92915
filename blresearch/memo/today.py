"""Today's portfolio: a strategy's decision on the last bar of the data, and its memo."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from blresearch.arrays import Array
from blresearch.backtest.dates import contexts
from blresearch.backtest.plan import Plan
from blresearch.backtest.step import Step
from blresearch.backtest.workers import one_blas_thread
from blresearch.data.market import Event, Panel
from blresearch.data.reading.holdings import read_holdings
from blresearch.errors import Error
from blresearch.memo.assemble import Case, assemble
from blresearch.memo.decided import Decided, decide
from blresearch.memo.moves import ended_views, why_it_moved
from blresearch.memo.portfolio import Allocation
from blresearch.memo.stress import Scenery
from blresearch.risk import CovarianceModel, DefaultCovariance
from blresearch.strategies.factor_risk import FactorRisk
from blresearch.views.forecasts.baskets import Baskets, Categories

_MOST_DENSE = 500  # For more assets, a strategy with no risk model of its own is measured by factors.


def allocate(
    plan: Plan,
    name: str,
    holdings: Any,
    warnings: Sequence[Event],
    shocks: Mapping[str, Any],
    last_plan: Callable[[bool], Plan | None],
) -> Allocation:
    """The decision of the strategy `name` on the plan's last bar. `warnings` are the market's events.

    `last_plan(from_start)` gives the plan that ends on the decision before, or None if there was none.
    """
    job, panel = plan.jobs[name], plan.panel
    held = read_holdings(holdings, panel.assets)
    listed = panel.priced[-1] | panel.halted(-1)
    with one_blas_thread():
        now = decide(plan, name, np.where(listed, held.weights, 0.0))
        today, run = now.step, now.run
        decision, date = today.decision, today.context
        notes = [*_unwanted(panel, held.weights, today), *map(_in_words, date.events)]
        notes += map(_in_words, plan.model_events(sorted(job.all_models)))
        row = date.history.row
        for model in sorted(job.all_models):
            if (made := run.forecasts[model].get(row)) is not None and made.outside:
                notes.append(f"Dropped the forecasts of {run.names[model]} for {made.outside}.")
        views = {}
        if decision.beliefs is not None:
            context = date.including(decision.assets) if len(date.assets) else date
            views = {run.names[model]: run.views(context, model) for model in job.models.get("views", ())}
        confidence = None if decision.beliefs is None else decision.beliefs.confidence
        if job.strategy.learns() and confidence is not None and not any(share > 0 for share in confidence):
            notes.append("No model has earned a confidence, so this is the prior. Idzorek(...) imposes one.")
        if holdings is None and now.needs_holdings:
            notes.append(
                "This strategy's weights depend on the holdings. None were given, so it starts from cash."
            )
        categories = {each: date.history.latest_category(each) for each in panel.categories}
        case = Case(
            *(panel.assets, decision, today.targets, now.benchmark, views, today.holdings, held.wealth),
            *(date.market_costs, now.optimizer, categories, _scenery(now, categories, notes), panel),
        )
        notes += _data_warnings(warnings, panel)
        since = None
        if (then := _last_decision(now, last_plan, notes)) is not None:
            moves = why_it_moved(then, now, holdings is not None, notes)
            case, since = (
                case._replace(moves=moves, previous=then.step.targets),
                then.step.context.history.date,
            )
        labels = {"strategy": str(name), "date": date.history.date, "since": since}
        labels["ended_views"] = () if then is None else ended_views(then, now)
        return assemble(case, shocks, notes, from_holdings=holdings is not None, **labels)


def _last_decision(
    now: Decided, last_plan: Callable[[bool], Plan | None], notes: list[str]
) -> Decided | None:
    """The backtest's decision before today's. A failure in the past must not hold up today's weights."""
    try:
        plan = last_plan(now.needs_holdings)
        return None if plan is None else decide(plan, now.job.name, None)
    except Error as error:
        notes.append(f"The last decision cannot be made again, so it is not compared with this one. {error}")
        return None


def _scenery(now: Decided, categories: Categories, notes: list[str]) -> Scenery | None:
    """The covariance that the strategy's limits see or, if it has none, the default one."""
    panel, date, problem = now.plan.panel, now.step.context, now.step.decision.problem
    sizes = now.step.targets if now.benchmark is None or not now.benchmark.any() else now.benchmark
    held = np.flatnonzero((now.step.targets != 0) | (sizes != 0))
    if now.job.estimator is None:
        model: CovarianceModel = FactorRisk() if len(date.members) > _MOST_DENSE else DefaultCovariance()
        date = next(contexts(panel, model.resolved(panel.periods_per_year), np.array([len(panel.days) - 1])))
    try:
        if problem is not None and np.isin(held, problem.assets).all():
            assets, risk = problem.assets, problem.risk
        elif len(date.assets):
            assets = np.union1d(date.assets, held)
            risk = date.including(assets).risk
        else:
            notes.append("There is too little history to estimate risk.")
            return None
    except Error as error:
        notes.append(f"Risk cannot be estimated. {error}")
        return None
    return Scenery(Baskets(panel.assets, assets, sizes[assets], categories), categories, risk, date)


def _unwanted(panel: Panel, held: Array, today: Step) -> list[str]:
    """A note on each holding that the strategy cannot keep."""
    notes = []
    for asset in np.setdiff1d(np.flatnonzero((held != 0) & ~panel.halted(-1)), today.decision.assets):
        priced = panel.priced[-1, asset]
        fate = "is not eligible, so its target is zero" if priced else "has no price, so it counts as cash"
        notes.append(f"{panel.assets.names[asset]}: It is held at {held[asset]:.2%} but {fate}.")
    return notes


def _in_words(event: Event) -> str:
    return event.detail if event.asset is None else f"{event.asset}: {event.detail}"


def _data_warnings(events: Sequence[Event], panel: Panel) -> list[str]:
    """A note for each kind of event in the data up to today, with its latest instance."""
    known = [event for event in events if event.date is None or event.date <= panel.dates[-1]]
    counts = Counter(event.kind for event in known)
    latest = {event.kind: event for event in sorted(known, key=lambda event: event.date or panel.dates[-1])}
    notes = []
    for kind, event in latest.items():
        count = f", the latest of {counts[kind]:,}" if counts[kind] > 1 else ""
        when = "" if event.date is None else f" on {event.date:%Y-%m-%d}"
        notes.append(f"Data warning ({kind.replace('_', ' ')}{count}){when}: {_in_words(event)}")
    return notes
