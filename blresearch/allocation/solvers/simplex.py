"""The default mandate: weights from zero to a cap that add up to a total, with or without trading costs.

These are the rounds of `active_set` for a budget as the only row, in a third to a half of the time: at a
hundred assets, NumPy's calls cost more than the arithmetic. There are no safeguards. What stalls gives None,
and goes to `active_set`.
"""

from functools import lru_cache

import daqp
import numpy as np
from numpy.typing import NDArray

from blresearch.allocation.solvers.active_set import GAIN, PRIMAL_TOLERANCE, is_settled, share_ratio
from blresearch.allocation.solvers.feasible_set import Ellipsoid, FeasibleSet, Iterate
from blresearch.allocation.solvers.lapack import solve_definite
from blresearch.core.arrays import Array, Positions

_ALL = 24  # Up to this many assets, choosing among them takes longer than solving for them all.
_SPARSE = 32  # With more held than this, three Cholesky solves are quicker than one by daqp.
_MOST_TRADES = 56
_SPARE = 6  # How many more assets a round takes than are expected to move.
_ROUNDS, _TRADING_ROUNDS = 16, 8
_FURTHEST = 10  # A limit that takes the share this many times below its guess may be out of reach.
_ON_BUDGET = 1e-11
_EQUALITY = 5  # daqp's code for it.


def solve(hessian: Array, linear: Array, feasible: FeasibleSet, guess: Array) -> Array | None:
    """The weights that minimise ½w'Hw − q'w."""
    lower, upper, total = feasible.lower, feasible.upper, feasible.most.item()
    if upper.item(upper.argmin()) == np.inf:
        return _by_daqp(hessian, linear, None, total, guess)
    free = (lower < upper).nonzero()[0]
    if len(free) == len(linear):
        return _by_daqp(hessian, linear, upper, total, guess)
    # The free weights share what the fixed ones leave of the budget.
    weights, rows, left = lower + 0.0, hessian.take(free, 0), total - np.add.reduce(lower)
    if not len(free) or left <= 0 or np.count_nonzero(lower > upper):
        return None
    caps = upper[free] if upper[free].min() < np.inf else None
    found = _by_daqp(rows.take(free, 1), linear[free] - rows.dot(weights), caps, left, guess[free])
    if found is None:
        return None
    weights[free] = found
    return weights


def _by_daqp(hessian: Array, linear: Array, caps: Array | None, total: float, guess: Array) -> Array | None:
    """Each round solves exactly for the assets that are held, and the few that most promise to be."""
    size = len(linear)
    if size <= _ALL:
        found = _weights_among(hessian.copy(), linear, caps, total)  # daqp takes no read-only array.
        return None if found is None else found[0]
    held = len(guess.nonzero()[0])
    # Each asset's gain were it not held, taking about half of its variance to be its own.
    gains = linear - hessian.dot(guess) + 0.5 * hessian.diagonal() * guess
    for _ in range(_ROUNDS):
        if held > _SPARSE:
            return _by_cholesky(hessian, linear, caps, total, guess, gains)
        count = min(held + _SPARE, size)
        chosen = gains.argpartition(-count)[-count:]
        rows = hessian.take(chosen, 0)
        found = _weights_among(
            rows.take(chosen, 1), linear[chosen], None if caps is None else caps[chosen], total
        )
        if found is None:
            held = 2 * held + _SPARE  # Perhaps their caps add up to less than the total.
            continue
        some, multiplier = found
        guess, gains = np.zeros(size), linear - some.dot(rows)
        guess[chosen], gains[chosen] = some, multiplier
        if gains.item(gains.argmax()) <= multiplier + GAIN:
            return guess
        improving = int(np.count_nonzero(gains > multiplier + GAIN))
        gains[chosen] = np.where(some, np.inf, multiplier)
        held = int(np.count_nonzero(some)) + min(improving, _SPARSE)
    return None


def _by_cholesky(
    hessian: Array, linear: Array, caps: Array | None, total: float, guess: Array, gains: Array
) -> Array | None:
    """Primal-dual rounds: solve for the free weights without their bounds, and see which are then free."""
    size = len(linear)
    count = min(max(int(np.count_nonzero(guess)), _SPARSE + _SPARE), size)
    free = gains >= np.partition(gains, -count)[-count]
    capped = np.zeros(size, bool) if caps is None else free & (guess >= caps)
    free ^= capped
    for _ in range(_ROUNDS):
        chosen = free.nonzero()[0]
        if len(chosen) < _SPARE:
            return None  # Nearly every weight is at a bound, and these steps would swing between them.
        rows, slope, weights, left = hessian.take(chosen, 0), linear[chosen], np.zeros(size), total
        if caps is not None:
            weights[capped] = caps[capped]
            slope, left = slope - rows.dot(weights), total - np.add.reduce(weights)
        if (found := _on_budget(rows.take(chosen, 1), slope, left)) is None:
            return None
        weights[chosen], multiplier = found
        # A free weight has no slope, and a bound one no weight beyond its bound, so one sum tests both.
        slope = linear - hessian.dot(weights)
        slope[chosen] = multiplier
        slope += weights
        before, free = free.tobytes() + capped.tobytes(), slope > multiplier + GAIN
        if caps is not None:
            capped = slope > caps + multiplier
            free &= ~capped
        if free.tobytes() + capped.tobytes() == before:
            return weights if abs(np.add.reduce(weights) - total) < _ON_BUDGET else None
    return None


def rebalance(
    hessian: Array,
    linear: Array,
    feasible: FeasibleSet,
    cost_scale: float,
    trades: int,
    ellipsoid: Ellipsoid | None = None,
    share: float = 1.0,
) -> Iterate | None:
    """The minimum of ½w'Hw − q'w + cost_scale × c'|w − h|, at which about `trades` assets leave h.

    Costs leave most weights where they are. Each round lets a few assets trade, each in one direction, which
    makes the costs linear. `ellipsoid` is a limit on risk under H, and `share` a guess at `Iterate.share`.
    """
    trading, lower, upper, total = feasible.trading, feasible.lower, feasible.upper, feasible.most.item()
    assert trading is not None and trading.costs is not None
    start = np.minimum(np.maximum(trading.centre, lower), upper)
    count, invested = min(max(trades + _SPARE, _ALL), len(linear)), float(np.add.reduce(start))
    if count > _MOST_TRADES or invested < total / 2:
        return None
    slope, costs = linear - hessian.dot(start), share * cost_scale * trading.costs
    if ellipsoid is not None:
        offset, allowed, least_share = start - ellipsoid.centre, ellipsoid.limit**2, share / _FURTHEST
        first_gradient = hessian.dot(offset)
        first_excess, pull = float(offset.dot(first_gradient)) - allowed, slope + first_gradient
        slope = share * pull - first_gradient
    # The multiplier of the budget is not known yet. The holdings' average slope stands in for it.
    net = slope - slope.dot(start) / invested
    # How far each weight may move, up or down; and in `span`, the one way that the round lets it.
    rise, fall = upper - start, lower - start
    span = np.where(net > 0, rise, fall)
    chosen = _keep_best(span, np.abs(net) - costs, count)
    for _ in range(_TRADING_ROUNDS):
        rows, reach = hessian.take(chosen, 0), span[chosen]
        among, charges = rows.take(chosen, 1), np.copysign(costs[chosen], reach)
        lowest, highest = np.minimum(reach, 0.0), np.maximum(reach, 0.0)
        if (
            found := _within_bounds(among, slope[chosen] - charges, lowest, highest, total - invested)
        ) is None:
            return None
        (steps, own, multiplier), ratio, solved = found, 1.0, True
        if ellipsoid is not None:
            before = first_gradient[chosen]
            gradient = before + among.dot(steps)
            excess = first_excess + float(steps.dot(before + gradient))
            if not is_settled(excess, allowed, share):
                free = np.logical_not(own).nonzero()[0]
                gradient = gradient[free]
                if (moved := _on_budget(among.take(free, 0).take(free, 1), gradient, 0.0)) is None:
                    return None
                direction, change = moved
                ratio, share, solved = share_ratio(excess, float(gradient.dot(direction)), allowed, share)
                if share < least_share:
                    return None
                slope, costs = share * pull - first_gradient, ratio * costs
                steps[free] += (ratio - 1) * direction
                multiplier += (ratio - 1) * (change + multiplier)
        net = slope - steps.dot(rows) - multiplier
        wanted, gains = np.where(net > 0, rise, fall), np.abs(net) - costs
        # The round has settled the trades that it allowed, and what gain is left there is rounding.
        improving = np.logical_and(wanted, gains > GAIN) & (wanted != span)
        if np.count_nonzero(improving):
            np.copyto(span, wanted, where=improving)
            last, chosen = chosen, span.nonzero()[0]
            if len(chosen) + _SPARE > _MOST_TRADES:
                traded = last[np.abs(steps) > PRIMAL_TOLERANCE]
                if len(traded) + _SPARE > _MOST_TRADES:
                    return None
                if len(chosen) > _MOST_TRADES:
                    gains[last] = np.where(improving[last], gains[last], 0.0)
                    gains[traded] = np.inf
                    chosen = _keep_best(span, gains, _MOST_TRADES)
            continue
        if solved and ratio != 1:  # The same weights must still be the ones that rest on an end.
            overshot = np.maximum(steps - highest, lowest - steps) > PRIMAL_TOLERANCE
            released = np.logical_and((net[chosen] - ratio * charges) * own < 0, reach)
            solved = not np.count_nonzero(overshot | released)
        if solved:
            start[chosen] += np.where(np.abs(steps) > PRIMAL_TOLERANCE, steps, 0.0)
            if len(ended := chosen[np.logical_and(np.abs(steps - reach) < PRIMAL_TOLERANCE, reach)]):
                start[ended] = np.where(span > 0, upper, lower)[ended]  # Exactly on their bounds.
            return Iterate(start, None, share) if abs(np.add.reduce(start) - total) < _ON_BUDGET else None
    return None


def _keep_best(span: Array, gains: Array, count: int) -> Positions:
    """The `count` assets with a span and the highest `gains`. The others' spans are set to zero."""
    order = np.where(span, gains, -np.inf).argpartition(-count)
    span[order[:-count]] = 0.0
    return order[-count:]


def _weights_among(
    hessian: Array, linear: Array, caps: Array | None, total: float
) -> tuple[Array, float] | None:
    """The optimal weights, exactly on the bounds that they rest on, and the budget's multiplier."""
    if (found := _within_bounds(hessian, linear, None, caps, total)) is None:
        return None
    weights, _, multiplier = found
    weights[weights < PRIMAL_TOLERANCE] = 0.0
    if caps is not None:
        np.copyto(weights, caps, where=weights > caps - PRIMAL_TOLERANCE)
    return (weights, multiplier) if abs(sum(weights.tolist()) - total) < _ON_BUDGET else None


def _within_bounds(
    hessian: Array, linear: Array, lower: Array | None, upper: Array | None, total: float
) -> tuple[Array, Array, float] | None:
    """By daqp, the x that minimises ½x'Hx − q'x, and the multipliers of its bounds and of Σx = `total`.

    By default x is from zero up.
    """
    ones, least, most, sense = _daqp_arguments(len(linear))
    least, most = least.copy(), most.copy()
    least[-1] = most[-1] = total
    if lower is not None:
        least[:-1] = lower
    if upper is not None:
        most[:-1] = upper
    found, _, status, details = daqp.solve(
        hessian, -linear, ones, most, least, sense, primal_tol=PRIMAL_TOLERANCE, eps_prox=0
    )
    return (found, details["lam"][:-1], details["lam"].item(-1)) if status == 1 else None


@lru_cache(maxsize=256)
def _daqp_arguments(size: int) -> tuple[Array, Array, Array, NDArray[np.int32]]:
    """The budget's row, and then the ends and the kind of each bound and of that row."""
    sense = np.append(np.zeros(size), _EQUALITY).astype(np.int32)
    return np.ones((1, size)), np.zeros(size + 1), np.full(size + 1, np.inf), sense


def _on_budget(hessian: Array, linear: Array, total: float) -> tuple[Array, float] | None:
    """H⁻¹(q − ν), and the multiplier ν that makes it add up to `total`. H is overwritten."""
    if not len(linear):
        return linear, 0.0
    sides = np.empty((2, len(linear)))
    sides[0], sides[1] = linear, 1.0
    if (both := solve_definite(hessian, sides.T)) is None:
        return None
    wanted, unit = sides[1].dot(both).tolist()
    multiplier = (wanted - total) / unit
    return both.dot((1.0, -multiplier)), multiplier
