"""One strategy's optimiser: from a date's estimates and holdings to its weights."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from blresearch.allocation.constraints import Constraints
from blresearch.allocation.efficient import OpportunitySet
from blresearch.allocation.limits import TERMS
from blresearch.allocation.limits.base import Limit
from blresearch.allocation.limits.risk import VolatilityTarget
from blresearch.allocation.limits.sums import InvestedFloor, ReturnTarget
from blresearch.allocation.mandate import Mandate, attempt, explain_clash
from blresearch.allocation.objectives import Frictionless, best_weights
from blresearch.allocation.problem import Note, Objective, Problem, Solution
from blresearch.allocation.sensitivity import Sensitivity, sensitivity
from blresearch.allocation.solvers.feasible_set import FeasibleSet, OutOfReach
from blresearch.allocation.solvers.hessian import Hessian
from blresearch.allocation.solvers.program import ProgramSolver
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError
from blresearch.core.units import check_decimal

_SAME_BUDGET = 1e-12  # A benchmark's weights sum to 1 only to rounding.
_NEUTRAL = Note(
    "prior_left_out",
    "The mandate is dollar-neutral, so the prior's market premium was left out, and the book holds only the "
    "views' bets against the prior. Use prior=Cash() to measure it against cash.",
)


class Optimizer:
    """Solves one mandate and objective date after date. `assets` are all of the market's.

    Where drift or forced sales make the other limits need more trading than the limits on trading allow,
    those give way by the least that they must. With `strict`, that is an error like any other clash.
    """

    def __init__(
        self,
        constraints: Constraints,
        objective: Objective,
        assets: Assets,
        attribution: bool = False,
        strict: bool = False,
    ) -> None:
        _check(constraints, objective)
        self._constraints, self._kind = constraints, objective.kind
        self._names, self._strict = assets.names, strict
        self._terms = terms = [term for kind in TERMS for term in kind.stated(constraints, assets)]
        if objective.target_volatility is not None:
            terms.append(VolatilityTarget(objective.target_volatility, assets))
        if objective.target_return is not None:
            terms.append(ReturnTarget(objective.target_return, assets))
        self.targets_return = objective.target_return is not None
        self.limits_trading = any(term.needs_holdings for term in terms)
        self.needs_previous = objective.trading_costs or self.limits_trading
        self.needs_benchmark = any(term.needs_benchmark for term in terms)
        self.uses_benchmark = self.needs_benchmark or any(term.uses_benchmark for term in terms)
        self.needs_scenarios = self._kind == "min_cvar" or any(term.needs_scenarios for term in terms)
        self.depends_on_risk = any(term.depends_on_risk for term in terms)
        self.limits_total_risk = bool(
            objective.target_volatility or constraints.max_volatility or constraints.max_cvar
        )
        self.is_discrete = constraints.discrete
        self.seeks_return = self._kind not in ("min_variance", "min_cvar")
        self.uses_views = self._kind != "min_variance" or self.targets_return
        self._dated, self._neutral_noted = any(term.dated for term in terms), False
        self._solver = ProgramSolver()
        self._frictionless = Frictionless(self._kind, self._names) if attribution else None
        self._assets, self._budget = np.arange(0), 1.0

    def solve(self, problem: Problem) -> Solution:
        """The best weights for the problem's eligible assets."""
        problem, stated, notes = self._pose(problem)
        if problem.relaxed is not None:
            stated = stated.having(limit for limit in stated.limits if limit.name != problem.relaxed)
        elif stated is self._undated and self._is_default and (found := self._shortcut(problem)):
            return found
        mandate, feasible, weights = self._meet(problem, stated, self._solver)
        exceeded = []
        if mandate is not stated:
            for limit, before in zip(mandate.limits, stated.limits, strict=True):
                if limit is not before and (note := limit.note()):
                    exceeded.append(limit.name)
                    notes.append(note)
        frictionless = None
        if self._frictionless is not None and feasible is not mandate.feasible:
            frictionless = self._frictionless.of(problem, mandate.feasible, weights)
        # Under the default mandate, a prior that holds none of some asset is not said to rest on a limit.
        unconstrained = weights is problem.ideal and self._is_default and problem.frozen is None
        binding = "" if unconstrained else mandate.binding(weights, exceeded)
        return Solution(weights, binding, frictionless, exceeded, notes)

    def _shortcut(self, problem: Problem) -> Solution | None:
        """The usual date of a grid: the default mandate, no costs, and views that some floor holds back."""
        ideal, solver, mandate = problem.ideal, self._solver, self._undated
        if problem.costs or solver.weights is None or (ideal is not None and ideal.item(ideal.argmin()) >= 0):
            return None
        if (hessian := Hessian(problem.risk)).ridge is not None:
            return None
        weights = solver.on_simplex(hessian, problem.mean / problem.risk_aversion, mandate.feasible)
        return None if weights is None else Solution(weights, mandate.binding(weights))

    def binding(self, problem: Problem, solution: Solution) -> str:
        """For display, the limits that some other solution of the problem rests on."""
        return self._pose(problem)[1].binding(solution.weights, solution.exceeded)

    def limits(self, problem: Problem) -> Sequence[Limit]:
        """The problem's limits, as they are stated."""
        return self._pose(problem)[1].limits

    def feasible_set(self, problem: Problem) -> FeasibleSet:
        """The weights that the problem's limits allow."""
        return self._pose(problem)[1].feasible

    def opportunities(self, problem: Problem) -> OpportunitySet:
        """What the problem's limits allow as they can be met, without the objective's targets."""
        problem, stated, _ = self._pose(problem._replace(least_invested=None))
        mandate = self._meet(problem, stated, ProgramSolver())[0]
        targets = (VolatilityTarget.setting, ReturnTarget.setting)
        feasible = mandate.having(limit for limit in mandate.limits if limit.name not in targets).feasible
        estimates = Problem(problem.risk, problem.assets, problem.mean, problem.risk_aversion)
        return OpportunitySet(estimates, feasible, self._names)

    def net_return(self, problem: Problem, weights: Array) -> float:
        """The expected return of some weights as the objective counts it, after its costs."""
        problem, mandate, _ = self._pose(problem)
        return float(problem.mean @ weights) - self._charged(mandate, problem).cost(weights)

    def sensitivity(self, problem: Problem) -> Sensitivity:
        """The problem's optimal weights, with the multipliers of the limits that bind there."""
        problem, stated, _ = self._pose(problem)
        return sensitivity(self._kind, problem, *self._meet(problem, stated, ProgramSolver()))

    def _move_to(self, problem: Problem) -> None:
        """Take up another universe or budget, and work out the limits that depend on nothing else."""
        assets = problem.assets
        self._solver.move(self._assets, assets, len(self._names))
        self._budget = next(
            (end for end in (0.0, 1.0) if abs(problem.budget - end) <= _SAME_BUDGET), problem.budget
        )
        problem = problem._replace(budget=self._budget, previous=None)
        self._assets, self._kept = (
            assets,
            [[] if term.dated else list(term.limits(problem)) for term in self._terms],
        )
        limits = [each for kept in self._kept for each in kept if isinstance(each, Limit)]
        self._undated = Mandate(_named_apart(limits), len(assets))
        self._neutral = self._constraints.is_dollar_neutral(self._budget)
        plain = self._kind == "utility" and not self._dated and not self.is_discrete
        self._is_default = plain and self._undated.feasible.is_simplex

    def _pose(self, problem: Problem) -> tuple[Problem, Mandate, list[Note]]:
        """The problem as it is solved, its limits, and what the user should know about those."""
        same_assets = problem.assets is self._assets or problem.assets.tobytes() == self._assets.tobytes()
        if not same_assets or abs(problem.budget - self._budget) > _SAME_BUDGET:
            self._move_to(problem)
        notes: list[Note] = []
        if self._neutral and problem.prior is not None and problem.prior.any():
            problem = problem._replace(mean=problem.mean - problem.prior, ideal=None, fixed=None, prior=None)
            notes, self._neutral_noted = [] if self._neutral_noted else [_NEUTRAL], True
        if problem.scenarios is not None and (level := self._constraints.cvar_level) is not None:
            problem = problem._replace(scenarios=problem.scenarios._replace(level=level))
        fixed, floor, size = problem.fixed, problem.least_invested, len(problem.assets)
        if not self._dated and problem.frozen is None and fixed is None and floor is None:
            return problem, self._undated, notes
        if fixed is not None and (ideal := problem.ideal) is not None:  # It may miss them by rounding.
            problem = problem._replace(ideal=np.where(np.abs(ideal - fixed) <= 1e-12, fixed, ideal))
        limits: list[Limit] = []
        for term, kept in zip(self._terms, self._kept, strict=True):
            for each in term.limits(problem) if term.dated else kept:
                if isinstance(each, Note):
                    notes.append(each)
                else:
                    limits.append(each)
        if floor is not None:
            limits.append(InvestedFloor("idle_cash", np.ones(size), floor, np.inf))
        halted = None if problem.frozen is None else np.where(problem.frozen, problem.held, np.nan)
        return problem, Mandate(_named_apart(limits), size, halted, fixed), notes

    def _meet(
        self, problem: Problem, mandate: Mandate, solver: ProgramSolver
    ) -> tuple[Mandate, FeasibleSet, Array]:
        """The mandate as it can be met, its feasible set with the costs, and the best weights there."""
        stated, may_widen = mandate, not self._strict
        while True:
            try:
                feasible = self._charged(mandate, problem)
                weights = best_weights(self._kind, problem, feasible, solver, self._names)
                return mandate, feasible, weights
            except OutOfReach as failure:
                looser = None if self._strict else mandate.eased(failure)
            if looser is None and mandate.fixed is not None:
                looser = mandate.released()
            if looser is None and may_widen:
                looser = mandate.settled(problem)
            if looser is None and may_widen:
                looser, may_widen = mandate.widened(problem.risk), False
                mandate = mandate.having(limit for limit in mandate.limits if not limit.is_soft)
            if looser is None:
                raise self._clash(problem, mandate, stated.released()) from None
            mandate = looser

    def _clash(self, problem: Problem, firm: Mandate, stated: Mandate) -> Exception:
        """Limits that would have given way are not blamed, unless the others can be met without them."""
        names = [self._names[asset] for asset in problem.assets]
        blamed = firm if self._strict or attempt(firm, Hessian(problem.risk)) else stated
        return explain_clash(blamed, problem.risk, names)

    def _charged(self, mandate: Mandate, problem: Problem) -> FeasibleSet:
        """The mandate's feasible set with the costs. If no cost can arise, it is that very object."""
        if problem.costs is None or not self.seeks_return:
            return mandate.feasible
        return problem.costs.charged_on(mandate.feasible, problem.held)


def _check(constraints: Constraints, objective: Objective) -> None:
    """Refuse settings that the objective leaves without effect."""
    target = objective.target_volatility
    check_decimal("target_volatility", target, 2.000001)
    if target is not None and target > (constraints.max_volatility or target):
        raise ConfigError("target_volatility is above max_volatility, so it has no effect. Lower it.")
    if constraints.calibrate and not (target or constraints.max_volatility or constraints.max_tracking_error):
        raise ConfigError(
            "calibrate scales max_tracking_error, max_volatility or target_volatility. Give one of them."
        )
    if objective.kind == "min_cvar" and constraints.max_cvar is not None:
        raise ConfigError('max_cvar has no effect with objective="min_cvar". Leave one of them out.')
    if objective.kind != "min_cvar" and constraints.max_cvar is None:
        for name in ("cvar_level", "cvar_horizon"):
            if getattr(constraints, name) is not None:
                raise ConfigError(f'{name} has an effect only with max_cvar or objective="min_cvar".')


def _named_apart(limits: list[Limit]) -> list[Limit]:
    """A sector may have both absolute and relative limits, and each needs a name of its own."""
    copies: dict[str, int] = {}
    for number, limit in enumerate(limits):
        count = copies[limit.name] = copies.get(limit.name, 0) + 1
        if count > 1:
            limits[number] = copy(limit)
            limits[number].name = f"{limit.name} #{count}"
    return limits
