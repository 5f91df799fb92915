"""The best weights in a region, for each objective."""

from collections.abc import Sequence

import numpy as np

from blresearch.allocation.plain import first_guess, ideal_within
from blresearch.allocation.problem import Position, Problem
from blresearch.allocation.solvers import tail
from blresearch.allocation.solvers.frontier import Frontier, TailFrontier
from blresearch.allocation.solvers.hessian import ABSURD, Hessian
from blresearch.allocation.solvers.program import BOLDEST, Programs
from blresearch.allocation.solvers.region import OutOfReach, Region
from blresearch.core.arrays import Array
from blresearch.core.errors import EstimationError, InfeasibleError


class NoPremium(InfeasibleError):
    """No portfolio expects to beat cash, so none has a highest Sharpe ratio."""


def best_weights(
    kind: str, problem: Problem, position: Position, region: Region, programs: Programs, names: Sequence[str]
) -> Array:
    """The optimum of an `Objective`'s kind. `names` are those of all the market's assets."""
    if kind == "min_cvar":
        return _least_cvar(problem, region, programs)
    if kind != "min_variance" and (ideal := _ideal(kind, problem, region)) is not None:
        programs.weights = ideal
        return ideal
    last, anchored = programs.weights, position.rebalancing and region.trading is not None
    if anchored:
        programs.weights, programs.breadth = position.held, programs.traded
    elif programs.weights is None:
        programs.weights = (
            first_guess(problem.ideal, region) if region.tracking is None else problem.benchmark
        )
    hessian = Hessian(problem.risk)
    frontier = _search(Frontier(programs, hessian, problem.mean, region), kind, problem, region)
    if region.tail is not None and not region.bears(frontier.weights, problem.risk):
        programs.weights = frontier.weights if last is None else last
        frontier = _search(TailFrontier(programs, hessian, problem.mean, region), kind, problem, region)
    weights = frontier.weights
    if kind == "max_sharpe":
        _check_sharpe(frontier, problem.mean)
    if hessian.ridge is not None:
        hessian.check_determined(weights, region, [names[asset] for asset in problem.assets])
    if anchored:
        programs.traded = int(np.count_nonzero(weights != position.held))
    return weights


def _ideal(kind: str, problem: Problem, region: Region) -> Array | None:
    """The unconstrained optimum, if it is known, meets every limit and costs nothing."""
    if problem.ideal is None or (region.trading is not None and region.trading.charged):
        return None
    ideal = ideal_within(problem.ideal, problem.fixed)
    if kind == "target_volatility":  # The ideal is efficient, so it is the answer if it has that very risk.
        assert region.volatility is not None
        # Around a halt, the ideal is as near as can be had to the unconstrained optimum, which is judged.
        optimum = (
            ideal if problem.frozen is None else problem.risk.solve(problem.mean) / problem.risk_aversion
        )
        if abs(problem.risk.quadratic(optimum) / region.volatility.limit**2 - 1) > 1e-9:
            return None
        region = region._replace(volatility=None)
    allowed = region.holds(ideal) and region.bears(ideal, problem.risk)
    return ideal if allowed and region.cost(ideal) <= 1e-15 else None


def _search(frontier: Frontier, kind: str, problem: Problem, region: Region) -> Frontier:
    tolerance = {"min_variance": 0.0, "target_volatility": BOLDEST}.get(kind, 1 / problem.risk_aversion)
    if kind == "max_sharpe":
        tolerance = frontier.sharpest(tolerance)
    if kind != "max_sharpe" or region.volatility is not None:
        frontier.within(tolerance)
    return frontier


def _least_cvar(problem: Problem, region: Region, programs: Programs) -> Array:
    assert problem.scenarios is not None
    if np.count_nonzero(region.lower > region.upper):
        raise OutOfReach
    if region.ellipsoids:  # If they are out of reach, this says by how much.
        Frontier(Programs(), Hessian(problem.risk), problem.mean, region).within(0.0)
    try:
        programs.weights = tail.least_cvar(region, problem.risk, problem.scenarios, programs.weights)
    except EstimationError:
        if np.isfinite(region.lower).all() or region.gross is not None:
            raise
        raise EstimationError(
            "CVaR has no minimum: some long-short position gains even in its worst scenarios. Use a longer "
            "window, set max_leverage, or bound the weights."
        ) from None
    return programs.weights


def _check_sharpe(frontier: Frontier, mean: Array) -> None:
    if frontier.net_return <= 0 < mean @ frontier.weights:
        raise NoPremium(
            "After costs, no portfolio within the constraints expects to beat cash, so none has a highest "
            "Sharpe ratio. Count less of the costs, as with trading_costs=0.25, or use the utility objective."
        )
    if frontier.net_return <= 0 and np.count_nonzero(frontier.weights):
        raise NoPremium(
            "No portfolio within the constraints expects to beat cash, so none has a highest Sharpe ratio. "
            "Use the utility objective, or allow cash with min_cash=0."
        )
    if np.abs(frontier.weights).max() > ABSURD:
        raise NoPremium(
            "The Sharpe ratio has no maximum: it keeps rising with leverage, as it does when the portfolio "
            "of least variance expects to lose to cash. Set max_leverage, or bound the weights."
        )
