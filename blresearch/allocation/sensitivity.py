"""What the binding limits do to a solution: their multipliers, and the expected return that each takes.

At the optimum, μ − δΣw is used up by the costs and the limits. Each limit's share is its multiplier times its
gradient, which Stubbs and Vandenbussche (2010), "Constraint attribution", call its implied alpha. The
multipliers are found from the weights alone, so they do not depend on which solver ran.
"""

from dataclasses import dataclass

import numpy as np

from blresearch.allocation.limits.base import Normal
from blresearch.allocation.mandate import Mandate
from blresearch.allocation.problem import ObjectiveKind, Problem
from blresearch.allocation.solvers.feasible_set import SLACK, FeasibleSet
from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import ConfigError


@dataclass(frozen=True)
class Sensitivity:
    """An optimum and its first-order conditions: μ − δΣw = Σ `implied` + `costs` + `pinned`."""

    weights: Array
    risk_aversion: float
    """δ, as the objective implies it. It is 0 for a volatility target, which is then a limit."""
    multipliers: dict[str, float]
    """For each binding limit, the objective's gain, in annual return, for each unit that the limit is raised.

    It is negative at a lower end. For bounds on each asset, it is the gain from widening them all.
    """
    implied: dict[str, Array]
    """For each binding limit, the expected return that it takes away from each asset."""
    costs: Array
    """Each asset's marginal cost."""
    pinned: Array
    """What is left for the assets that are halted or fixed, and rounding for the rest."""


def sensitivity(
    kind: ObjectiveKind, problem: Problem, mandate: Mandate, feasible: FeasibleSet, weights: Array
) -> Sensitivity:
    """The conditions at `weights`, which are optimal in `feasible`: the mandate's, with its costs."""
    risk, movable = problem.risk, mandate.movable
    mean, aversion = _objective(kind, problem, feasible, weights)
    free = feasible.inside(weights).nonzero()[0]
    normals = {
        limit.name: normal
        for limit in mandate.limits
        if (limit.binding(weights, movable) or limit.unreported) and (normal := limit.normal(weights))
    }
    costs, fees = _marginal_costs(feasible, weights)
    at_bend = feasible.financing and abs(weights.sum() - 1) <= SLACK
    bend = [Normal(np.ones(len(weights)), (0.0, feasible.financing))] if at_bend else []
    left = mean - aversion * (risk @ weights) - costs
    values, shares = _multipliers([*normals.values(), *bend], left, free)
    left = left - sum(shares)
    multipliers, implied = dict(zip(normals, values, strict=False)), dict(zip(normals, shares, strict=False))
    # A weight at a kink or a bound has slope to spare. Costs take what they can, then L1 norms, then bounds.
    taken = np.clip(left, -fees, fees)
    costs, left = costs + taken + sum(shares[len(normals) :]), left - taken
    for limit in sorted(mandate.limits, key=lambda limit: limit.name not in normals):
        holding = limit.holding(weights) if limit.binding(weights, movable) else None
        if holding is not None:
            most = multipliers.get(limit.name, np.inf)
            taken = np.where(
                holding if movable is None else holding & movable, np.clip(left, -most, most), 0.0
            )
            implied[limit.name], left = implied.get(limit.name, 0.0) + taken, left - taken
            multipliers.setdefault(limit.name, float(np.abs(taken).sum()))
    return Sensitivity(weights, aversion, multipliers, implied, costs, left)


def _objective(
    kind: ObjectiveKind, problem: Problem, feasible: FeasibleSet, weights: Array
) -> tuple[Array, float]:
    """The μ and δ of the utility that has the same optimum and the same slope."""
    if kind == "min_cvar":
        raise ConfigError('objective="min_cvar" has no expected returns to price its limits in.')
    if kind == "min_variance":
        return np.zeros(len(weights)), problem.risk_aversion
    if kind == "max_sharpe" and (variance := float(problem.risk.quadratic(weights))):
        return problem.mean, (float(problem.mean @ weights) - feasible.cost(weights)) / variance
    return problem.mean, 0.0 if kind == "target_volatility" else problem.risk_aversion


def _marginal_costs(feasible: FeasibleSet, weights: Array) -> tuple[Array, Array]:
    """The costs' slope, and how far either way it may differ for a weight that is at a kink."""
    slopes, fees = np.zeros(len(weights)), np.zeros(len(weights))
    for centre, _, linear, impact in feasible.norms:
        offsets = weights - centre
        if linear is not None:
            slopes, fees = slopes + linear * np.sign(offsets), fees + linear * (offsets == 0)
        if impact is not None:
            slopes = slopes + 1.5 * impact * np.sign(offsets) * np.sqrt(np.abs(offsets))
    if feasible.carry is not None:
        slopes = slopes + feasible.carry
    return slopes + feasible.financing * (weights.sum() > 1 + SLACK), fees


def _directions(normal: Normal) -> Array:
    return normal.gradient[None] if normal.kinks is None else np.vstack([normal.gradient, normal.kinks])


def _multipliers(normals: list[Normal], slope: Array, free: Positions) -> tuple[list[float], list[Array]]:
    """The multipliers that use up the slope of the free weights, and each limit's share of the slope."""
    from scipy.optimize import lsq_linear

    if not normals:
        return [], []
    blocks = [_directions(normal) for normal in normals]
    starts, directions = np.cumsum([0, *map(len, blocks)]), np.vstack(blocks)
    units = np.abs(directions).max(axis=1) + 1e-300
    ends = np.tile([-np.inf, np.inf], (len(directions), 1))
    ends[starts[:-1]] = [normal.signs for normal in normals]
    # Neutral sectors add up to the budget. Among equal fits, the budget takes what the sectors share.
    ties = np.where((directions == 1).all(axis=1), 1e-10, 1e-6)
    system = np.vstack([directions[:, free].T / units, np.diag(ties)])
    fit = lsq_linear(system, np.append(slope[free], 0 * ties), tuple(ends.T * units), "bvls", 1e-14).x / units
    return fit[starts[:-1]].tolist(), [
        fit[start : start + len(block)] @ block for start, block in zip(starts, blocks, strict=False)
    ]
