"""Minimise ½w'Hw − q'w plus the cost of L1 norms over a feasible set, by moving a few weights at a time.

A weight's bounds and the centres of the L1 norms cut its range into segments, and within a segment the
costs and every limit are linear. Each round lets some weights move within one segment each, while the rest
stay at the end of one. The round's multipliers show which of those would gain by moving. When none would,
the weights are optimal.

A round with few moving weights is an exact solve by daqp, which can only improve the objective. A round
with many ignores the ends of the segments, and then stops the weights that overshot: a primal-dual
active-set step. That costs one Cholesky factorisation but can cycle, so exact rounds take over if it stalls.

A limit on the volatility of w − c, with the multiplier λ, leaves the same program with q and the costs at a
share s = 1 / (1 + λ) of their size, and (1 − s)Hc added to q. While the same constraints bind, the weights
are affine in s and the limited variance in s², so each round also moves s to where the limit is met.
"""

from math import sqrt
from typing import NamedTuple

import daqp
import numpy as np

from blresearch.allocation.solvers.feasible_set import SLACK, Ellipsoid, FeasibleSet, Iterate
from blresearch.allocation.solvers.lapack import cholesky, solve_factored, solve_triangular
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.risk.linalg import Cholesky

GAIN = 2e-14
"""The least slope worth following, for gradients near 1. It moves a weight by about 1e-12."""
PRIMAL_TOLERANCE = 1e-12
_FEW = 56  # daqp's time grows as the cube of this, and here equals that of about two quick rounds.
_ENTERING = 24
_PATIENCE = 4
_ROUNDS = 150
_GIVE = 3e-3  # A broken row costs 1 / _GIVE² for each unit: steep, but within daqp's precision.
_STRIDE = 3.0  # The most by which a round multiplies or divides s. Further off, other constraints bind.
_MOVES = 25  # After this many moves of s, it is going round in circles.
LOW_TOLERANCE = 1e-3
"""A limit that is still far off at this tolerance for risk, s times `cost_scale`, is likely out of reach."""
_ON_LIMIT = 1e-13  # A variance within this share of its limit is on it.


class _Round(NamedTuple):
    """The problem in the steps of the moving weights, whose segments run from `floor` to `ceiling`."""

    hessian: Array
    slope: Array
    rows: Array
    least: Array
    most: Array
    floor: Array
    ceiling: Array


class _Step(NamedTuple):
    """The moving weights after a round, and the multipliers of its rows."""

    weights: Array
    multipliers: Array
    meets_rows: bool
    free: Positions | slice
    """Those of the weights that no end of a segment stopped."""
    root: Array | None = None
    """The Cholesky factor of H among those, if the round made it."""


def descend(
    hessian: Array,
    linear: Array,
    feasible: FeasibleSet,
    cost_scale: float,
    guess: Iterate,
    expected_moves: int = 0,
    ellipsoid: Ellipsoid | None = None,
) -> tuple[Iterate, bool]:
    """The best point found, and whether it is proven optimal. `cost_scale` multiplies the costs.

    H must be positive definite. About `expected_moves` weights will leave the guess.
    `ellipsoid` is a limit on risk under H. Those of the feasible set are ignored.
    """
    weights, size, share, moves = feasible.clip(guess.weights), len(linear), guess.share, 0
    costs = [0.0 if each.costs is None else share * cost_scale * each.costs for each in feasible.norms]
    if ellipsoid is not None:
        anchor = hessian.dot(ellipsoid.centre)
        linear = anchor + share * (linear - anchor)
    slope = linear - hessian.dot(weights)
    tolerance = GAIN * max(1.0, np.maximum.reduce(np.abs(linear)))
    inside = feasible.inside(weights)
    multipliers = (
        np.zeros(len(feasible.rows) + len(costs)) if guess.multipliers is None else guess.multipliers
    )
    moving, rising = _opening(inside, *_gains(feasible, costs, weights, slope, multipliers), expected_moves)
    # Among many assets the rest of a round costs more, so it pays to do more in each.
    few, fewest, stalls = min(max(_FEW, size // 6), 2 * _FEW), size + 1, 0

    for _ in range(_ROUNDS + size // 4):
        chosen = moving.nonzero()[0]
        exact = len(chosen) <= few or stalls > _PATIENCE
        problem = _restrict(hessian, slope, feasible, costs, weights, chosen, rising)
        before = weights.take(chosen)
        step = _exact_step(problem, before) if exact else _quick_step(problem, before)
        if step is None or moves > _MOVES:
            break
        ratio, on_limit = 1.0, True
        if ellipsoid is not None and step.meets_rows:
            weights[chosen] = step.weights
            step, ratio, share, on_limit = _to_limit(
                hessian, ellipsoid, weights, chosen, problem, step, share
            )
            if ratio != 1:
                moves += 1
                linear, costs = anchor + ratio * (linear - anchor), [ratio * each for each in costs]
        after, multipliers = step.weights, step.multipliers
        low, high = after <= problem.floor + PRIMAL_TOLERANCE, after >= problem.ceiling - PRIMAL_TOLERANCE
        weights[chosen] = stopped = np.where(low, problem.floor, np.where(high, problem.ceiling, after))
        inside[chosen] = ~(low | high)
        slope = unstopped = linear - hessian.dot(weights)
        solved = exact and ratio == 1
        overshot = 0 if solved else int(np.count_nonzero(np.abs(after - stopped) > PRIMAL_TOLERANCE))
        if overshot:
            beyond = weights.copy()
            beyond[chosen] = after
            unstopped = linear - hessian.dot(beyond)

        rise, fall = _gains(feasible, costs, weights, unstopped, multipliers)
        buyers, sellers = rise > tolerance, fall > tolerance
        # A round has settled the moves within its own segments, and what gain is left there is rounding.
        # Once s has moved, that holds only for the weights that moved with it.
        settled = slice(None) if ratio == 1 else step.free
        buyers[chosen[settled][~high[settled]]] = sellers[chosen[settled][~low[settled]]] = False
        improving = buyers | sellers
        wanting = int(np.count_nonzero(improving))
        if not wanting and not overshot and on_limit:
            proven = step.meets_rows and feasible.meets_linear_limits(
                weights, SLACK if ratio == 1 else PRIMAL_TOLERANCE
            )
            if proven or ratio == 1:
                return Iterate(weights, multipliers, share), proven
        if not wanting and ratio == 1 / _STRIDE and share * cost_scale < LOW_TOLERANCE:
            break

        if not exact:
            stalls += wanting + overshot >= fewest
            fewest = min(fewest, wanting + overshot)
        free = int(np.count_nonzero(inside))
        if exact and not np.count_nonzero(np.abs(stopped - before) > 1e-10):
            # No progress: only add to the round, so that it cannot come back.
            moving |= (
                improving
                if wanting <= _ENTERING
                else improving & _most_promising(inside, rise, fall, _ENTERING)[0]
            )
            rising[chosen] = low
            rising = np.where(improving, buyers, rising)
        elif free + _ENTERING // 2 <= few and (2 * free < few or 3 * free < 2 * len(chosen)):
            moving, rising = _most_promising(
                inside, rise, fall, min(few - free, 2 * wanting + _ENTERING // 2)
            )
        else:
            most = max(free, _ENTERING)
            moving = inside | (
                improving if wanting <= most else improving & _most_promising(inside, rise, fall, 2 * most)[0]
            )
            rising = buyers
    return Iterate(weights, multipliers, share), False


def share_ratio(excess: float, growth: float, allowed: float, share: float) -> tuple[float, float, bool]:
    """The ratio by which s moves from `share`, the new s, and whether that is as far as it has to go.

    The variance rises by `growth` for each unit of the ratio's square.
    """
    wanted = min(sqrt(max(1 - excess / max(growth, _ON_LIMIT * allowed), 0.0)), 1 / share)
    ratio = min(max(wanted, 1 / _STRIDE), _STRIDE)
    return ratio, 1.0 if ratio == 1 / share else ratio * share, ratio == wanted


def _to_limit(
    hessian: Array,
    ellipsoid: Ellipsoid,
    weights: Array,
    chosen: Positions,
    problem: _Round,
    step: _Step,
    share: float,
) -> tuple[_Step, float, float, bool]:
    """Move s from `share`, so that the `weights` after a step meet a limit on risk.

    Returns the step as it then is if the same constraints bind, and then what `share_ratio` does.
    """
    offset, allowed = weights - ellipsoid.centre, ellipsoid.limit**2
    gradient = hessian.dot(offset)
    excess = float(gradient.dot(offset)) - allowed
    if abs(excess) <= _ON_LIMIT * allowed or (excess < 0 and share == 1):
        return step, 1.0, share, True
    # The free weights change with the ratio as H⁻¹ times the gradient, projected onto the rows that bind.
    free, binding = step.free, step.multipliers.nonzero()[0]
    gradient, rows = gradient.take(chosen)[free], problem.rows.take(binding, 0)[:, free]
    direction, change = np.zeros(len(gradient)), np.zeros(len(binding))
    if len(gradient):
        root = cholesky(problem.hessian[free][:, free]) if step.root is None else step.root
        if root is None:
            return step, 1.0, share, False
        solved = solve_factored(root, np.concatenate([gradient[None], rows]).T)
        direction = solved[:, 0]
        if len(binding):
            products = rows.dot(solved)
            change = Cholesky(products[:, 1:]).solve(products[:, 0])
            direction = direction - solved[:, 1:].dot(change)
    ratio, share, on_limit = share_ratio(excess, float(gradient.dot(direction)), allowed, share)
    after, multipliers = step.weights.copy(), step.multipliers.copy()
    after[free] += (ratio - 1) * direction
    multipliers[binding] += (ratio - 1) * (change + multipliers[binding])
    released = (multipliers * step.multipliers < 0) & (problem.least < problem.most)
    multipliers[released] = 0.0
    return (
        step._replace(weights=after, multipliers=multipliers),
        ratio,
        share,
        on_limit and not np.count_nonzero(released),
    )


def _gains(
    feasible: FeasibleSet, costs: list[Array | float], weights: Array, slope: Array, multipliers: Array
) -> tuple[Array, Array]:
    """What each weight gains for each unit that it rises, and that it falls."""
    count = len(feasible.rows)
    rise = slope - multipliers[:count].dot(feasible.rows)
    fall = -rise
    for norm, cost, multiplier in zip(feasible.norms, costs, multipliers[count:].tolist(), strict=True):
        fee = cost + multiplier
        rise -= np.copysign(fee, weights - norm.centre)
        fall -= np.copysign(fee, norm.centre - weights)
    np.putmask(rise, weights >= feasible.upper, -np.inf)
    np.putmask(fall, weights <= feasible.lower, -np.inf)
    return rise, fall


def _opening(inside: Mask, rise: Array, fall: Array, expected_moves: int) -> tuple[Mask, Mask]:
    """The weights to move first, and whether each is to rise. The budget's multiplier is not known yet."""
    free = np.count_nonzero(inside)
    if free <= _FEW:
        return _most_promising(inside, rise, fall, max(expected_moves, _ENTERING))
    level = np.add.reduce(rise[inside]) / free
    rise, fall = rise - level, fall + level
    return inside | (np.maximum(rise, fall) > 0), rise > fall


def _most_promising(inside: Mask, rise: Array, fall: Array, count: int) -> tuple[Mask, Mask]:
    """The free weights and about `count` more, half rising and half falling: a buyer needs a seller."""
    np.putmask(rise, inside, -np.inf)
    np.putmask(fall, inside, -np.inf)
    cut = max(len(inside) - count // 2, 0)
    gains = np.array((rise, fall))
    gains.partition(cut)
    up, down = rise >= max(gains.item(0, cut), -1e300), fall >= max(gains.item(1, cut), -1e300)
    moving = inside | up | down
    if not np.count_nonzero(moving):
        moving[0] = True
    return moving, up & (~down | (rise > fall))


def _restrict(
    hessian: Array,
    slope: Array,
    feasible: FeasibleSet,
    costs: list[Array | float],
    weights: Array,
    chosen: Positions,
    rising: Mask,
) -> _Round:
    floor, ceiling, slope = feasible.lower.take(chosen), feasible.upper.take(chosen), slope.take(chosen)
    count, total = len(feasible.rows), len(feasible.rows) + len(costs)
    rows, least, most = np.empty((total, len(chosen))), np.empty(total), np.empty(total)
    sums = feasible.rows.dot(weights)
    rows[:count], least[:count], most[:count] = (
        feasible.rows.take(chosen, 1),
        feasible.least - sums,
        feasible.most - sums,
    )
    for row, (norm, cost) in enumerate(zip(feasible.norms, costs, strict=True), count):
        offset = weights - norm.centre
        above = np.where(offset, offset > 0, rising).take(chosen)
        centre = norm.centre.take(chosen)
        np.maximum(floor, centre, out=floor, where=above)
        np.minimum(ceiling, centre, out=ceiling, where=~above)
        rows[row] = side = np.where(above, 1.0, -1.0)
        least[row], most[row] = -np.inf, norm.limit - np.add.reduce(np.abs(offset))
        if not isinstance(cost, float):
            slope -= side * cost.take(chosen)
    return _Round(hessian.take(chosen, 0).take(chosen, 1), slope, rows, least, most, floor, ceiling)


def _exact_step(problem: _Round, weights: Array) -> _Step | None:
    """The best weights within their segments."""
    most = np.concatenate([problem.ceiling - weights, problem.most])
    least = np.concatenate([problem.floor - weights, problem.least])
    found = _solve(problem.hessian, -problem.slope, problem.rows, least, most)
    if found is None:
        return None
    step, multipliers, meets_rows = found
    own = multipliers[: len(weights)]
    after = np.where(own < 0, problem.floor, np.where(own > 0, problem.ceiling, weights + step))
    return _Step(after, multipliers[len(weights) :], meets_rows, (own == 0).nonzero()[0])


def _quick_step(problem: _Round, weights: Array) -> _Step | None:
    """The best step were the segments endless, found in coordinates in which H is the identity."""
    if (root := cholesky(problem.hessian)) is None:
        return None
    turned = solve_triangular(root, np.concatenate([problem.slope[None], problem.rows]).T).T
    found = _solve(np.eye(len(root)), -turned[0], turned[1:], problem.least, problem.most)
    if found is None:
        return None
    step, multipliers, meets_rows = found
    return _Step(
        weights + solve_triangular(root, step, transposed=True), multipliers, meets_rows, slice(None), root
    )


def _solve(
    hessian: Array, linear: Array, rows: Array, least: Array, most: Array
) -> tuple[Array, Array, bool] | None:
    """A solution by daqp, its multipliers, and whether it meets the rows.

    Rows that the moving weights cannot meet are broken at a steep penalty, which draws in those that can.
    """
    settings = {"primal_tol": PRIMAL_TOLERANCE, "eps_prox": 0, "eq_reduction": daqp.EQ_REDUCTION_OFF}
    step, _, status, details = daqp.solve(hessian, linear, rows, most, least, **settings)
    if status != 1 and np.count_nonzero(least[-len(rows) :] == most[-len(rows) :]) > 1:
        # Neutral sectors add up to the budget. In rounding, daqp sees a clash unless it removes them first.
        reducing = settings | {"eq_reduction": daqp.EQ_REDUCTION_ON}
        step, _, status, details = daqp.solve(hessian, linear, rows, most, least, **reducing)
    if status == 1:
        return step, details["lam"], True
    # Each row gets a variable that makes up its shortfall. This step only has to point the way, so it is
    # damped to keep the wider problem well conditioned.
    size, count = len(linear), len(rows)
    wider = np.eye(size + count)
    wider[:size, :size] *= 1e-3 * hessian.trace() / size
    wider[:size, :size] += hessian
    rows = np.hstack([rows, _GIVE * np.eye(count)])
    step, _, status, details = daqp.solve(
        wider, np.append(linear, np.zeros(count)), rows, most, least, **settings
    )
    return (step[:size], details["lam"], False) if status == 1 else None
