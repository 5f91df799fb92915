"""Sharing a constrained portfolio's active weights among the sources of its expected returns."""

from collections.abc import Callable
from contextlib import suppress
from itertools import permutations

import numpy as np

from blresearch.allocation.limits.base import BINDING_TOLERANCE
from blresearch.allocation.optimizer import Optimizer
from blresearch.allocation.problem import Problem
from blresearch.allocation.solvers.feasible_set import FeasibleSet
from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import InfeasibleError
from blresearch.risk.covariance import Covariance
from blresearch.risk.linalg import Cholesky

TiltOf = Callable[[tuple[int, ...]], Array]
"""What some of the sources, without the others, would add to the unconstrained optimum."""
# The projection is trusted while no source's removal would overstep the limits by this share of the bets.
_MOST_OVERSTEP = 0.25
_MOST_FOR_ALL_ORDERS = 3
_ROUNDING = 1e-6


def shared_among(
    tilts: Array, tilt_of: TiltOf, base: Array, weights: Array, problem: Problem, optimizer: Optimizer
) -> Array:
    """Source by asset: parts that sum to `weights` less `base`, the optima with and without the sources.

    `problem` is the one without them, and `tilts` are the terms that they add to its unconstrained optimum.
    """
    present, parts = np.flatnonzero(tilts.any(axis=1)), np.zeros(tilts.shape)
    if len(present) < 2:
        parts[present] = weights - base
        return parts
    # Two solves cost no more than a projection, and no projection can change which assets are held.
    if len(present) == 2 or optimizer.is_discrete:
        return _shapley_parts(parts, present, tilt_of, base, weights, problem, optimizer)
    risk, feasible, active = problem.risk, optimizer.feasible_set(problem), weights - base
    # Sources that disagree have large and opposite terms. What each would do alone is a fairer start.
    tilts = _scaled_to(np.array([tilt_of((source,)) for source in present.tolist()]), tilts.sum(axis=0), risk)
    alphas = (risk @ tilts.T).T
    found = _linear_parts(tilts, alphas, active, weights, risk, feasible)
    if _overstep(weights - found, feasible) > _MOST_OVERSTEP * np.abs(active).sum() + BINDING_TOLERANCE:
        by_size = present[np.vecdot(tilts, alphas).argsort()]
        return _shapley_parts(parts, by_size, tilt_of, base, weights, problem, optimizer)
    parts[present] = found
    return parts


def _scaled_to(tilts: Array, total: Array, risk: Covariance) -> Array:
    """The tilts, scaled alike to come near `total`, with the rest of it shared by their variances."""
    products = tilts @ (risk @ np.vstack([tilts, total]).T)
    variances, joint = products.diagonal(), products[:, :-1].sum()
    scale = min(max(products[:, -1].sum() / joint, 0), 1) if joint > 0 else 1.0
    return scale * tilts + np.outer(
        variances / (variances.sum() or np.inf), total - scale * tilts.sum(axis=0)
    )


def _overstep(portfolios: Array, feasible: FeasibleSet) -> float:
    """The most weight that any of the portfolios has beyond the linear limits."""
    beyond = np.abs(portfolios - feasible.clip(portfolios)).sum(axis=1)
    sums = portfolios @ feasible.rows.T
    outside = np.maximum(np.maximum(feasible.least - sums, sums - feasible.most), 0)
    beyond += outside @ (1 / np.maximum(np.abs(feasible.rows).max(axis=1), BINDING_TOLERANCE))
    if feasible.gross is not None:
        beyond += np.maximum(np.abs(portfolios).sum(axis=1) - feasible.gross.limit, 0)
    return float(beyond.max())


def _shapley_parts(
    parts: Array,
    sources: Positions,
    tilt_of: TiltOf,
    base: Array,
    weights: Array,
    problem: Problem,
    optimizer: Optimizer,
) -> Array:
    """Fill `parts` with what each source changes when it joins those before it, averaged over orders.

    That is its Shapley value. Among more than a few, each date has one random order and its reverse.
    """
    assert problem.ideal is not None and problem.history is not None
    if len(sources) <= _MOST_FOR_ALL_ORDERS:
        orders = list(permutations(sources.tolist()))
    else:
        drawn = tuple(np.random.default_rng(problem.history.date.toordinal()).permutation(sources).tolist())
        orders = [drawn, drawn[::-1]]
    optima = {tuple(sorted(orders[0])): weights}
    for order in orders:
        before = base
        for place, source in enumerate(order, 1):
            if (some := tuple(sorted(order[:place]))) not in optima:
                tilt, optima[some] = tilt_of(some), before
                mean = problem.mean + problem.risk_aversion * (problem.risk @ tilt)
                with suppress(InfeasibleError):  # These sources alone may leave no highest Sharpe ratio.
                    optima[some] = optimizer.solve(
                        problem._replace(mean=mean, ideal=problem.ideal + tilt)
                    ).weights
            parts[source] += (optima[some] - before) / len(orders)
            before = optima[some]
    return parts


def _linear_parts(
    tilts: Array, alphas: Array, active: Array, weights: Array, risk: Covariance, feasible: FeasibleSet
) -> Array:
    """While the same limits bind, weights are linear in expected returns (Stubbs and Vandenbussche, 2010).

    So each source goes through the same projection. What is left of the `active` weights is the move to those
    limits, and each source takes its share of that move's expected return.
    """
    parts = _projected(alphas, weights, risk, feasible)
    whole = parts.sum(axis=0)
    # A limit on risk, or an objective that sets its own risk aversion, scales all the sources alike.
    marginal = risk @ whole
    variance, sizes = whole @ marginal, np.vecdot(alphas, tilts)
    parts *= max(active @ marginal, 0) / variance if variance > 1e-14 * sizes.sum() else 0.0
    rest = active - parts.sum(axis=0)
    if np.abs(rest).max() <= _ROUNDING * max(np.abs(parts).max(), 1):  # Its direction means nothing.
        return parts + rest / len(parts)
    pushes, needed = alphas @ rest, risk.quadratic(rest)
    if (missing := needed - pushes.sum()) > 0:  # As where resampling or a halt moved the weights.
        pushes += missing * sizes / (sizes.sum() or np.inf)
    return parts + np.outer(pushes / (pushes.sum() or np.inf), rest)


def _projected(alphas: Array, weights: Array, risk: Covariance, feasible: FeasibleSet) -> Array:
    """The change in weights for each row of `alphas`, at a risk aversion of 1, while the same limits bind."""
    inside = np.minimum(weights - feasible.lower, feasible.upper - weights) > BINDING_TOLERANCE
    sums = feasible.rows @ weights
    rows = feasible.rows[np.minimum(sums - feasible.least, feasible.most - sums) <= BINDING_TOLERANCE]
    if feasible.gross is not None and feasible.gross.of(weights) >= feasible.gross.limit - BINDING_TOLERANCE:
        rows, inside = np.vstack([rows, np.sign(weights)]), inside & (np.abs(weights) > BINDING_TOLERANCE)
    free, changes = inside.nonzero()[0], np.zeros(alphas.shape)
    if len(free):
        rows = rows[:, free]
        solved = risk.subset(free).solve(np.concatenate([alphas[:, free], rows]).T)
        moved, responses = solved[:, : len(alphas)], solved[:, len(alphas) :]
        if len(rows):
            moved = moved - responses @ Cholesky(rows @ responses).solve(rows @ moved)
        changes[:, free] = moved.T
    return changes
