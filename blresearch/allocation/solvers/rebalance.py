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
        first_excess, pull = float(offset.dot(first_gradient)) - allowed, slope + first_gradient
        slope, costs = share * pull - first_gradient, share * costs
    # The multiplier of the budget is not known yet. The holdings' average slope stands in for it.
    net = slope - slope.dot(start) / invested
    # How far each weight may move, up or down; and in `room`, the one way that the round lets it.
    rise, fall = upper - start, lower - start
    room = np.where(net > 0, rise, fall)
    chosen = _best(room, np.abs(net) - costs, count)
    for _ in range(_ROUNDS):
        rows, reach = hessian.take(chosen, 0), room[chosen]
        ones, most, least, sense = budget_frame(len(chosen), 0.0)
        most, least = most + (total - invested), least + (total - invested)
        highest, lowest = np.maximum(reach, 0.0, out=most[:-1]), np.minimum(reach, 0.0, out=least[:-1])
        among, charges = rows.take(chosen, 1), np.copysign(costs[chosen], reach)
        steps, _, status, details = daqp.solve(
            among, charges - slope[chosen], ones, most, least, sense, primal_tol=PRIMAL_TOLERANCE, eps_prox=0
        )
        if status != 1:
            return None
        own, multiplier, ratio, solved = details["lam"][:-1], details["lam"].item(-1), 1.0, True
        if ellipsoid is not None:
            before = first_gradient[chosen]
            gradient = before + among.dot(steps)
            excess = first_excess + float(steps.dot(before + gradient))
            if not is_settled(excess, allowed, share):
                direction, change = _direction(among, gradient, np.logical_not(own).nonzero()[0])
                ratio, share, solved = share_ratio(excess, float(gradient.dot(direction)), allowed, share)
                if share < least_share:
                    return None
                slope, costs = share * pull - first_gradient, ratio * costs
                steps += (ratio - 1) * direction
                multiplier += (ratio - 1) * (change + multiplier)
        net = dgemv(-1.0, rows.T, steps, 1.0, slope)
        net -= multiplier
        wanted, gains = np.where(net > 0, rise, fall), np.abs(net) - costs
        # The round has settled the trades that it allowed, and what gain is left there is rounding.
        improving = np.logical_and(wanted, gains > GAIN) & (wanted != room)
        if np.count_nonzero(improving):
            np.copyto(room, wanted, where=improving)
            last, chosen = chosen, room.nonzero()[0]
            if len(chosen) + _SPARE > _MOST:
                trading = last[np.abs(steps) > PRIMAL_TOLERANCE]
                if len(trading) + _SPARE > _MOST:
                    return None
                if len(chosen) > _MOST:
                    gains[last] = np.where(improving[last], gains[last], 0.0)
                    gains[trading] = np.inf
                    chosen = _best(room, gains, _MOST)
            continue
        if solved and ratio != 1:  # The same weights must still be the ones that rest on an end.
            solved = not np.count_nonzero(np.maximum(steps - highest, lowest - steps) > PRIMAL_TOLERANCE)
            solved = solved and not np.count_nonzero(
                np.logical_and((net[chosen] - ratio * charges) * own < 0, reach)
            )
        if solved:
            start[chosen] += np.where(np.abs(steps) > PRIMAL_TOLERANCE, steps, 0.0)
            if len(ended := chosen[np.logical_and(np.abs(steps - reach) < PRIMAL_TOLERANCE, reach)]):
                start[ended] = np.where(room > 0, upper, lower)[ended]  # Exactly on their bounds.
            return Point(start, None, share) if abs(np.add.reduce(start) - total) < 1e-11 else None
    return None


def _best(room: Array, gains: Array, count: int) -> Positions:
    """The `count` assets with room and the highest `gains`. The others lose their room."""
    order = np.where(room, gains, -np.inf).argpartition(-count)
    room[order[:-count]] = 0.0
    return order[-count:]


def _direction(hessian: Array, gradient: Array, free: Positions) -> tuple[Array, float]:
    """H⁻¹(gradient − ν) among the `free` weights, and the ν that makes that sum to zero."""
    direction = np.zeros(len(gradient))
    if not len(free):
        return direction, 0.0
    sides = np.empty((2, len(free)))
    sides[0], sides[1] = gradient[free], 1.0
    both = dposv(hessian.take(free, 0).take(free, 1).T, sides.T, 1, 1, 0)[1]
    wanted, unit = sides[1].dot(both).tolist()
    direction[free] = both.dot((1.0, -wanted / unit))
    return direction, wanted / unit
