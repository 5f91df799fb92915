"""The default mandate with proportional costs: minimise ½w'Hw − q'w + c'|w − h| within bounds and a budget.

Costs leave most weights where they are. Each round lets a few assets trade, each in one direction, which
makes the costs linear. These are the exact rounds of `active_set`, with the fewest NumPy calls and no
safeguards: what needs many trades, or stalls, is handed back. As there, they can meet a limit on risk too.
"""

import daqp
import numpy as np
from scipy.linalg.blas import dgemv
from scipy.linalg.lapack import dposv

from blresearch.allocation.solvers.active_set import GAIN, PRIMAL_TOLERANCE, is_settled, share_ratio
from blresearch.allocation.solvers.region import Ellipsoid, Point
from blresearch.allocation.solvers.simplex import budget_frame
from blresearch.core.arrays import Array, Positions

_FEWEST, _SPARE, _MOST = 24, 6, 56  # How many assets a round lets trade.
_ROUNDS = 8
_FURTHEST = 10  # A limit that takes the share this many times below its guess may be out of reach.


def solve(
    hessian: Array,
    linear: Array,
    costs: Array,
    lower: Array,
    upper: Array,
    total: float,
    held: Array,
    trades: int,
    ellipsoid: Ellipsoid | None = None,
    share: float = 1.0,
) -> Point | None:
    """The optimum, or None if it was not found. About `trades` assets are expected to trade.

    `ellipsoid` is a limit on risk under H, and `share` is a guess at its `Point.share`.
    """
    count = min(max(trades + _SPARE, _FEWEST), len(linear))
    if count > _MOST:
        return None
    start = np.minimum(np.maximum(held, lower), upper)
    invested = float(np.add.reduce(start))
    if invested < total / 2:
        return None
    slope = dgemv(-1.0, hessian.T, start, 1.0, linear)
    if ellipsoid is not None:
        offset, allowed, least_share = start - ellipsoid.centre, ellipsoid.limit**2, share / _FURTHEST
        first_gradient = hessian.dot(offset)
        slope, costs = share * (slope + first_gradient) - first_gradient, share * costs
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
        among = rows.take(chosen, 1)
        steps, _, status, details = daqp.solve(
            among, charged, ones, most, least, sense, primal_tol=PRIMAL_TOLERANCE, eps_prox=0
        )
        if status != 1:
            return None
        own, multiplier, ratio, solved = details["lam"][:-1], details["lam"].item(-1), 1.0, True
        if ellipsoid is not None:
            gradient = dgemv(1.0, rows.T, steps, 1.0, first_gradient)
            excess = offset.dot(gradient) + steps.dot(gradient := gradient.take(chosen)) - allowed
            if not is_settled(excess, allowed, share):
                direction, change = _direction(among, gradient, (own == 0).nonzero()[0])
                ratio, share, solved = share_ratio(excess, gradient.dot(direction), allowed, share)
                if share < least_share:
                    return None
                slope, costs = ratio * (slope + first_gradient) - first_gradient, ratio * costs
                steps += (ratio - 1) * direction
                multiplier += (ratio - 1) * (change + multiplier)
        net = dgemv(-1.0, rows.T, steps, 1.0, slope)
        net -= multiplier
        if ratio != 1 and solved:  # The same weights must still be the ones that rest on an end.
            pressing = net.take(chosen) - np.copysign(costs.take(chosen), room)
            moved_off = (pressing * own < 0) & (room != 0)
            beyond = np.maximum(steps - most[:-1], least[:-1] - steps) > PRIMAL_TOLERANCE
            solved = not np.count_nonzero(moved_off | beyond)
        wanted = np.where(net > 0, upper, lower)
        improving = (np.abs(net) > costs + GAIN) & (wanted != start)
        # The round has settled the trades that it allowed, and what gain is left there is rounding.
        improving[chosen] &= wanted.take(chosen) != limits
        trading = np.abs(steps) > PRIMAL_TOLERANCE
        if solved and not np.count_nonzero(improving):
            after = np.where(trading, before + steps, before)
            start.put(chosen, np.where(np.abs(steps - room) < PRIMAL_TOLERANCE, limits, after))
            return Point(start, None, share) if abs(np.add.reduce(start) - total) < 1e-11 else None
        if np.count_nonzero(trading) + _SPARE > _MOST:
            return None
        np.copyto(ends, wanted, where=improving)
        gains = np.where(improving, np.abs(net) - costs, 0.0)
        gains.put(chosen, np.where(trading, np.inf, gains.take(chosen) + GAIN))
        chosen = gains.nonzero()[0]
        if len(chosen) > _MOST:
            chosen = gains.argpartition(-_MOST)[-_MOST:]
    return None


def _direction(hessian: Array, gradient: Array, free: Positions) -> tuple[Array, float]:
    """H⁻¹(gradient − ν) among the `free` weights, and the ν that makes that sum to zero."""
    direction = np.zeros(len(gradient))
    if not len(free):
        return direction, 0.0
    sides = np.empty((2, len(free)))
    sides[0], sides[1] = gradient.take(free), 1.0
    both = dposv(hessian.take(free, 0).take(free, 1).T, sides.T, 1, 1, 0)[1]
    wanted, unit = sides[1].dot(both).tolist()
    direction[free] = both.dot((1.0, -wanted / unit))
    return direction, wanted / unit
