"""Notes under a memo, on the decision, the holdings and the data; and under the scores of stated views."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from blresearch.analysis.memo.decisions import Decisions
from blresearch.backtest.plan import Plan
from blresearch.core.arrays import Array
from blresearch.market import Event, Panel
from blresearch.present.tables import count

_LEAST_SHARE, _MOST_MISMATCHES = 5e-5, 4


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
            notes.append(f"Realised risk has been {ratio:.2f} times the ex-ante, so {limit} is calibrated.")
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
        among = f", the latest of {counts[kind]:,}" if counts[kind] > 1 else ""
        when = "" if event.date is None else f" on {event.date:%Y-%m-%d}"
        notes.append(f"Data warning ({kind.replace('_', ' ')}{among}){when}: {_in_words(event)}")
    return notes


def mismatches(calls: pd.DataFrame) -> list[str]:
    """Why an author earned though mostly wrong, or lost though mostly right, from one strategy's calls."""
    said = {}
    calls = calls.dropna(subset="right").astype({"right": bool})
    for who, own in calls.groupby(calls["author"].fillna(calls["view"])):
        share, right = own["contribution"].sum(), own["right"]
        if abs(share) < _LEAST_SHARE or share * (right.mean() - 0.5) >= 0:
            continue
        leading = own.sort_values("contribution", ascending=share < 0).head(2)
        reasons = [_why(call) for _, call in leading.iterrows() if call["contribution"] / share > 0.1]
        score = f"was right on {right.sum()} of {count(len(own), 'call')}"
        finding = f"{who} {score}, yet its share of the active return is {share:+.2%} a year."
        said[" ".join([finding, *reasons])] = abs(share)
    return sorted(said, key=said.__getitem__, reverse=True)[:_MOST_MISMATCHES]


def _why(call: pd.Series) -> str:
    """What one call earned, and why the count of right calls does not show it."""
    stated, prior, posterior, earned = call[["stated", "prior", "posterior", "contribution"]]
    if call["right"] == (earned > 0):
        why = "it counts as one call, whatever its size"
    elif call["kind"] == "ranking" and call["subject"].count(">") > 1:
        why = "a ranking is scored by its first place against its last, but trades only those out of order"
    elif (stated - prior) * (stated - posterior) < 0:  # Its position has the sign of the second gap.
        why = (
            f"its {stated:.2%} was {'above' if stated > prior else 'below'} the prior's {prior:.2%}, but "
            f"other views took the expectation to {posterior:.2%}, so it pulled the opposite way"
        )
    else:
        why = "it is scored on its own portfolio, but the limits and the other views shaped what was held"
    when = "" if pd.isna(call["made"]) else f" of {call['made']:%Y-%m-%d}"
    fate = f"{'right' if call['right'] else 'wrong'} and {'earned' if earned > 0 else 'lost'}"
    return f"“{call['view']}”{when} was {fate} {abs(earned):.2%}: {why}."
