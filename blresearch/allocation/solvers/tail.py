"""Programs under all of a region's limits at once, conditional value at risk among them.

Rockafellar and Uryasev write CVaR as the least of α + Σ p·max(loss − α, 0) / (1 − level) over α. Only the
scenarios in the tail count, so a program starts with those that were near the tail of a guess, and takes in
any other whose loss then exceeds α. When there is none, the answer is that of the whole program.
"""

from collections.abc import Callable

import numpy as np

from blresearch.allocation.scenarios import Scenarios
from blresearch.allocation.solvers.conic import ConicProgram
from blresearch.allocation.solvers.region import SLACK, OutOfReach, Region
from blresearch.arrays import Array
from blresearch.errors import EstimationError
from blresearch.risk.covariance import Covariance

_BREADTH = 2.5  # In tails. With fewer scenarios, more programs need a second round.


def solve(
    region: Region,
    risk: Covariance,
    build: Callable[[], ConicProgram],
    guess: Array | None = None,
    minimised: Scenarios | None = None,
    aversion: float = 0.0,
) -> Array | None:
    """The weights that solve `build()`'s program under the limits on risk, or None if there are none.

    The objective gains (aversion / 2) w'Σw, and the CVaR over the `minimised` scenarios.
    """

    def start() -> ConicProgram:
        program = build()
        program.add_risk(risk, aversion, region.ellipsoids)
        return program

    limit = np.inf if region.tail is None else region.tail.limit
    scenarios = minimised if region.tail is None else region.tail.scenarios
    if scenarios is None:
        found = start().solve()
        return None if found is None else region.snap(found[: len(risk)], SLACK)
    returns, probabilities, level = scenarios
    kept, near = np.zeros(len(returns), bool), _BREADTH * (1 - level)
    kept[scenarios.worst(np.ones(len(risk)) if guess is None or not guess.any() else guess, near)] = True
    while True:
        program, shares = start(), np.append(1.0, probabilities[kept] / (1 - level))
        tail = program.variables(shares * (minimised is not None))
        threshold, beyond, zeros = tail[:1], tail[1:], np.zeros(len(tail) - 1)
        program.require("positive", zeros, (beyond, 1.0))
        program.require("positive", zeros, (beyond, 1.0), (threshold, 1.0), (program.weights, returns[kept]))
        if limit < np.inf:
            program.require("positive", [limit], (tail, -shares[None]))
        try:
            found = program.solve()
        except EstimationError:  # With shorts, too few scenarios can leave the objective unbounded.
            if kept.all():
                raise
            kept[:] = True
            continue
        if found is None:
            return None
        weights = found[program.weights]
        missed = ~kept & (probabilities > 0) & (returns @ weights < -found[threshold] - 1e-12)
        if not missed.any():
            return region.snap(weights, SLACK)
        kept[scenarios.worst(weights, near)] = True
        if not (missed & kept).any():
            kept |= missed


def least_cvar(region: Region, risk: Covariance, scenarios: Scenarios, guess: Array | None) -> Array:
    """The weights with the lowest CVaR."""
    weights = solve(region, risk, lambda: ConicProgram(region, np.zeros(len(risk))), guess, scenarios)
    if weights is None:
        raise OutOfReach
    return weights
