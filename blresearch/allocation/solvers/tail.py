"""Programs under all of a region's limits at once, conditional value at risk among them.

Rockafellar and Uryasev write CVaR as the least of α + Σ p·max(loss − α, 0) / (1 − level) over α. Only the
scenarios in the tail count, so a program starts with those that were near the tail of a guess, and takes in
any other whose loss then exceeds α. Likewise it starts without most of the assets that the guess does not
hold, and takes in any that it would pay to buy. When nothing is missing, the answer is the whole program's.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from blresearch.allocation.scenarios import Scenarios
from blresearch.allocation.solvers.conic import ConicProgram
from blresearch.allocation.solvers.region import OutOfReach, Region
from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import EstimationError
from blresearch.risk.covariance import Covariance

_BREADTH = 2.5  # In tails. With fewer scenarios, more programs need a second round.
_FEW = 30  # Up to this many assets, a second round costs more than leaving some out saves.
_CANDIDATES = 10

Build = Callable[[Region], ConicProgram]


def solve(
    region: Region,
    risk: Covariance,
    build: Build,
    guess: Array | None = None,
    minimised: Scenarios | None = None,
    aversion: float = 0.0,
    promise: Array | None = None,
) -> Array | None:
    """The weights that solve `build(region)` under the limits on risk, or None if there are none.

    The objective gains (aversion / 2) w'Σw, and the CVaR over the `minimised` scenarios. `promise` ranks the
    assets that the guess does not hold.
    """

    def start(idle: Mask) -> ConicProgram:
        lower, upper = np.where(idle, -np.inf, region.lower), np.where(idle, np.inf, region.upper)
        program = build(region._replace(lower=lower, upper=upper))
        program.add_risk(risk, aversion, region.ellipsoids)
        return program

    bearable = partial(region.bears, risk=risk)
    size, idle = len(risk), np.zeros(len(risk), bool)
    scenarios = minimised if region.tail is None else region.tail.scenarios
    if scenarios is None:
        found = start(idle).solve()
        return None if found is None else region.tidy(found[:size], bearable)
    if guess is None or not guess.any():
        guess = np.ones(size)
    elif size > _FEW:
        idle = (guess == 0) & (region.lower == 0)
        for score in (scenarios.tail_mean(guess), *([] if promise is None else [promise])):
            idle[np.argsort(np.where(idle, -score, np.inf))[:_CANDIDATES]] = False
    kept, near = np.zeros(len(scenarios.returns), bool), _BREADTH * (1 - scenarios.level)
    kept[scenarios.worst(guess, near)] = True
    while True:
        program = start(idle)
        threshold = _add_cvar(program, scenarios, kept, region, minimised is not None)
        try:
            found = program.solve(idle.nonzero()[0])
        except EstimationError:  # With shorts, too few scenarios can leave the objective unbounded.
            if kept.all() and not idle.any():
                raise
            kept[:], idle[:] = True, False
            continue
        if found is None and not idle.any():
            return None
        if found is None:
            idle[:] = False
            continue
        weights = found[:size]
        losses = -(scenarios.returns @ weights)
        missed = ~kept & (scenarios.probabilities > 0) & (losses > found[threshold] + 1e-12)
        slopes = (
            np.where(idle & (region.upper > 0), program.slopes[:size], np.inf) if idle.any() else 0 * weights
        )
        if not missed.any() and slopes.min() >= -1e-10:
            return region.tidy(weights, bearable)
        idle[
            np.argsort(slopes)[: min(np.count_nonzero(slopes < 0), size - idle.sum()) + _CANDIDATES // 2]
        ] = False
        worst = scenarios.worst(weights, near)
        kept[worst if missed[worst].any() else missed] = True


def _add_cvar(program: ConicProgram, scenarios: Scenarios, kept: Mask, region: Region, minimise: bool) -> int:
    """Add CVaR over the `kept` scenarios, as the objective or the region's limit. Returns the variable α."""
    shares = np.append(1.0, scenarios.probabilities[kept] / (1 - scenarios.level))
    tail = program.variables(shares * minimise)
    beyond, zeros = tail[1:], np.zeros(len(tail) - 1)
    program.require("positive", zeros, (beyond, 1.0))
    program.require(
        "positive", zeros, (beyond, 1.0), (tail[:1], 1.0), (program.weights, scenarios.returns[kept])
    )
    if region.tail is not None:
        program.require("positive", [region.tail.limit], (tail, -shares[None]))
    return int(tail[0])


def least_cvar(region: Region, risk: Covariance, scenarios: Scenarios, guess: Array | None) -> Array:
    """The weights with the lowest CVaR."""
    weights = solve(region, risk, lambda some: ConicProgram(some, np.zeros(len(risk))), guess, scenarios)
    if weights is None:
        raise OutOfReach
    return weights
