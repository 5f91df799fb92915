"""What the binding limits do to a solution: their multipliers, and the expected return that each takes.

At the optimum, μ − δΣw is used up by the costs and the limits. Each limit's share is its multiplier times its
gradient, which Stubbs and Vandenbussche (2010), "Constraint attribution", call its implied alpha. The
multipliers are found from the weights alone, so they do not depend on which solver ran.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blresearch.allocation.limits.base import Limit, Normal
from blresearch.allocation.limits.discrete import DiscreteLimit
from blresearch.allocation.mandate import Mandate
from blresearch.allocation.objectives import local_utility
from blresearch.allocation.problem import ObjectiveKind, Problem
from blresearch.allocation.solvers.feasible_set import SLACK, FeasibleSet
from blresearch.allocation.solvers.pieces import Pieces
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
    It is NaN for a limit that is not convex.
    """
    implied: dict[str, Array]
    """For each binding limit, the expected return that it takes away from each asset."""
    costs: Array
    """Each asset's marginal cost."""
    pinned: Array
    """What is left for the assets that are halted or fixed, and rounding for the rest."""
    limits: Sequence[Limit]
    """As they were met, which is looser than stated where one gave way to the others."""


def sensitivity(
    kind: ObjectiveKind, problem: Problem, mandate: Mandate, feasible: FeasibleSet, weights: Array
) -> Sensitivity:
    """The conditions at `weights`, which are optimal in `feasible`: the mandate's, with its costs."""
    risk, movable = problem.risk, mandate.movable
    if kind == "min_cvar":
        raise ConfigError('objective="min_cvar" has no expected returns to price its limits in.')
    mean, aversion = local_utility(kind, problem, feasible, weights)
    if feasible.discrete is not None:  # The weights are optimal on the pieces that they lie on.
        feasible = (pieces := Pieces(feasible)).chosen(pieces.of(weights))
    free = feasible.inside(weights).nonzero()[0]
    normals = {
        limit.name: normal
        for limit in mandate.limits
        if (limit.binding(weights, movable) or limit.unreported) and (normal := limit.normal(weights))
    }
    costs, fees = feasible.marginal_costs(weights)
    at_bend = feasible.financing and abs(weights.sum() - 1) <= SLACK
    bend = [Normal(np.ones(len(weights)), (0.0, feasible.financing))] if at_bend else []
    left = mean - aversion * (risk @ weights) - costs
    values, shares = _multipliers([*normals.values(), *bend], left, free)
    left = left - sum(shares)
    multipliers, implied = dict(zip(normals, values, strict=False)), dict(zip(normals, shares, strict=False))
    # A weight at a kink or a bound has slope to spare. Costs take what they can, then L1 norms, then bounds.
    taken = np.clip(left, -fees, fees)
    costs, left = costs + taken + sum(shares[len(normals) :]), left - taken
    bounded = np.where(left > 0, weights >= mandate.feasible.upper, weights <= mandate.feasible.lower)
    for limit in sorted(
        mandate.limits, key=lambda each: (each.name not in normals, not isinstance(each, DiscreteLimit))
    ):
        holding = limit.holding(weights) if limit.binding(weights, movable) else None
        if holding is not None and isinstance(limit, DiscreteLimit):
            implied[limit.name], multipliers[limit.name] = np.where(holding & ~bounded, left, 0.0), np.nan
            left = left - implied[limit.name]
        elif holding is not None:
            most = multipliers.get(limit.name, np.inf)
            taken = np.where(
                holding if movable is None else holding & movable, np.clip(left, -most, most), 0.0
            )
            implied[limit.name], left = implied.get(limit.name, 0.0) + taken, left - taken
            multipliers.setdefault(limit.name, float(np.abs(taken).sum()))
    return Sensitivity(weights, aversion, multipliers, implied, costs, left, mandate.limits)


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
