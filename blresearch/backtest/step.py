"""One strategy's decision on one date. The backtest, `allocate` and each what-if are this one call."""

from typing import NamedTuple

import numpy as np

from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.strategies import Allocator, Decision, Holdings, Inputs

_NO_ASSETS: Positions = np.empty(0, np.intp)


def decide(inputs: Inputs, state: Allocator, out: Array) -> Decision:
    """What a strategy decides from `inputs`. Its weights go into `out`, which is zeros over the market.

    `state` is the strategy with what it has learnt. An optimising strategy or a `Hold` is left as it was, so
    it may be asked again. If the inputs have no holdings, a decision that keeps them leaves `out` alone.
    """
    context, holdings = inputs.context, inputs.holdings
    if state.needs_risk and not len(context.assets):
        context.note("no_assets", None, "No asset is eligible, so the strategy holds cash.")
        decision = Decision(context.assets, np.zeros(0))
    else:
        decision = state.decide(inputs)
    if decision.weights is not None:
        out[slice(None) if len(decision.assets) == len(out) else decision.assets] = decision.weights
    if holdings is not None:
        kept = slice(None) if decision.weights is None else holdings.frozen
        out[kept] = holdings.weights[kept]
    return decision


class Step(NamedTuple):
    """A decision, with all that it was made from."""

    inputs: Inputs
    state: Allocator
    decision: Decision
    targets: Array
    """Over all of the market's assets."""

    @classmethod
    def take(cls, inputs: Inputs, state: Allocator) -> "Step":
        """`decide`, into new targets."""
        targets = np.zeros(len(inputs.context.history.assets))
        return cls(inputs, state, decide(inputs, state, targets), targets)


def holdings_of(context: DecisionContext, weights: Array, halted: Mask | None, has_held: bool) -> Holdings:
    """Drifted weights, with the `halted` assets frozen."""
    if halted is None:
        return Holdings(weights, _NO_ASSETS, has_held)
    frozen = halted & (weights != 0)
    for asset in np.flatnonzero(frozen):
        detail = f"It has no price today, so it keeps its weight of {weights[asset]:.2%}."
        context.note("frozen", context.history.assets.names[asset], detail)
    frozen[context.members] = halted[context.members]
    return Holdings(weights, np.flatnonzero(frozen), has_held)
