"""The best weights in a feasible set for each objective, with costs and without."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from blresearch.allocation.problem import Deferred, ObjectiveKind, Problem
from blresearch.allocation.solvers import conic, discrete
from blresearch.allocation.solvers.feasible_set import FeasibleSet, OutOfReach
from blresearch.allocation.solvers.frontier import CvarFrontier, Frontier
from blresearch.allocation.solvers.hessian import DENSE_UP_TO, UNBOUNDED_WEIGHT, Hessian
from blresearch.allocation.solvers.program import MAX_TOLERANCE, ProgramSolver
from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import EstimationError, InfeasibleError

_VECTORS = 8  # About how many vectors over the assets a problem and its feasible set hold, besides the rows.


class NoPremium(InfeasibleError):
    """No portfolio expects to beat cash, so none has a highest Sharpe ratio."""


def best_weights(
    kind: ObjectiveKind, problem: Problem, feasible: FeasibleSet, solver: ProgramSolver, names: Sequence[str]
) -> Array:
    """The optimum of an `Objective`'s kind. `names` are those of all the market's assets."""
    if feasible.discrete is not None:
        relaxed = best_weights(kind, problem, feasible._replace(discrete=None), solver, names)
        return discrete.search(feasible, problem.risk, _goal(kind, problem, feasible, relaxed), relaxed)
    if kind == "min_cvar":
        return _least_cvar(problem, feasible, solver)
    if kind != "min_variance" and (ideal := _ideal(kind, problem, feasible)) is not None:
        solver.weights = ideal
        return ideal
    last, trading = solver.weights, feasible.trading
    held = trading.centre if trading is not None and np.count_nonzero(trading.centre) else None
    if held is not None:
        solver.weights, solver.expected_moves = held, solver.traded
    elif last is None:
        solver.weights = _first_guess(problem, feasible)
    hessian = Hessian(problem.risk)
    weights = _optimum(kind, problem, feasible, solver, hessian, last)
    if hessian.ridge is not None:
        hessian.check_determined(weights, feasible, [names[asset] for asset in problem.assets])
    if held is not None:
        solver.traded = int(np.count_nonzero(weights != held))
    return weights


def _optimum(
    kind: ObjectiveKind,
    problem: Problem,
    feasible: FeasibleSet,
    solver: ProgramSolver,
    hessian: Hessian,
    last: Array | None,
) -> Array:
    """From the solver's guess or, under a binding limit on CVaR, from the `last` answer."""
    limits_risk = feasible.tracking or feasible.volatility or feasible.tail
    if kind == "utility" and hessian.ridge is None and not limits_risk:  # It is one program.
        return solver.solve(
            hessian, problem.mean / problem.risk_aversion, feasible, 1 / problem.risk_aversion
        )
    frontier = _search(Frontier(solver, hessian, problem.mean, feasible), kind, problem, feasible)
    if feasible.tail is not None and not feasible.meets_risk_limits(frontier.weights, problem.risk):
        solver.weights = frontier.weights if last is None else last
        frontier = _search(CvarFrontier(solver, hessian, problem.mean, feasible), kind, problem, feasible)
    if kind == "max_sharpe":
        _check_sharpe(frontier, problem.mean)
    return frontier.weights


def local_utility(
    kind: ObjectiveKind, problem: Problem, feasible: FeasibleSet, weights: Array
) -> tuple[Array, float]:
    """The μ and δ of the utility that has the same optimum and the same slope."""
    if kind == "min_cvar":
        assert problem.scenarios is not None
        return problem.scenarios.utility(weights, problem.risk)
    if kind == "min_variance":
        return np.zeros(len(weights)), problem.risk_aversion
    if kind == "max_sharpe" and (variance := float(problem.risk.quadratic(weights))):
        return problem.mean, (float(problem.mean @ weights) - feasible.cost(weights)) / variance
    return problem.mean, 0.0 if kind == "target_volatility" else problem.risk_aversion


def _goal(kind: ObjectiveKind, problem: Problem, feasible: FeasibleSet, relaxed: Array) -> discrete.Goal:
    """The objective for a search among choices of assets. `relaxed` is the optimum with a free choice."""
    solver, hessian, risk = ProgramSolver(), Hessian(problem.risk), problem.risk
    utility = partial(local_utility, kind, problem, feasible)
    limits_risk = feasible.ellipsoids or feasible.tail
    may_narrow = kind in ("utility", "min_variance") and hessian.matrix is None and not limits_risk

    def among(assets: Positions, some: FeasibleSet, guess: Array) -> Array:
        """The optimum in a set that rules out all other assets. Few are solved more quickly as a matrix."""
        few, own = problem._replace(mean=problem.mean[assets], risk=risk.subset(assets)), ProgramSolver()
        weights, own.weights = np.zeros(len(guess)), guess[assets]
        weights[assets] = _optimum(kind, few, some.among(assets), own, Hessian(few.risk), None)
        return weights

    def solve(some: FeasibleSet, guess: Array) -> Array:
        solver.weights = guess = some.clip(guess)
        try:
            if kind == "min_cvar":
                return _least_cvar(problem, some, solver)
            assets = np.flatnonzero((some.lower != 0) | (some.upper != 0))
            if may_narrow and 0 < len(assets) <= DENSE_UP_TO:
                return among(assets, some, guess)
            return _optimum(kind, problem, some, solver, hessian, guess)
        except (EstimationError, NoPremium):  # Another choice may do.
            raise OutOfReach from None

    def value(weights: Array) -> float:
        (mean, aversion), variance = utility(weights), float(risk.quadratic(weights))
        net = float(mean @ weights) - feasible.cost(weights)
        if kind == "max_sharpe":  # The ratio, as a return at one level of risk.
            return net * (float(risk.quadratic(relaxed)) / (variance or 1.0)) ** 0.5
        return net - (aversion if kind == "min_cvar" else aversion / 2) * variance

    return discrete.Goal(solve, value, utility)


def _first_guess(problem: Problem, feasible: FeasibleSet) -> Array | None:
    """Mild views leave most of the unconstrained portfolio in place. Strong ones leave a few assets."""
    if feasible.tracking is not None:
        return problem.benchmark
    if problem.ideal is None:
        return None
    guess = feasible.clip(problem.ideal)
    return guess if np.abs(problem.ideal - guess).sum() < 0.5 else None


def _ideal(kind: ObjectiveKind, problem: Problem, feasible: FeasibleSet) -> Array | None:
    """The unconstrained optimum, if it is known, meets every limit and costs nothing."""
    if (ideal := problem.ideal) is None or (feasible.trading is not None and feasible.trading.charged):
        return None
    if kind == "target_volatility":  # The ideal is efficient, so it is the answer if it has that very risk.
        assert feasible.volatility is not None
        # Around a halt, the ideal is as near as can be had to the unconstrained optimum, which is judged.
        optimum = (
            ideal if problem.frozen is None else problem.risk.solve(problem.mean) / problem.risk_aversion
        )
        if abs(problem.risk.quadratic(optimum) / feasible.volatility.limit**2 - 1) > 1e-9:
            return None
        feasible = feasible._replace(volatility=None)
    allowed = feasible.meets_linear_limits(ideal) and feasible.meets_risk_limits(ideal, problem.risk)
    return ideal if allowed and feasible.cost(ideal) <= 1e-15 else None


def _search(frontier: Frontier, kind: ObjectiveKind, problem: Problem, feasible: FeasibleSet) -> Frontier:
    tolerance = {"min_variance": 0.0, "target_volatility": MAX_TOLERANCE}.get(kind, 1 / problem.risk_aversion)
    if kind == "max_sharpe":
        tolerance = frontier.max_sharpe(tolerance)
    if kind != "max_sharpe" or feasible.volatility is not None:
        frontier.within(tolerance)
    return frontier


def _least_cvar(problem: Problem, feasible: FeasibleSet, solver: ProgramSolver) -> Array:
    assert problem.scenarios is not None
    feasible.check_bounds()
    if feasible.ellipsoids:  # If they are out of reach, this says by how much.
        Frontier(ProgramSolver(), Hessian(problem.risk), problem.mean, feasible).within(0.0)
    try:
        solver.weights = conic.least_cvar(feasible, problem.risk, problem.scenarios, solver.weights)
    except EstimationError:
        if np.isfinite(feasible.lower).all() or feasible.gross is not None:
            raise
        raise EstimationError(
            "CVaR has no minimum: some long-short position gains even in its worst scenarios. Use a longer "
            "window, set max_leverage, or bound the weights."
        ) from None
    return solver.weights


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
    if np.abs(frontier.weights).max() > UNBOUNDED_WEIGHT:
        raise NoPremium(
            "The Sharpe ratio has no maximum: it keeps rising with leverage, as it does when the portfolio "
            "of least variance expects to lose to cash. Set max_leverage, or bound the weights."
        )


class Frictionless:
    """Solves one optimiser's problems without their costs. `names` are those of all the market's assets.

    That takes a second solve, which can often wait. Each solve starts from the last. Asked for in the same
    order, now or later, the weights are the same to the last digit.
    """

    def __init__(self, kind: ObjectiveKind, names: Sequence[str]) -> None:
        self._kind, self._names = kind, names
        self._solver, self._assets = ProgramSolver(), np.arange(0)

    def of(self, problem: Problem, feasible: FeasibleSet, weights: Array) -> Deferred:
        """The optimum in `feasible`, which has no costs.

        If only the costs give the objective a maximum, it is `weights`, the optimum with them.
        """
        held = None if problem.previous is None else problem.previous.copy()
        work = partial(self._solve, problem._replace(history=None, previous=held), feasible, weights)
        if problem.scenarios is not None:  # They may be rows of a window, which moves on.
            return Deferred(work())
        return Deferred(work, weights.nbytes * (len(feasible.rows) + _VECTORS))

    def _solve(self, problem: Problem, feasible: FeasibleSet, weights: Array) -> Array:
        if problem.assets is not self._assets:
            self._solver.move(self._assets, problem.assets, len(self._names))
            self._assets = problem.assets
        try:
            return best_weights(self._kind, problem, feasible, self._solver, self._names)
        except (EstimationError, NoPremium, OutOfReach):
            return weights
