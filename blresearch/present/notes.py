"""The notes under a memo: what happened to the decision, the holdings and the data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from blresearch.analysis.memo.decisions import Decisions
from blresearch.backtest.plan import Plan
from blresearch.core.arrays import Array
from blresearch.market import Event, Panel


def decision_notes(made: Decisions, plan: Plan, own_holdings: bool) -> list[str]:
    """What today's decision and its models noted, and why the weights may surprise."""
    date, run, beliefs = made.today.inputs.context, made.run, made.today.decision.beliefs
    models = sorted(made.job.all_models)
    notes = [_in_words(event) for event in (*date.events, *plan.model_events(models))]
    for model in models:
        if (views := run.forecasts[model].get(date.history.row)) is not None and views.outside:
            notes.append(f"Dropped the forecasts of {run.names[model]} for {views.outside}.")
    confidence = None if beliefs is None else beliefs.confidence
    if made.job.strategy.learns() and confidence is not None and not any(share > 0 for share in confidence):
        notes.append("No model has earned a confidence, so this is the prior. Idzorek(...) imposes one.")
    ratios, binding = made.today.inputs.risk_ratios, made.today.decision.binding.split(", ")
    for limit, ratio in (("max_tracking_error", ratios.active), ("max_volatility", ratios.total)):
        if limit in binding and ratio != 1:
            notes.append(f"{limit} was divided by {ratio:.2f}, the past ratio of realised to claimed risk.")
    if ratios.beta:
        notes.append(
            f"Past errors in beta moved each asset's by {ratios.beta:+.2f} for a standard deviation of alpha."
        )
    if not own_holdings and made.earlier is None and made.today.state.needs_holdings:
        notes.append(
            "This strategy's weights depend on the holdings. None were given, so it starts from cash."
        )
    return notes


def holding_notes(made: Decisions, held: Array) -> list[str]:
    """A note on each holding that the strategy cannot keep."""
    panel, notes = made.panel, []
    for asset in np.setdiff1d(np.flatnonzero((held != 0) & ~panel.halted(-1)), made.today.decision.assets):
        priced = panel.priced[-1, asset]
        fate = "is not eligible, so its target is zero" if priced else "has no price, so it counts as cash"
        notes.append(f"{panel.assets.names[asset]}: It is held at {held[asset]:.2%} but {fate}.")
    return notes


def _in_words(event: Event) -> str:
    return event.detail if event.asset is None else f"{event.asset}: {event.detail}"


def data_notes(events: Sequence[Event], panel: Panel) -> list[str]:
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
