"""One strategy's decision on one date. A study and `allocate` both take this step."""

from typing import NamedTuple

import numpy as np

from blresearch.arrays import Array, Mask, Positions
from blresearch.context import DecisionContext
from blresearch.strategies import Allocator, Decision, Holdings

_NO_ASSETS: Positions = np.empty(0, np.intp)


class Step(NamedTuple):
    """A decision, with what it started from and what it comes to."""

    context: DecisionContext
    holdings: Holdings
    decision: Decision
    targets: Array
    """Over all of the market's assets."""


def holdings_of(context: DecisionContext, weights: Array, halted: Mask | None) -> Holdings:
    """Drifted weights, with the `halted` assets frozen."""
    if halted is None:
        return Holdings(weights, _NO_ASSETS)
    frozen = halted & (weights != 0)
    for asset in np.flatnonzero(frozen):
        detail = f"It has no price today, so it keeps its weight of {weights[asset]:.2%}."
        context.note("frozen", context.history.assets.names[asset], detail)
    frozen[context.members] = halted[context.members]
    return Holdings(weights, np.flatnonzero(frozen))


def step(
    allocator: Allocator, context: DecisionContext, holdings: Holdings | None, targets: Array
) -> Decision:
    """Let a strategy decide, and write its weights into `targets`, which start as zeros over the market.

    `holdings` may be None if no asset is halted and the allocator does not need them. The caller must then
    fill in `targets` for a decision that keeps them.
    """
    if allocator.needs_risk and not len(context.assets):
        context.note("no_assets", None, "No asset is eligible, so the strategy holds cash.")
        allocator.observe(context, ready=False)
        decision = Decision(context.assets, np.zeros(0))
    else:
        decision = allocator.decide(context, holdings)
    if decision.weights is not None:
        targets[slice(None) if len(decision.assets) == len(targets) else decision.assets] = decision.weights
    if holdings is not None:
        kept = slice(None) if decision.weights is None else holdings.frozen
        targets[kept] = holdings.weights[kept]
    return decision
