"""The default mandate with proportional costs: minimise ½w'Hw − q'w + c'|w − h| within bounds and a budget.

Costs leave most weights where they are. Each round lets a few assets trade, each in one direction, which
makes the costs linear. These are the exact rounds of `active_set`, with the fewest NumPy calls and no
safeguards: what needs many trades, or stalls, is handed back.
"""

import daqp
import numpy as np
from scipy.linalg.blas import dgemv

from blresearch.allocation.solvers.active_set import GAIN, PRIMAL_TOLERANCE
from blresearch.allocation.solvers.simplex import budget_frame
from blresearch.arrays import Array

_FEWEST, _SPARE, _MOST = 24, 6, 56  # How many assets a round lets trade.
_ROUNDS = 6


def solve(
    hessian: Array,
    linear: Array,
    costs: Array,
    lower: Array,
    upper: Array,
    total: float,
    held: Array,
    trades: int,
) -> Array | None:
    """The optimal weights, or None if they were not found. About `trades` assets are expected to trade."""
    count = min(max(trades + _SPARE, _FEWEST), len(linear))
    if count > _MOST:
        return None
    start = np.minimum(np.maximum(held, lower), upper)
    invested = float(np.add.reduce(start))
    if invested < total / 2:
        return None
    slope = dgemv(-1.0, hessian.T, start, 1.0, linear)
    # The multiplier of the budget is not known yet. The holdings' average slope stands in for it.
    net = slope - slope.dot(start) / invested
    ends = np.where(net > 0, upper, lower)
    gains = np.where(ends == start, -np.inf, np.abs(net) - costs)
    chosen = gains.argpartition(-count)[-count:]
    for _ in range(_ROUNDS):
        rows, before, limits = hessian.take(chosen, 0), start.take(chosen), ends.take(chosen)
        room = limits - before
        ones, most, least, sense = budget_frame(len(chosen), 0.0)
        most, least = most + (total - invested), least + (total - invested)
        np.maximum(room, 0.0, out=most[:-1])
        np.minimum(room, 0.0, out=least[:-1])
        charged = np.copysign(costs.take(chosen), room) - slope.take(chosen)
        steps, _, status, details = daqp.solve(
            rows.take(chosen, 1), charged, ones, most, least, sense, primal_tol=PRIMAL_TOLERANCE, eps_prox=0
        )
        if status != 1:
            return None
        net = dgemv(-1.0, rows.T, steps, 1.0, slope)
        net -= details["lam"].item(-1)
        wanted = np.where(net > 0, upper, lower)
        improving = (np.abs(net) > costs + GAIN) & (wanted != start)
        # The round has settled the trades that it allowed, and what gain is left there is rounding.
        improving[chosen] &= wanted.take(chosen) != limits
        trading = np.abs(steps) > PRIMAL_TOLERANCE
        if not np.count_nonzero(improving):
            after = np.where(trading, before + steps, before)
            start.put(chosen, np.where(np.abs(steps - room) < PRIMAL_TOLERANCE, limits, after))
            return start if abs(np.add.reduce(start) - total) < 1e-11 else None
        if np.count_nonzero(trading) + _SPARE > _MOST:
            return None
        np.copyto(ends, wanted, where=improving)
        gains = np.where(improving, np.abs(net) - costs, 0.0)
        gains.put(chosen, np.where(trading, np.inf, gains.take(chosen) + GAIN))
        chosen = gains.nonzero()[0]
        if len(chosen) > _MOST:
            chosen = gains.argpartition(-_MOST)[-_MOST:]
    return None
