"""The default mandate: weights from zero to a cap that add up to a total, with or without trading costs.

With the budget as the only row, a round of `active_set` needs a fraction of its calls to NumPy, and at a
hundred assets the calls cost more than the arithmetic. There are no safeguards here. What stalls gives None,
and goes to `active_set`.
"""

from functools import lru_cache

import daqp
import numpy as np
from numpy.typing import NDArray

from blresearch.allocation.solvers.active_set import GAIN, PRIMAL_TOLERANCE, share_ratio
from blresearch.allocation.solvers.feasible_set import Ellipsoid, FeasibleSet, Iterate
from blresearch.allocation.solvers.lapack import solve_definite
from blresearch.core.arrays import Array

_ALL = 24  # Up to this many assets, choosing among them takes longer than solving for them all.
_SPARSE = 32  # With more held than this, three Cholesky solves are quicker than one by daqp.
_SPARE = 6  # How many assets that are not held a call to daqp takes in.
_ROUNDS = 14
_FURTHEST = 10  # A limit that takes the share this many times below its guess may be out of reach.
_ON_BUDGET = 1e-11
_EQUALITY = 5  # daqp's code for it.


def solve(hessian: Array, linear: Array, feasible: FeasibleSet, guess: Array) -> Array | None:
    """The weights that minimise ½w'Hw − q'w, from a guess with none below zero.

    Each round solves exactly for the assets that are held, and for the few that most promise to be.
    """
    size, total, upper = len(linear), feasible.most.item(), feasible.upper
    caps = upper if upper.item(upper.argmin()) < np.inf else None
    if caps is not None and np.count_nonzero(caps <= feasible.lower):
        feasible.check_bounds()
        point = primal_dual(hessian, linear, feasible, 0.0, Iterate(guess))
        return None if point is None else point.weights
    if size <= _ALL:
        found = _by_daqp(hessian.copy(), linear, caps, total)  # daqp takes no read-only array.
        return None if found is None else found[0]
    # Each asset's gain were it not held, taking about half of its variance to be its own.
    held, gains = len(guess.nonzero()[0]), linear - hessian.dot(guess) + 0.5 * hessian.diagonal() * guess
    for _ in range(_ROUNDS):
        if held > _SPARSE:
            return _by_cholesky(hessian, linear, caps, total, guess, gains)
        count = min(held + _SPARE, size)
        chosen = gains.argpartition(-count)[-count:]
        rows = hessian.take(chosen, 0)
        found = _by_daqp(rows.take(chosen, 1), linear[chosen], None if caps is None else caps[chosen], total)
        if found is None:
            held = 2 * held + _SPARE  # Perhaps their caps add up to less than the total.
            continue
        some, multiplier = found
        guess, gains = np.zeros(size), linear - some.dot(rows)
        guess.put(chosen, some)
        gains.put(chosen, multiplier)
        if gains.item(gains.argmax()) <= multiplier + GAIN:
            return guess
        improving = int(np.count_nonzero(gains > multiplier + GAIN))
        gains[chosen] = np.where(some, np.inf, multiplier)
        held = int(np.count_nonzero(some)) + min(improving, _SPARSE)
    return None


def _by_cholesky(
    hessian: Array, linear: Array, caps: Array | None, total: float, guess: Array, gains: Array
) -> Array | None:
    """`primal_dual` without costs or a limit on risk, in half the calls. Grids of mild views rely on it."""
    size = len(linear)
    count = min(max(len(guess.nonzero()[0]), _SPARSE + _SPARE), size)
    free, sides = gains >= np.partition(gains, -count)[-count], np.empty((2, size))
    capped = np.zeros(size, bool) if caps is None else free & (guess >= caps)
    sides[0], sides[1], free = linear, 1.0, free ^ capped
    for _ in range(_ROUNDS):
        if len(chosen := free.nonzero()[0]) < _SPARE:
            return None  # Nearly every weight is at a bound, and these steps would swing between them.
        rows, right, weights, left = hessian.take(chosen, 0), sides.take(chosen, 1), np.zeros(size), total
        if caps is not None:
            weights[capped] = caps[capped]
            right[0], left = right[0] - rows.dot(weights), total - np.add.reduce(weights)
        if (responses := solve_definite(rows.take(chosen, 1), right.T)) is None:
            return None
        wanted, unit = right[1].dot(responses).tolist()
        multiplier = (wanted - left) / unit
        weights.put(chosen, responses.dot((1.0, -multiplier)))
        # A free weight has no slope, and a bound one no weight beyond its bound, so one sum tests both.
        slope = linear - hessian.dot(weights)
        slope.put(chosen, multiplier)
        slope += weights
        before, free = free.tobytes() + capped.tobytes(), slope > multiplier + GAIN
        if caps is not None:
            capped = slope > caps + multiplier
            free &= ~capped
        if free.tobytes() + capped.tobytes() == before:
            return weights if abs(np.add.reduce(weights) - total) < _ON_BUDGET else None
    return None


def _by_daqp(hessian: Array, linear: Array, caps: Array | None, total: float) -> tuple[Array, float] | None:
    """The optimal weights, exactly on the bounds that they rest on, and the budget's multiplier."""
    ones, most, least, sense = _daqp_arguments(len(linear), total)
    if caps is not None:
        most = most.copy()
        most[:-1] = caps
    weights, _, status, details = daqp.solve(
        hessian, -linear, ones, most, least, sense, primal_tol=PRIMAL_TOLERANCE, eps_prox=0
    )
    if status != 1:
        return None
    np.putmask(weights, weights < PRIMAL_TOLERANCE, 0.0)
    if caps is not None:
        np.copyto(weights, caps, where=weights > caps - PRIMAL_TOLERANCE)
    return (weights, details["lam"].item(-1)) if abs(sum(weights.tolist()) - total) < _ON_BUDGET else None


@lru_cache(maxsize=256)
def _daqp_arguments(size: int, total: float) -> tuple[Array, Array, Array, NDArray[np.int32]]:
    """The budget's row, and then the upper end, the lower end and the kind of each bound and of that row."""
    most, least = np.append(np.full(size, np.inf), total), np.append(np.zeros(size), total)
    return np.ones((1, size)), most, least, np.append(np.zeros(size), _EQUALITY).astype(np.int32)


def primal_dual(
    hessian: Array,
    linear: Array,
    feasible: FeasibleSet,
    cost_scale: float,
    guess: Iterate,
    ellipsoid: Ellipsoid | None = None,
) -> Iterate | None:
    """The minimum of ½w'Hw − q'w + cost_scale × c'|w − h|, within a limit on risk under H if there is one.

    Each round first moves every weight to its own optimum, with the others still. Those that end on a bound
    or at h stay there. The rest are free, and one Cholesky solve gives their joint optimum for any share s.
    When the first move would change no weight, the optimality conditions hold.
    """
    lower, upper, total, trading = feasible.lower, feasible.upper, feasible.most.item(), feasible.trading
    weights, share = np.minimum(np.maximum(guess.weights, lower), upper), guess.share
    sides, variances, solved = np.ones((3, len(linear))), hessian.diagonal(), False
    ones, trades = sides[2], np.zeros(len(linear))
    if (invested := weights.dot(ones)) < total / 2:
        return None
    costs = 0.0 if trading is None or trading.costs is None else cost_scale * trading.costs
    # The objective is ½x'Hx − s(pull·x − costs), where x is the weights less the centre of the limit.
    pull = sides[1] = linear if ellipsoid is None else linear - hessian.dot(ellipsoid.centre)
    slope = share * pull - hessian.dot(weights if ellipsoid is None else weights - ellipsoid.centre)
    slope -= slope.dot(weights) / invested  # The average stands in for the budget's multiplier.
    for _ in range(_ROUNDS):
        wanted = weights + slope / variances
        if trading is not None:  # A weight within its no-trade band stays at h.
            held, band = trading.centre, share * costs / variances
            wanted = np.minimum(np.maximum(held, wanted - band), wanted + band)
            np.putmask(wanted, (wanted - held) * trades < 0, held)  # Going straight from buy to sell cycles.
        start = np.minimum(np.maximum(wanted, lower), upper)
        if solved and (moves := start - weights).dot(moves) < PRIMAL_TOLERANCE**2:
            weights = feasible.snap(weights, PRIMAL_TOLERANCE)
            return Iterate(weights, None, share) if abs(weights.dot(ones) - total) < _ON_BUDGET else None
        free, gap = start == wanted, total - float(start.dot(ones))
        if trading is not None:
            trades = start - held
            free = np.logical_and(free, trades)
        if not len(chosen := free.nonzero()[0]):
            # The budget's multiplier is then that of the asset that would be the first to close the gap.
            way = 1.0 if gap > -PRIMAL_TOLERANCE else -1.0
            gains = way * slope - share * np.where(way * trades < 0, -costs, costs)
            movable = start < upper if way > 0 else start > lower
            chosen = np.where(movable, gains, -np.inf).argmax(axis=0, keepdims=True)
            trades[chosen] = trades[chosen] or way
        if trading is not None:
            sides[1] = pull - np.copysign(costs, trades)
        offset = start if ellipsoid is None else start - ellipsoid.centre
        sides[0] = gradient = hessian.dot(offset)
        # The free weights step by H⁻¹(s·pull − gradient − ν), where ν = level + s·rate closes the gap.
        rows, right = hessian.take(chosen, 0), sides.take(chosen, 1)
        if (responses := solve_definite(rows.take(chosen, 1), right.T)) is None:
            return None
        (descent, _, drift), (_, growth, push), (_, _, unit) = right.dot(responses).tolist()
        level, rate, solved = -(drift + gap) / unit, push / unit, True
        if ellipsoid is not None:
            allowed, growth = ellipsoid.limit**2, share**2 * (growth - rate * push)
            excess = float(offset.dot(gradient)) - descent + level**2 * unit + growth - allowed
            _, share, solved = share_ratio(excess, growth, allowed, share)
            if share < guess.share / _FURTHEST:
                return None
        multiplier = level + share * rate
        weights, steps = start, responses.dot((-1.0, share, -multiplier))
        weights[chosen] += steps
        slope = share * pull - gradient - steps.dot(rows) - multiplier
    return None
