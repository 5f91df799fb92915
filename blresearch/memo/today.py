"""Today's portfolio: a strategy's decision on the last bar of the data."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from blresearch.arrays import Array
from blresearch.backtest.execute import forecast_all
from blresearch.backtest.plan import Plan, blaming
from blresearch.backtest.step import Step
from blresearch.backtest.stores import Store
from blresearch.backtest.walk import Walk
from blresearch.backtest.workers import Workers, one_blas_thread
from blresearch.data.market import Event, Panel
from blresearch.data.reading.holdings import read_holdings
from blresearch.memo.portfolio import Allocation, assemble
from blresearch.strategies.run_context import Peer, RunContext


def allocate(plan: Plan, name: str, holdings: Any, warnings: Sequence[Event]) -> Allocation:
    """The decision of the strategy `name` on the plan's last bar. `warnings` are the market's events."""
    job, panel = plan.jobs[name], plan.panel
    held = read_holdings(holdings, panel.assets)
    listed = panel.priced[-1] | panel.halted(-1)
    with one_blas_thread():
        run, today, dependent = _decide(plan, name, np.where(listed, held.weights, 0.0))
        decision, date = today.decision, today.context
        context = date.including(decision.assets) if len(date.assets) else date
        notes = [*_unwanted(panel, held.weights, today), *map(_in_words, date.events)]
        notes += map(_in_words, plan.model_events(sorted(job.all_models)))
        benchmark, views = None, {}
        with blaming(name, date.history.date):
            for rule in job.strategy.benchmarks()[:1] if len(context.assets) else ():
                benchmark = date.shared(run.benchmark(rule), date).over(np.arange(len(panel.assets)))
        if decision.beliefs is not None:
            views = {run.names[model]: run.views(context, model) for model in job.models.get("views", ())}
    confidence = None if decision.beliefs is None else decision.beliefs.confidence
    if job.strategy.learns() and confidence is not None and not any(share > 0 for share in confidence):
        notes.append("No model has earned a confidence, so this is the prior. Idzorek(...) imposes one.")
    if holdings is None and dependent:
        notes.append(
            "This strategy's weights depend on the holdings. None were given, so it starts from cash."
        )
    return assemble(
        panel.assets,
        decision,
        today.targets,
        benchmark,
        views,
        today.holdings,
        held.wealth,
        date.market_costs,
        strategy=str(name),
        date=date.history.date,
        notes=list(dict.fromkeys([*notes, *_data_warnings(warnings, panel)])),
    )


def _decide(plan: Plan, name: str, held: Array) -> tuple[RunContext, Step, bool]:
    """Walk a strategy, and any that it follows, to today. Also says whether its holdings matter to it."""
    job, store = plan.jobs[name], Store()
    wanted = {model for each in (name, *job.follows) for model in plan.jobs[each].all_models}
    with blaming(name):
        for error in forecast_all(plan, Workers(plan.panel), store, None, wanted).values():
            raise error
    forecasts = {model: store.forecasts.get(model, {}) for model in wanted}
    peers: dict[str, Peer] = {}
    for jobs in plan.tasks(job.follows, 1):
        peers |= Walk(plan.panel, plan.setup, jobs, forecasts, {}).through_the_past().peers_today()
    walk = Walk(plan.panel, plan.setup, [job], forecasts, {each: peers[each] for each in job.follows})
    return walk.run, walk.through_the_past().today(held), walk.needs_holdings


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
