"""From one decision's arrays to the labelled tables of an `Allocation`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.allocation import Optimizer
from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.costs import CostRates, kept_share
from blresearch.data.market import Panel
from blresearch.memo.limits import conditions, price_limits
from blresearch.memo.moves import VIEW
from blresearch.memo.portfolio import Allocation
from blresearch.memo.risk import by_category, contributions
from blresearch.memo.stress import Scenery, stress
from blresearch.memo.views import view_table
from blresearch.strategies import Decision, Holdings
from blresearch.views.forecasts.baskets import Categories
from blresearch.views.forecasts.views import ViewSet

_NO_TRADE = 1e-9  # Of wealth. A smaller gap between a holding and its target is rounding.
_SUMMED = ("benchmark", "held", "weight", "trade", "volatility_contribution", "tracking_error_contribution")


class Case(NamedTuple):
    """A decision and its setting. `weights` and `benchmark` cover all `assets`."""

    assets: Assets
    decision: Decision
    weights: Array
    benchmark: Array | None
    views: Mapping[str, ViewSet | None]
    """Each source of views, in the order of the beliefs' tilts."""
    holdings: Holdings
    wealth: float | None
    costs: CostRates
    optimizer: Optimizer | None
    categories: Categories
    scenery: Scenery | None
    """None if there is no covariance."""
    panel: Panel | None = None
    moves: dict[str, Array] | None = None
    """The parts of the change since `previous`, the last decision's weights. None on a first decision."""
    previous: Array | None = None


def assemble(case: Case, shocks: Mapping[str, Any], notes: list[str], **labels: Any) -> Allocation:
    """The memo of a decision. `labels` are further fields of the `Allocation`."""
    decision, weights, benchmark, held = case.decision, case.weights, case.benchmark, case.holdings.weights
    beliefs, index = decision.beliefs, case.assets.index

    def spread(values: Array | None, fill: float = np.nan, assets: Any = decision.assets) -> Array:
        if values is None:
            return np.full(len(index), np.nan)
        full = np.full((*values.shape[:-1], len(index)), fill)
        full[..., assets] = values
        return full

    views, tilts = view_table(case.views, beliefs, len(decision.assets))
    anchor = None if beliefs is None else beliefs.anchor
    found, effects = conditions(case.optimizer, decision.problem), spread(tilts, 0.0)
    if found is not None and beliefs is not None and decision.problem is not None and len(tilts):
        alphas = spread(beliefs.risk_aversion * (beliefs.risk @ tilts.T).T, 0.0)[:, decision.problem.assets]
        effects = spread(found.project(alphas), 0.0, decision.problem.assets)
    views.insert(views.columns.get_loc("gross_tilt") + 1, "gross_effect", np.abs(effects).sum(axis=1))

    columns = {
        "prior": spread(None if beliefs is None else beliefs.prior),
        "posterior": spread(None if beliefs is None else beliefs.mean),
        "benchmark": spread(None) if benchmark is None else benchmark,
        "unconstrained": spread(None if anchor is None else anchor + tilts.sum(axis=0), 0.0),
        "weight": weights,
        "held": held,
        "trade": weights - held,
    }
    traded = _orders(weights, held, case.costs)
    if case.wealth is not None:
        columns |= {"held_value": case.wealth * held, "trade_value": case.wealth * traded}
    columns["previous"] = spread(None) if case.previous is None else case.previous
    for name, bets in (
        ("volatility", weights),
        ("tracking_error", None if benchmark is None else weights - benchmark),
    ):
        columns[f"{name}_contribution"] = (
            spread(None)
            if case.scenery is None or bets is None
            else contributions(case.scenery.risk, case.scenery.baskets.assets, bets)
        )

    moves = case.moves
    if moves is None and anchor is None:
        moves = {"strategy": weights}
    elif moves is None:
        moves = {"prior": spread(anchor, 0.0)} | {
            VIEW + name: each for name, each in zip(views.index, effects, strict=True)
        }
        moves["limits"] = weights - sum(moves.values())
    scenarios = stress(weights, benchmark, shocks, case.scenery, case.panel, notes)
    return Allocation(
        pd.DataFrame(columns, index),
        views,
        pd.DataFrame(spread(tilts, 0.0).T, index, views.index),
        float(case.costs.of_trades(traded).sum()),
        case.wealth,
        decision.binding,
        np.nan if beliefs is None else beliefs.risk_aversion,
        notes=list(dict.fromkeys(notes)),
        effects=pd.DataFrame(effects.T, index, views.index),
        moves=pd.DataFrame(moves, index).rename_axis(columns="part"),
        categories=by_category({name: columns[name] for name in _SUMMED}, case.categories),
        limits=price_limits(case.optimizer, decision.problem, found),
        stress=scenarios,
        **labels,
    )


def _orders(weights: Array, held: Array, costs: CostRates) -> Array:
    """Each order as a share of today's wealth.

    An asset that is at its target has none. The others and the cash pay the costs, by all shrinking alike.
    """
    traded = np.abs(weights - held) > _NO_TRADE
    targets, held = np.where(traded, weights, 0.0), np.where(traded, held, 0.0)
    paying = min(np.abs(targets).sum() + abs(1 - weights.sum()), 1.0) or 1.0
    impact = None if costs.impact is None else costs.impact * np.sqrt(paying)
    return kept_share(targets[None] / paying, held[None] / paying, costs.linear, impact)[0] * targets - held
